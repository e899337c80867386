"""Draws on a DTensor that gather to the one-device draw."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import Tensor

from .._compiler.guards import fact_of_source
from .._extension.library import ops
from .._torch_private.eager import run_while_tracing
from .call import call, is_dtensor, is_portable, is_pure
from .keys import next_key

# The class is imported inside functions, since importing it takes a second.
_DTensor = Any


def _runs_of(indices: list[int]) -> list[tuple[int, int]]:
    groups = itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    runs = ([index for _, index in group] for _, group in groups)
    return [(run[0], run[-1] + 1) for run in runs]


@run_while_tracing  # Dynamo misreads placements on torch 2.11, and cannot trace strided ones.
def _local_runs(mesh: Any, placements: Any, axis: int, size: int) -> tuple[tuple[int, int], ...]:
    """The start and stop of the indices that this rank holds along an axis, in its own order."""
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    cuts = [p if getattr(p, "dim", None) == axis else Replicate() for p in placements]
    if all(type(cut) in (Shard, Replicate) for cut in cuts):
        run = range(size)
        for mesh_axis, cut in enumerate(cuts):
            if type(cut) is Shard:
                chunk = -(-len(run) // mesh.size(mesh_axis))
                run = run[chunk * mesh.get_coordinate()[mesh_axis] :][:chunk]
        return ((run.start, run.start + len(run)),)
    # Strided shards, as FSDP2 makes over tensor parallelism: let torch cut the indices.
    indices = torch.arange(size).view([1] * axis + [-1])
    local = distribute_tensor(indices, mesh, cuts, src_data_rank=None).to_local()
    return tuple(_runs_of(local.flatten().tolist())) or ((0, 0),)


def _blocks(x: _DTensor) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """Pairs of a part of the local shard and its region in the whole."""

    def along(axis: int) -> Iterator[tuple[slice, slice]]:
        done, size = 0, operator.index(x.shape[axis])
        for start, stop in _local_runs(x.device_mesh, x.placements, axis, size):
            # Adding 0 gives Dynamo new numbers. It cannot ask for the type of a constant result.
            yield slice(done, done + stop - start), slice(start + 0, stop + 0)
            done += stop - start

    for pairs in itertools.product(*map(along, range(x.dim()))):
        yield tuple(local for local, _ in pairs), tuple(whole for _, whole in pairs)


def _check(op: Any, x: _DTensor, arguments: tuple[Any, ...], options: Any) -> None:
    """Refuses bad arguments before the source moves, and before any rank waits for another."""
    for name in "region", "full_shape", "out":
        if options.get(name) is not None:
            raise ValueError(f"a DTensor takes no {name}: its placements say where each value goes")
    if torch.is_grad_enabled() and any(getattr(a, "requires_grad", False) for a in arguments):
        raise ValueError("with a DTensor, no parameter may require grad: detach it")
    nothing = x.to_local().detach().new_empty([0] * x.dim())
    part = {"region": [slice(0)] * x.dim(), "full_shape": x.shape}
    call(op, (nothing, *arguments), {**_with_any_key(nothing, options), **part})


def _without_source(options: Any) -> dict[str, Any]:
    sources = "generator", "key", "seed", "seed_tensor", "stream", "card"
    return {name: value for name, value in options.items() if name not in sources}


def _with_any_key(local: Tensor, options: Any) -> dict[str, Any]:
    """The options with a key of zeros for their source, for a call whose numbers do not matter."""
    return {**_without_source(options), "key": local.new_zeros(2, dtype=torch.int64)}


def _is_from_samples(options: Any) -> bool:
    """Whether the source is a per_sample block, which all ranks have alike."""
    names_none = not is_pure(options) and options.get("generator") is None
    return names_none and bool(fact_of_source("is_per_sample"))


@run_while_tracing
def _has_strided_shard(placements: Any) -> bool:
    from torch.distributed.tensor import Shard

    return any(hasattr(each, "dim") and type(each) is not Shard for each in placements)


def _draws_shards_apart(x: _DTensor, options: Any) -> bool:
    """Whether each rank can draw only its shard, and not the whole. That needs the portable stream.
    In per_sample each call counts as a new draw, so a shard must also be a single region."""
    needs_whole = _is_from_samples(options) and _has_strided_shard(x.placements)
    return is_portable(options) and not needs_whole


def _common_source(x: _DTensor, options: Any) -> Any:
    """Ranks are often seeded apart, so all use rank 0's key. Each still advances its source."""
    from torch.distributed.tensor import DTensor, Shard

    if is_pure(options) or _is_from_samples(options):
        return options
    others, device = _without_source(options), x.to_local().device
    source = {name: value for name, value in options.items() if name not in others}
    key = next_key(device, **source)
    # It gathers every rank's key, since torch.compile cannot trace a broadcast.
    mesh = x.device_mesh
    keys = DTensor.from_local(key[None], mesh, [Shard(0)] * mesh.ndim).full_tensor()
    return {**others, "key": keys[0].to(device)}  # The shard may be offloaded to the CPU.


def fill(op: Any, x: _DTensor, parameters: tuple[Any, ...], options: Any) -> Tensor:
    """An in-place sampler, on a tensor that may be a DTensor."""
    if not is_dtensor(x):
        call(op, (x, *parameters), options)
        return x  # type: ignore[no-any-return]
    if any(placement.is_partial() for placement in x.placements):
        raise ValueError(
            f"a DTensor with placements {x.placements} cannot be filled: it is partial"
        )
    if x.requires_grad and torch.is_grad_enabled():
        raise ValueError("the DTensor to fill requires grad: use torch.no_grad()")
    _check(op, x, parameters, options)
    if x.is_meta or x.device_mesh.get_coordinate() is None:
        return x  # type: ignore[no-any-return]
    local = x.to_local()
    if _draws_shards_apart(x, options):
        options = {**_common_source(x, options), "full_shape": x.shape}
        for part, region in _blocks(x):
            call(op, (local[part], *parameters), {**options, "region": region})
    else:
        whole = call(op, (local.new_empty(x.shape), *parameters), options)
        for part, region in _blocks(x):
            local[part] = whole[region]
    torch.autograd.graph.increment_version(x)
    return x  # type: ignore[no-any-return]


def without_partial(x: _DTensor) -> list[Any]:
    from torch.distributed.tensor import Replicate

    return [Replicate() if each.is_partial() else each for each in x.placements]


def apply(
    op: Any, x: _DTensor, arguments: tuple[Any, ...], options: Any, draws: bool = True
) -> Tensor:
    """A sampler whose result is like the DTensor ``x``. Unless it ``draws``, no source moves."""
    from torch.distributed.tensor import DTensor

    _check(op, x, arguments, options)
    mesh = x.device_mesh
    if mesh.get_coordinate() is None:
        return x.clone()  # type: ignore[no-any-return]
    placements = without_partial(x)
    if draws and not _draws_shards_apart(x, options):
        whole = call(op, (x.full_tensor(), *arguments), options)
        return DTensor.from_local(whole, mesh).redistribute(mesh, placements)
    x = x.redistribute(mesh, placements)
    if draws and not x.is_meta:
        options = _common_source(x, options)
    elif not is_pure(options):
        options = _with_any_key(x.to_local(), options)

    local, options = x.to_local(), {**options, "full_shape": x.shape}
    blocks = [
        (part, call(op, (local[part], *arguments), {**options, "region": region}))
        for part, region in _blocks(x)
    ]
    result = blocks[0][1]
    if len(blocks) > 1:
        result = result.new_empty(local.shape)
        for part, values in blocks:
            result[part] = values
    return DTensor.from_local(result, mesh, placements, shape=x.shape, stride=x.stride())


def dropout_with_mask(x: _DTensor, p: float) -> tuple[Tensor, Tensor]:
    """Dropout from the global source, which is portable, and what it kept. It has no gradient."""
    x = x.redistribute(x.device_mesh, without_partial(x))
    mask = torch.empty_like(x, dtype=torch.bool)
    if x.is_meta or x.device_mesh.get_coordinate() is None:
        return x.clone(), mask
    local, kept, options = x.to_local(), cast(Any, mask).to_local(), _common_source(x, {})
    shape = tuple(x.shape)
    if _draws_shards_apart(x, {}):
        for part, region in _blocks(x):
            own = {**options, "region": region, "out": kept[part]}
            call(ops.dropout_mask, (shape, p), own, shape)
    else:
        whole = call(ops.dropout_mask, (shape, p), {"device": local.device}, shape)
        for part, region in _blocks(x):
            kept[part] = whole[region]
    dropped = ops._masked(local, kept.view(torch.uint8), p, False)
    return type(x).from_local(
        dropped, x.device_mesh, x.placements, shape=x.shape, stride=x.stride()
    ), mask


def of_tensor(op: Any, x: Tensor, arguments: tuple[Any, ...], options: Any) -> Tensor:
    """A sampler whose result is like ``x``, which may be a DTensor."""
    if type(x) is not Tensor and is_dtensor(x):
        return apply(op, x, arguments, options)
    return call(op, (x, *arguments), options)
