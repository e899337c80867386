"""Chooses a kernel's tiles and compiles it. csrc/torch/attention/triton.h launches the result."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import triton
from triton.backends.compiler import GPUTarget

from . import kernels


class Plan(NamedTuple):
    """What a kernel is compiled for."""

    width: int
    is_causal: bool
    folds_top: bool  # See kernels.attend.
    has_descriptors: bool  # See tiles.reader_of.
    rows: int = 0  # A tile's queries. Tiles of keys by queries have at most 64.
    keys: int = 0


class Tuning(NamedTuple):
    rows: int
    keys: int
    warps: int = 4
    stages: int = 2
    registers: int | None = None


class Card(NamedTuple):
    capability: int
    shared_bytes: int  # The most that it gives a program.


class Compiled(NamedTuple):
    """The fields of Kernel, in csrc/torch/attention/triton.h."""

    cubin: bytes
    name: str
    threads: int
    shared_bytes: int
    scratch_bytes: int
    rows: int
    keys: int
    parameter_bytes: list[int]


# The fastest on an H100, by the kernel and the bytes in a padded row of a head.
_ON_HOPPER = {
    ("attend", 128): Tuning(64, 64, stages=3),
    ("query_gradient", 128): Tuning(64, 64, stages=3),
    ("key_and_value_gradients", 128): Tuning(64, 64, stages=3),
    ("attend", 256): Tuning(128, 64, 8, registers=128),
    ("query_gradient", 256): Tuning(128, 128, 8),
    ("key_and_value_gradients", 256): Tuning(64, 64),
}


def _tunings(name: str, width: int, is_float32: bool, card: Card) -> Iterator[Tuning]:
    """From the fastest to the one that needs the least shared memory."""
    row_bytes = max(128, triton.next_power_of_2(width) * 2)
    if card.capability == 90 and not is_float32 and (name, row_bytes) in _ON_HOPPER:
        yield _ON_HOPPER[name, row_bytes]
    load = width * (4 if is_float32 else 1)
    side = 64 if load <= 128 else 32 if load <= 256 else 16
    yield from (Tuning(side, side), Tuning(side, side, stages=1), Tuning(16, 16, stages=1))


def _source(name: str, kinds: Sequence[Sequence[str]], plan: Plan) -> Any:
    """Argument, in csrc/torch/attention/triton.h, says what a kind is."""
    signature: list[Any] = []
    constants: dict[tuple[int, ...], Any] = {(len(kinds),): plan}
    hints = {}
    for place, group in enumerate(kinds):
        types = []
        for member, kind in enumerate(group):
            path = (place, member) if len(group) > 1 else (place,)
            kind, _, divisor = kind.partition(":")
            if divisor:
                hints[path] = [["tt.divisibility", int(divisor)]]
            if kind == "1":
                constants[path] = 1
            types.append("constexpr" if kind == "1" else kind)
        if not group:
            constants[place,] = None
        signature.append(tuple(types) if len(types) > 1 else [*types, "constexpr"][0])
    kernel = getattr(kernels, name)
    named = dict(zip(kernel.arg_names, [*signature, "constexpr"], strict=True))
    return triton.compiler.ASTSource(kernel, named, constants, hints)


def _parameter_bytes(ptx: str) -> list[int]:
    entry = ptx[ptx.index(".entry") :]
    return [int(bits) // 8 for bits in re.findall(r"\.param \.\D(\d+)", entry[: entry.index(")")])]


def compile_for(card: Card, name: str, kinds: Sequence[Sequence[str]], facts: Any) -> Compiled:
    plan = Plan(*facts)
    plan = plan._replace(has_descriptors=plan.has_descriptors and card.capability == 90)
    for tuning in _tunings(name, plan.width, kinds[0][0].startswith("*fp32"), card):
        options = {"num_warps": tuning.warps, "num_stages": tuning.stages}
        kernel = triton.compile(
            _source(name, kinds, plan._replace(rows=tuning.rows, keys=tuning.keys)),
            GPUTarget("cuda", card.capability, 32),
            # Triton 3.9 warns unless it is told whether to fuse multiplications with additions.
            {**options, "maxnreg": tuning.registers, "enable_fp_fusion": True},
        )
        if (needs := kernel.metadata).shared <= card.shared_bytes:
            break
    sizes = 32 * needs.num_warps, needs.shared, needs.global_scratch_size, tuning.rows, tuning.keys
    return Compiled(kernel.asm["cubin"], needs.name, *sizes, _parameter_bytes(kernel.asm["ptx"]))


def compile_on(device: torch.device, *request: Any) -> Compiled:
    card = torch.cuda.get_device_properties(device)
    return compile_for(
        Card(10 * card.major + card.minor, card.shared_memory_per_block_optin), *request
    )


def interpret(name: str, groups: Sequence[Sequence[Any]], facts: Any, extents: Any) -> None:
    """Runs a kernel on the CPU, under TRITON_INTERPRET=1, with the tiles that an H100 has."""
    plan, is_float32 = Plan(*facts), groups[0][0].dtype == torch.float32
    tuning = next(_tunings(name, plan.width, is_float32, Card(90, 0)))
    copies, rows, keys = extents
    programs = copies * triton.cdiv(rows, tuning.rows) * triton.cdiv(keys, tuning.keys)
    arguments = (tuple(group) if len(group) > 1 else [*group, None][0] for group in groups)
    plan = plan._replace(rows=tuning.rows, keys=tuning.keys)
    getattr(kernels, name)[(programs,)](*arguments, plan)
