"""How torch.vmap treats the private operators. The rules see plain tensors and their batch axes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import _add_batch_dim, _unwrap_batched
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter

from .._arguments import INT64_MAX
from .._library import ops

_VMAP_MODE = torch._C.DispatchKeySet(torch._C.DispatchKey.FuncTorchVmapMode)

Axes = Sequence[Any]  # For each argument, its batch axis as an int, if it has one.
Mapped = tuple[Tensor, int | None]


def _leading(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def _elementwise(op: Callable[..., Tensor], size: int, axes: Axes, *arguments: Any) -> Mapped:
    batched = (
        _leading(argument, axis, size) if isinstance(argument, Tensor) else argument
        for argument, axis in zip(arguments, axes, strict=True)
    )
    return op(*batched), 0


def _over_keys(op: Callable[..., Tensor], size: int, axes: Axes, *arguments: Any) -> Mapped:
    """For _sample: the batch becomes the first axis of a batch of keys, and so of one draw."""
    like, distribution, shape, region, scalars, low, last, key, *tensors = arguments

    def batched(tensor: Tensor | None, axis: int | None) -> Tensor | None:
        if tensor is None or (axis is None and tensor.dim() < len(shape)):
            return tensor
        tensor = _leading(tensor, axis, size)
        return tensor[(slice(None), *[None] * (len(shape) + 1 - tensor.dim()))]

    region = None if region is None else [0, INT64_MAX, 1, *region]
    request = like, distribution, [size, *shape], region, scalars, low, last
    key_axis, *tensor_axes = axes[len(request) :]
    return op(*request, _leading(key, key_axis, size), *map(batched, tensors, tensor_axes)), 0


def _no_rows(op: Callable[..., Tensor], axes: Axes, *arguments: Any) -> Tensor:
    def row_on_meta(tensor: Tensor, axis: int | None) -> Tensor:
        return tensor.new_empty(_leading(tensor, axis, 0).shape[1:], device="meta")

    pairs = zip(arguments, axes, strict=True)
    row = op(*(row_on_meta(a, axis) if isinstance(a, Tensor) else a for a, axis in pairs))
    return row.new_empty((0, *row.shape), device=arguments[0].device)


def _one_by_one(op: Callable[..., Tensor], size: int, axes: Axes, *arguments: Any) -> Mapped:
    def row(index: int) -> Tensor:
        pairs = zip(arguments, axes, strict=True)
        return op(*(a.select(axis, index) if isinstance(axis, int) else a for a, axis in pairs))

    if size == 0:
        return _no_rows(op, axes, *arguments), 0
    return torch.stack([row(index) for index in range(size)]), 0


def _stateful(
    op: Callable[..., Tensor], randomness: str, size: int, axes: Axes, *arguments: Any
) -> Mapped:
    """For the seed operator and for draws that advance a source."""
    if randomness == "error":
        raise RuntimeError(
            "vmap: a paddle_rng operator drew random numbers in randomness='error' mode. Pass "
            "randomness='different' or 'same' to vmap, or map over a batch of keys"
        )
    like_axis, has_many_states = axes[0], axes[-1] is not None
    if randomness == "same" and not has_many_states:
        if like_axis is not None:
            raise RuntimeError(
                "vmap: randomness='same' cannot serve a batch of rates or probabilities. Use "
                "'different', or pass key= to give every row the same random bits"
            )
        return op(*arguments), None
    if has_many_states or op is ops._next_seed.default or arguments[1] == "key":
        return _one_by_one(op, size, axes, *arguments)
    like, distribution, shape, region, *rest = arguments
    region = None if region is None else [0, INT64_MAX, 1, *region]
    return op(_leading(like, like_axis, size), distribution, [size, *shape], region, *rest), 0


def _in_vmap_mode(op: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """register_vmap would not do: it is not called when no argument is batched."""
    vmap: Any = retrieve_current_functorch_interpreter()
    with torch._C._ExcludeDispatchKeyGuard(_VMAP_MODE):
        pairs = [
            _unwrap_batched(a, vmap.level()) if isinstance(a, Tensor) else (a, None)
            for a in arguments
        ]
        plain, axes = zip(*pairs, strict=True)
        result, axis = _stateful(op, vmap.randomness(), vmap.batch_size(), axes, *plain)
    return result if axis is None else _add_batch_dim(result, axis, vmap.level())


def register(library: torch.library.Library) -> None:
    def register_pure(op: Any, rule: Callable[..., Mapped]) -> None:
        torch.library.register_vmap(
            op, lambda info, axes, *args: rule(op, info.batch_size, axes, *args), lib=library
        )

    register_pure(ops._draw_pure.default, _one_by_one)
    register_pure(ops._sample.default, _over_keys)
    for packet in ops._masked, ops._derive_keys, ops.poisson_grad:
        register_pure(packet.default, _elementwise)
    for packet in ops._draw_global, ops._draw_from, ops._next_seed:
        library.impl(packet.default, partial(_in_vmap_mode, packet.default), "FuncTorchVmapMode")
