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
    has_descriptors: bool = False


class Card(NamedTuple):
    capability: int
    shared_bytes: int  # The most shared memory that one of a kernel's programs can have.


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


# The fastest tunings on an H100. Each tuple has one for each of _KERNELS, in that order.
_KERNELS = "attend", "query_gradient", "key_and_value_gradients"
_NARROW = Tuning(64, 64, 4, 3), Tuning(64, 64, 4, 3, 168), Tuning(64, 64, 4, 3, 168, True)
_NARROW_WITH_BIAS = Tuning(64, 64, 4, 2, 128), Tuning(64, 32, 4, 3, 128), Tuning(32, 64, 4, 3, 168)
_NARROW_FLOAT32 = Tuning(128, 32), Tuning(128, 64, 8), Tuning(64, 128, 8, 1)
_MEDIUM = Tuning(64, 64, 4, 3), *[Tuning(64, 64, has_descriptors=True)] * 2
_WIDE = tuple(Tuning(64, 64, *each, None, True) for each in [(4, 3), (4, 2), (8, 2)])


def _tunings(name: str, plan: Plan, is_float32: bool, card: Card) -> Iterator[Tuning]:
    """From the fastest to the one that needs the least shared memory."""
    width = plan.width
    if card.capability == 90 and name in _KERNELS and (width <= 64 or not is_float32):
        narrow = _NARROW_FLOAT32 if is_float32 else _NARROW if plan.folds_top else _NARROW_WITH_BIAS
        yield (narrow if width <= 64 else _MEDIUM if width <= 128 else _WIDE)[_KERNELS.index(name)]
    load = width * (4 if is_float32 else 1)
    side = 64 if load <= 128 else 32 if load <= 256 else 16
    yield from (Tuning(side, side), Tuning(side, side, stages=1), Tuning(16, 16, stages=1))


def _with_tiles(plan: Plan, tuning: Tuning) -> Plan:
    has_descriptors = plan.has_descriptors and tuning.has_descriptors
    return plan._replace(rows=tuning.rows, keys=tuning.keys, has_descriptors=has_descriptors)


def _source(name: str, kinds: Sequence[Sequence[str]], plan: Plan) -> Any:
    """The kernel, specialised for its arguments' kinds: see csrc/torch/attention/triton.h."""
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
    for tuning in _tunings(name, plan, kinds[0][0].startswith("*fp32"), card):
        options = {"num_warps": tuning.warps, "num_stages": tuning.stages}
        kernel = triton.compile(
            _source(name, kinds, _with_tiles(plan, tuning)),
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
    tuning = next(_tunings(name, plan, is_float32, Card(90, 0)))
    copies, rows, keys = extents
    programs = copies * triton.cdiv(rows, tuning.rows) * triton.cdiv(keys, tuning.keys)
    arguments = (tuple(group) if len(group) > 1 else [*group, None][0] for group in groups)
    getattr(kernels, name)[(programs,)](*arguments, _with_tiles(plan, tuning))
