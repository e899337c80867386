"""Writes inline PTX, which is NVIDIA's assembly language, one instruction a call.

Each float operation names its rounding, so no compiler may contract it with another.
"""

import struct

Operand = str | int | float  # A register's name, or a constant. A float stands for a float32.


def _text(operand: Operand) -> str:
    if isinstance(operand, float):
        return f"0f{struct.pack('>f', operand).hex()}"
    return str(operand)


class Program:
    """Its inputs are the registers $1, $2 and so on. A method gives the register of its result."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._registers = {"value": 0, "flag": 0}

    def _new(self, kind: str) -> str:
        self._registers[kind] += 1
        return f"{kind}{self._registers[kind] - 1}"

    def _write(self, instruction: str, *operands: Operand) -> None:
        self._lines.append(f"{instruction} {','.join(map(_text, operands))};")

    def __call__(self, instruction: str, *operands: Operand) -> str:
        """Any instruction with a result of 32 bits."""
        self._write(instruction, result := self._new("value"), *operands)
        return result

    def wide_product(self, a: Operand, b: Operand) -> tuple[str, str]:
        """Its low word, and its high one."""
        low, high = self._new("value"), self._new("value")
        self._write("mul.wide.u32", "wide", a, b)
        self._write("mov.b64", f"{{{low},{high}}}", "wide")
        return low, high

    def test(self, comparison: str, a: Operand, b: Operand) -> str:
        """``comparison`` is as in "lt.f32". The result is for ``choose``."""
        self._write(f"setp.{comparison}", flag := self._new("flag"), a, b)
        return flag

    def has_bit(self, word: Operand, bit: int) -> str:
        return self.test("ne.u32", self("and.b32", word, bit), 0)

    def choose(self, flag: str, if_true: Operand, if_false: Operand) -> str:
        is_float = isinstance(if_true, float) or isinstance(if_false, float)
        return self("selp.f32" if is_float else "selp.b32", if_true, if_false, flag)

    def add(self, a: Operand, b: Operand) -> str:
        return self("add.rn.f32", a, b)

    def subtract(self, a: Operand, b: Operand) -> str:
        return self("sub.rn.f32", a, b)

    def multiply(self, a: Operand, b: Operand) -> str:
        return self("mul.rn.f32", a, b)

    def fma(self, a: Operand, b: Operand, c: Operand) -> str:
        return self("fma.rn.f32", a, b, c)

    def negate(self, x: Operand) -> str:
        return self("neg.f32", x)

    def to_float(self, signed_integer: Operand) -> str:
        return self("cvt.rn.f32.s32", signed_integer)

    def through_float16(self, x: Operand) -> str:
        self._write("cvt.rn.f16.f32", "narrow", x)
        return self("cvt.f32.f16", "narrow")

    def through_bfloat16(self, x: Operand) -> str:
        return self("cvt.rn.bf16x2.f32", x, 0.0)  # Over a zero low half, it is a float32 again.

    def text(self, result: str) -> str:
        """The whole program, which leaves ``result`` in $0."""
        values, flags = (count + 1 for count in self._registers.values())
        registers = f".b32 value<{values}>", f".pred flag<{flags}>", ".b64 wide", ".b16 narrow"
        declarations = "".join(f".reg {each};" for each in registers)
        return f"{{{declarations}{''.join(self._lines)}mov.b32 $0,{result};}}"
