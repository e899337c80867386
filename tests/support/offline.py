"""Without a GPU: runs Inductor's fused PTX on the CPU, and compiles its Triton for sm_90."""

import importlib.util
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
from torch._inductor import config
from torch._inductor.codegen.cpp import CppOverrides
from torch._inductor.graph import GraphLowering

from paddle_rng._compiler import lowering

# What NVIDIA's manual says each instruction does. Registers hold bits: F reads a float, B its bits.
INSTRUCTIONS = {
    "mov.b32": "{}",
    "add.u32": "{} + {}",
    "sub.u32": "{} - {}",
    "and.b32": "{} & {}",
    "or.b32": "{} | {}",
    "xor.b32": "{} ^ {}",
    "not.b32": "~{}",
    "shl.b32": "{} << {}",
    "shr.u32": "{} >> {}",
    "mul.wide.u32": "uint64_t({}) * {}",
    "selp.b32": "{2} ? {0} : {1}",
    "selp.f32": "{2} ? {0} : {1}",
    "add.rn.f32": "B(F({}) + F({}))",
    "sub.rn.f32": "B(F({}) - F({}))",
    "mul.rn.f32": "B(F({}) * F({}))",
    "fma.rn.f32": "B(std::fma(F({}), F({}), F({})))",
    "neg.f32": "B(-F({}))",
    "abs.f32": "B(std::abs(F({})))",
    "cvt.rn.f32.s32": "B(float(int32_t({})))",
    "cvt.rmi.f32.f32": "B(std::floor(F({})))",
    "cvt.rzi.s32.f32": "int32_t(F({}))",
    "cvt.rn.f16.f32": "at::Half(F({})).x",
    "cvt.f32.f16": "B(at::Half({}, at::Half::from_bits()))",
    "cvt.rn.bf16x2.f32": "uint32_t(at::BFloat16(F({})).x) << 16 | at::BFloat16(F({})).x",
    "rsqrt.approx.ftz.f32": "B(float(1 / std::sqrt(double(F({})))))",
    **{
        f"setp.{name}.{kind}": f"{read}({{}}) {sign} {read}({{}})"
        for name, sign in zip(
            ["eq", "ne", "lt", "le", "gt", "ge"], ["==", "!=", "<", "<=", ">", ">="], strict=True
        )
        for kind, read in [("u32", "uint32_t"), ("s32", "int32_t"), ("f32", "F")]
    },
}


def _as_cpp(*inputs, asm, constraints, dtype):
    def operand(text):
        if text[0] == "$":
            value, kind = inputs[int(text[1:]) - 1], constraints.split(",")[int(text[1:])]
            return {"f": "B({})", "r": "uint32_t({})"}[kind].format(value)
        return f"0x{text[2:]}u" if text[:2] == "0f" else f"{text}u" if text.isdigit() else text

    lines = [
        "auto F = [](uint32_t x) { return c10::bit_cast<float>(x); }",
        "auto B = [](float x) { return c10::bit_cast<uint32_t>(x); }",
        "uint64_t wide",
        "uint16_t narrow",
    ]
    for name, text in re.findall(r"(?<=;)([a-z]\S*) ([^;]*)", asm):
        first, *rest = re.sub("[{}]", "", text).split(",")
        if name == "mov.b64":
            lines.append(
                f"uint32_t {first} = {operand(rest[1])}, {rest[0]} = {operand(rest[1])} >> 32"
            )
        elif first == "$0":
            lines.append(f"return {'F' if dtype.is_floating_point else 'int32_t'}({rest[0]})")
        else:
            declared = first if first in ("wide", "narrow") else f"uint32_t {first}"
            lines.append(f"{declared} = {INSTRUCTIONS[name].format(*map(operand, rest))}")
    return f"[&] {{ {'; '.join(lines)}; }}()"


@contextmanager
def fusing_on(device):
    """On the CPU the lowering is told to apply, and Inductor's C++ backend to translate its PTX."""
    if device != "cpu":
        yield
        return
    with (
        patch.object(lowering, "can_run_ptx", lambda _: True),
        patch.object(CppOverrides, "inline_asm_elementwise", staticmethod(_as_cpp), create=True),
        config.patch({"cpp.simdlen": 1, "fx_graph_cache": False}),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield


class _Written(BaseException):
    pass


def _stop_with_source(graph):
    raise _Written(graph.codegen()[0].value)


def triton_source(function, *arguments, **options):
    """What Inductor writes for a GPU, given tensors on the CPU."""
    settings = {"cpu_backend": "triton", "assume_aligned_inputs": True, "compile_threads": 1}
    torch.compiler.reset()
    with (
        fusing_on("cpu"),
        config.patch(settings),
        patch.object(GraphLowering, "compile_to_module", _stop_with_source),
        patch("torch.utils._triton.triton_hash_with_backend", lambda: "none"),
        patch("torch._inductor.scheduler.has_triton", lambda: True),
    ):
        try:
            torch.compile(function, fullgraph=True, **options)(*arguments)
        except _Written as written:
            return written.args[0]


def _compiled_for_sm_90(kernel, signature, constants, aligned):
    import triton
    from triton.backends.compiler import GPUTarget

    hints = {path: [["tt.divisibility", 16]] for path in aligned}
    source = triton.compiler.ASTSource(kernel, signature, constants, hints)
    options = {"num_warps": 4, "enable_fp_fusion": True}
    return triton.compile(source, GPUTarget("cuda", 90, 32), options)


def philox_multiplications(compiled, folder):
    import triton

    (cubin := folder / "kernel.cubin").write_bytes(compiled.asm["cubin"])
    tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    code = re.sub(r"/\* 0x\w+ \*/", "", subprocess.check_output([tool, "-sass", cubin], text=True))
    multipliers = 0xD2511F53, 0xCD9E8D57
    return sum(code.count(hex(each)) + code.count(hex(each - 2**32)) for each in multipliers)


def kernels_in(source, folder, **blocks):
    """Each of the source's Triton kernels, compiled with these sizes of block, or else 1."""
    imports = re.findall(r"(?m)^(?:import triton|from torch._inductor.runtime).*", source)
    # From its first decorator to the end of its body, be that in a string or in the module itself.
    kernels = re.findall(r"(?ms)^@triton_heuristics.*?^def .*?\n(?=\S)", source)
    for number, text in enumerate(kernels):
        signature = eval(re.search(r"'signature': (\{.*?\})", text)[1])
        aligned = [(int(n),) for n in re.findall(r"\((\d+),\): \[\['tt.div", text)]
        body = text[text.index("@triton.jit") :].replace("\\'", "'")
        (file := folder / f"kernel_{number}.py").write_text("\n".join([*imports, body]))
        spec = importlib.util.spec_from_file_location(file.stem, file)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        constants = {n: blocks.get(n, 1) for n, kind in signature.items() if kind == "constexpr"}
        kernel = getattr(module, re.search(r"def (\w+)", body)[1])
        yield _compiled_for_sm_90(kernel, signature, constants, aligned)
