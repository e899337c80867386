"""Blocks in which another source takes the global one's place."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from .._extension.arguments import word
from .._extension.library import control
from .._torch_private.eager import not_compiled
from . import stack, tapes
from .generator import Generator


class _Block(AbstractContextManager[None]):
    """Each ``with`` on it puts a block with a new source on the stack."""

    def __init__(self, make_source: Callable[[], Any], generator: Generator | None = None) -> None:
        self._make_source, self._generator = make_source, generator
        self._entered: list[stack.Block] = []

    @not_compiled
    def __enter__(self) -> None:
        self._entered.append(stack.enter(self._make_source(), self._generator))
        tapes.begin_taping()

    @not_compiled
    def __exit__(self, error: Any, *_: Any) -> None:
        # Several threads or tasks may be inside this object, and any thread may end a block.
        here = stack.open_blocks()
        own = [block for block in here if block in self._entered]
        block = (own or self._entered)[-1]
        self._entered.remove(block)
        stack.end(block)
        tapes.end_taping()
        if own and block is not here[-1] and error is None:
            raise RuntimeError(
                "a pr.use or pr.per_sample block has ended before one that began inside it, so "
                "they have taken each other's draws. In a generator, do not yield inside a block: "
                "enter one for each step"
            )


def _checked_ids(ids: Any) -> Tensor:
    if not isinstance(ids, Tensor):
        if isinstance(ids, str | bytes) or not hasattr(ids, "__len__"):
            raise TypeError(f"ids must be a tensor or a sequence of integers, got {ids!r}")
        return torch.tensor([word("an id", each) for each in ids], dtype=torch.int64, device="cpu")
    if ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool:
        raise TypeError(f"ids must be integers, got a tensor of {ids.dtype}")
    if ids.dim() != 1 or ids.is_meta:
        raise ValueError(
            f"ids must hold one value for each sample, got shape {list(ids.shape)} on {ids.device}"
        )
    return ids.to(torch.int64, copy=True)  # A loader may reuse its buffer before backward.


@not_compiled
def per_sample(key: Tensor, ids: Tensor | Sequence[int]) -> AbstractContextManager[None]:
    """A block in which a sample's random numbers do not depend on the rest of its batch.

    The block takes the global source's place in this thread or asyncio task, and leaves that source
    where it was. A draw whose first axis is ``len(ids)``, or a multiple of it, is taken to hold the
    samples one after another. Each gets numbers that depend only on ``key``, its id and how many
    draws came before in the block. Any other draw ignores the ids, and warns if it has an axis.

    Args:
        key: One key, such as ``pr.fold_in(pr.key(0), step)``. If it is on a GPU, this waits.
        ids: An integer for each sample, in the order of the batch.

    Raises:
        TypeError, ValueError: If ``key`` is not one key, or ``ids`` not a list of integers.

    >>> with pr.per_sample(pr.key(0), [7, 8, 9]):
    ...     batch = pr.gaussian((3, 4))
    >>> with pr.per_sample(pr.key(0), [8]):
    ...     alone = pr.gaussian((1, 4))
    >>> torch.equal(batch[1], alone[0])
    True
    """
    if not isinstance(key, Tensor) or key.dtype != torch.int64:
        raise TypeError(f"key must be an int64 tensor from pr.key, got {key!r}")
    if key.shape[-1:] != (2,) or key.numel() != 2 or key.is_meta:
        raise ValueError(f"key must be one key, of shape [2], got {key!r}")
    return _Block(control.per_sample_sources(key.flatten().tolist(), _checked_ids(ids)))


@not_compiled
def use(generator: Generator | torch.Generator) -> AbstractContextManager[None]:
    """A block in which a generator takes the global source's place.

    The block holds for this thread or asyncio task, and leaves the global source where it was.

    Args:
        generator: A ``pr.Generator``, or a ``torch.Generator``, which gives the portable stream.

    Raises:
        TypeError: If ``generator`` is neither a ``pr.Generator`` nor a ``torch.Generator``.

    >>> with pr.use(pr.Generator(1)):
    ...     inside = pr.uniform(3)
    >>> torch.equal(inside, pr.uniform(3, generator=pr.Generator(1)))
    True
    """
    if isinstance(generator, torch.Generator):
        return _Block(lambda: control.torch_source(generator))
    if not isinstance(generator, Generator):
        raise TypeError(f"generator must be a pr.Generator or a torch.Generator, got {generator!r}")
    return _Block(lambda: control.generator_source(*generator.kwargs().values()), generator)
