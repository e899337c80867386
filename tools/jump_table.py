"""Compute the jump-ahead polynomials of mt19937_64. setup.py runs this for a CUDA build.

    python tools/jump_table.py > jump_table.inc

Word n + J of the sequence is the XOR of the words n + k for which x^J, reduced by the
characteristic polynomial, has the term x^k (Haramoto et al., 2008). Polynomials over GF(2) are
Python integers here. csrc/core/paddle/launch/cuda/twister_jump.cu reads the table.
"""

import struct
from collections.abc import Iterator

WORDS = 312
DEGREE = 19937
MAX_STRETCHES = 128
# 128 of the shortest stretches just cover 2^22 words, so that powers of two keep them all busy.
SHORTEST_STRETCH = 106 * WORDS
DOUBLINGS = 6


def low_bits(count: int) -> list[int]:
    """The lowest bit of successive untempered words, from an arbitrary non-zero state."""
    words = list(range(1, WORDS + 1))
    for n in range(count):
        joined = words[n] & ~0x7FFFFFFF | words[n + 1] & 0x7FFFFFFF
        words.append(words[n + 156] ^ joined >> 1 ^ 0xB5026F5AA96619E9 * (joined & 1))
    return [word & 1 for word in words[WORDS:]]


def characteristic_polynomial() -> int:
    """Berlekamp-Massey on one bit of the sequence."""
    connection, previous, length, gap, history = 1, 1, 0, 1, 0
    for n, bit in enumerate(low_bits(2 * DEGREE)):
        history = history << 1 | bit
        if (connection & history).bit_count() % 2:
            corrected = connection ^ previous << gap
            if 2 * length <= n:
                previous, length, gap = connection, n + 1 - length, 0
            connection = corrected
        gap += 1
    return int(f"{connection:0{length + 1}b}"[::-1], 2)


def byte_multiples(polynomial: int) -> list[int]:
    multiples = [0]
    for bit in range(8):
        multiples += [multiple ^ polynomial << bit for multiple in multiples]
    return multiples


class Field:
    """Arithmetic modulo the characteristic polynomial."""

    def __init__(self) -> None:
        self.modulus = characteristic_polynomial()
        self._cancelling = {m >> DEGREE: m for m in byte_multiples(self.modulus)}

    def multiply(self, left: int, right: int) -> int:
        multiples = byte_multiples(left)
        product = 0
        for byte in right.to_bytes(8 * WORDS, "big"):
            product = product << 8 ^ multiples[byte]
            product ^= self._cancelling[product >> DEGREE]
        return product

    def power_of_x(self, exponent: int) -> int:
        power = 1
        for digit in f"{exponent:b}":
            power = self.multiply(power, power)
            if digit == "1":
                power = self.multiply(power, 2)
        return power


def jumps() -> Iterator[int]:
    """Jumps by m * 2^e shortest stretches: m = 1 to 127 for e = 0, then 64 to 127 for each e."""
    field = Field()
    level = [field.power_of_x(SHORTEST_STRETCH)]
    while len(level) < MAX_STRETCHES - 1:
        level.append(field.multiply(level[-1], level[0]))
    for _ in range(DOUBLINGS + 1):
        # Without a constant term a jump never reads word 0, whose low bits are not state.
        yield from (jump ^ field.modulus * (jump & 1) for jump in level)
        level = [field.multiply(jump, jump) for jump in level[-MAX_STRETCHES // 2 :]]


def source() -> str:
    rows = (struct.unpack(f"<{WORDS}Q", jump.to_bytes(8 * WORDS, "little")) for jump in jumps())
    body = "".join("{" + ",".join(f"{word:#x}" for word in row) + "},\n" for row in rows)
    return (
        f"static_assert(kShortestStretch == {SHORTEST_STRETCH} && "
        f"kMaxStretches == {MAX_STRETCHES} && kStretchDoublings == {DOUBLINGS});\n"
        f"__device__ const uint64_t kJumpTable[][{WORDS}] = {{\n{body}}};\n"
    )


if __name__ == "__main__":
    print(source(), end="")
