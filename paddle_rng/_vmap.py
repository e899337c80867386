"""How torch.vmap treats the private operators. These see plain tensors and their batch axes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._arguments import INT64_MAX

Axes = Sequence[Any]  # For each argument, its batch axis as an int, if it has one.
Mapped = tuple[Tensor, int | None]


def _leading(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def elementwise(op: Callable[..., Tensor], size: int, axes: Axes, *arguments: Any) -> Mapped:
    batched = (
        _leading(argument, axis, size) if isinstance(argument, Tensor) else argument
        for argument, axis in zip(arguments, axes, strict=True)
    )
    return op(*batched), 0


def one_by_one(op: Callable[..., Tensor], size: int, axes: Axes, *arguments: Any) -> Mapped:
    def row(index: int) -> Tensor:
        pairs = zip(arguments, axes, strict=True)
        return op(*(a.select(axis, index) if isinstance(axis, int) else a for a, axis in pairs))

    return torch.stack([row(index) for index in range(size)]), 0


def stateful(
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
    if has_many_states or len(arguments) == 2 or arguments[1] == "key":
        return one_by_one(op, size, axes, *arguments)
    like, distribution, shape, region, *rest = arguments
    region = None if region is None else [0, INT64_MAX, 1, *region]
    return op(_leading(like, like_axis, size), distribution, [size, *shape], region, *rest), 0
