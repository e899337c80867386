"""How torch.vmap treats the private operators. The rules see plain tensors and their batch axes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import _add_batch_dim, _unwrap_batched
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter

from .._extension.arguments import INT64_MAX
from .._extension.library import control, ops, registrations

# These treat any leading axes of their tensors as a batch.
_ALONG_LEADING_AXES = (
    "_derive_keys",
    "_implicit_slope",
    "_masked",
    "_scaled_weights",
    "_shares",
    "_sloped_zeros",
    "poisson_grad",
)

_SAMPLE_ARGUMENTS = 13  # Without the last, which only a compiled graph sets.

Axes = Sequence[Any]  # For each argument, its batch axis as an int, if it has one.
Mapped = tuple[Tensor, int | None]


def _innermost_vmap() -> Any:
    return retrieve_current_functorch_interpreter()


def is_transformed() -> bool:
    """Whether vmap or another of torch.func's transforms is running."""
    return bool(torch._C._are_functorch_transforms_active())


def _leading(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    if axis is None:
        return tensor.expand(size, *tensor.shape)
    return tensor if axis == 0 else tensor.movedim(axis, 0)


def _elementwise(op: Callable[..., Tensor], size: int, axes: Axes, *arguments: Any) -> Mapped:
    batched = (
        _leading(argument, axis, size) if isinstance(argument, Tensor) else argument
        for argument, axis in zip(arguments, axes, strict=True)
    )
    return op(*batched), 0


def _over_keys(op: Callable[..., Tensor], size: int, axes: Axes, *arguments: Any) -> Mapped:
    """For _sample: the batch becomes the first axis of a batch of keys, and so of one draw."""
    like, distribution, shape, region, scalars, low, last, key, *tensors = arguments[
        :_SAMPLE_ARGUMENTS
    ]

    def batched(tensor: Tensor | None, axis: int | None) -> Tensor | None:
        if tensor is None:
            return None
        tensor = _leading(tensor, axis, size)
        return tensor[(slice(None), *[None] * (len(shape) + 1 - tensor.dim()))]

    region = None if region is None else [0, INT64_MAX, 1, *region]
    request = like, distribution, [size, *shape], region, scalars, low, last
    key_axis, *tensor_axes = axes[len(request) : _SAMPLE_ARGUMENTS]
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


def _stateful(op: Callable[..., Tensor], size: int, axes: Axes, *arguments: Any) -> Mapped:
    """For the seed operator and for draws that advance a source."""
    randomness = _innermost_vmap().randomness()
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
    if (
        op is ops._draw_global.default
        and arguments[1] == "key"
        and control.graph_kind() == "per sample"
    ):
        raise RuntimeError(
            "vmap: inside pr.per_sample, this draw would depend on the batch. Map over keys, as "
            "from pr.fold_in(key, ids), and pass key="
        )
    if has_many_states or op is ops._next_seed.default or arguments[1] == "key":
        return _one_by_one(op, size, axes, *arguments)
    like, distribution, shape, region, *rest = arguments
    region = None if region is None else [0, INT64_MAX, 1, *region]
    return op(_leading(like, like_axis, size), distribution, [size, *shape], region, *rest), 0


def _kernel(op: Callable[..., Tensor], rule: Callable[..., Mapped], key: str) -> Any:
    """register_vmap would not do: it takes 0.1 ms, and is not called if no argument is batched."""
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))

    def kernel(*arguments: Any) -> Tensor:
        vmap = _innermost_vmap()
        level = vmap.level()
        with torch._C._ExcludeDispatchKeyGuard(keys):
            pairs = [
                _unwrap_batched(a, level) if isinstance(a, Tensor) else (a, None) for a in arguments
            ]
            plain, axes = zip(*pairs, strict=True)
            if rule is not _stateful and axes.count(None) == len(axes):
                return op(*arguments)
            result, axis = rule(op, vmap.batch_size(), axes, *plain)
        return result if axis is None else _add_batch_dim(result, axis, level)

    return kernel


def register() -> None:
    rules = {
        "_sample": _over_keys,
        "_draw_pure": _one_by_one,
        **dict.fromkeys(_ALONG_LEADING_AXES, _elementwise),
        **dict.fromkeys(("_draw_global", "_draw_from", "_next_seed"), _stateful),
    }
    for name, rule in rules.items():
        op = getattr(ops, name).default
        key = "FuncTorchVmapMode" if rule is _stateful else "FuncTorchBatched"
        registrations.impl(op, _kernel(op, rule, key), key)
