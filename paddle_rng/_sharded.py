"""Filling a DTensor so that it gathers to the one-device draw."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ._call import InPlaceOptions, call
from ._generator import Generator
from ._keys import next_key
from ._seeding import stream_in_force

# Imported on use: it takes a second, and whoever has a DTensor has paid that.
_DTensor = Any


def _stream_of(options: InPlaceOptions) -> str:
    generator = options.get("generator")
    if isinstance(generator, Generator):
        return generator.stream
    if generator is not None or options.get("key") is not None:
        return "portable"
    return (options.get("stream") or "paddle") if options.get("seed") else stream_in_force()


def _runs_of(indices: list[int]) -> list[range]:
    groups = itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    runs = ([index for _, index in group] for _, group in groups)
    return [range(run[0], run[-1] + 1) for run in runs]


def _local_runs(x: _DTensor, axis: int) -> list[range]:
    """The indices along ``axis`` that this rank holds, in the order in which it holds them."""
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    mesh = x.device_mesh
    cuts = [p if getattr(p, "dim", None) == axis else Replicate() for p in x.placements]
    if all(type(cut) in (Shard, Replicate) for cut in cuts):
        run = range(x.shape[axis])
        for mesh_axis, cut in enumerate(cuts):
            if type(cut) is Shard:
                chunk = -(-len(run) // mesh.size(mesh_axis))
                run = run[chunk * mesh.get_coordinate()[mesh_axis] :][:chunk]
        return [run]
    # Strided shards, as FSDP2 makes over tensor parallelism: let torch cut the indices.
    indices = torch.arange(x.shape[axis]).view([1] * axis + [-1])
    local = distribute_tensor(indices, mesh, cuts, src_data_rank=None).to_local()
    return _runs_of(local.flatten().tolist())


def _blocks(x: _DTensor) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """Pairs of a part of the local shard and its region in the whole."""

    def along(axis: int) -> Iterator[tuple[slice, slice]]:
        start = 0
        for run in _local_runs(x, axis):
            yield slice(start, start + len(run)), slice(run.start, run.start + len(run))
            start += len(run)

    for pairs in itertools.product(*map(along, range(x.dim()))):
        yield tuple(local for local, _ in pairs), tuple(whole for _, whole in pairs)


def _common_key(x: _DTensor, device: torch.device, options: InPlaceOptions) -> Tensor:
    """Ranks are often seeded apart, so all use the first one's key. Every source advances."""
    key = next_key(device, **options)  # type: ignore[misc]
    if options.get("key") is None and not options.get("seed"):
        key = key.to(x.device_mesh.device_type)  # An offloaded shard is elsewhere.
        for group in x.device_mesh.get_all_groups():
            torch.distributed.broadcast(key, group=group, group_src=0)
    return key.to(device)


def fill_sharded(
    op: Any, x: _DTensor, parameters: tuple[float, ...], options: InPlaceOptions
) -> None:
    if any(placement.is_partial() for placement in x.placements):
        raise ValueError(
            f"a DTensor with placements {x.placements} cannot be filled: it is partial"
        )
    if options.get("region") is not None or options.get("full_shape") is not None:
        raise ValueError("a DTensor takes no region or full_shape: its placements give them")
    if x.requires_grad and torch.is_grad_enabled():
        raise ValueError("the DTensor to fill requires grad: use torch.no_grad()")
    if x.is_meta or x.device_mesh.get_coordinate() is None:
        return
    local = x.to_local()

    if _stream_of(options) == "portable":
        # Bad parameters must be refused before the source moves.
        call(op, (local.new_empty(0), *parameters), {"seed": 1, "stream": "portable"})
        key = _common_key(x, local.device, options)
        for part, region in _blocks(x):
            call(
                op,
                (local[part], *parameters),
                {"key": key, "region": region, "full_shape": x.shape},
            )
    else:
        whole = call(op, (local.new_empty(x.shape), *parameters), options)
        for part, region in _blocks(x):
            local[part] = whole[region]
    torch.autograd.graph.increment_version(x)
