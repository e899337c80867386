"""Blocks in which another source takes the global one's place."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from .._extension.library import control
from .._torch_private.eager import not_compiled
from . import stack, tapes
from .generator import Generator


class Block(AbstractContextManager[None]):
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


def block_of(key: Sequence[int], samples: Any) -> Block:
    """``samples`` is a control.Samples for per_sample, and None for use(key)."""
    return Block(lambda: control.keyed_source(key, samples, control.WithoutTakeOver.refused))


def words_of_key(key: Tensor) -> list[int]:
    if not isinstance(key, Tensor) or key.dtype != torch.int64:
        raise TypeError(f"key must be an int64 tensor from pr.key, got {key!r}")
    if key.shape[-1:] != (2,) or key.numel() != 2 or key.is_meta:
        raise ValueError(f"key must be one key, of shape [2], got {key!r}")
    return key.flatten().tolist()


@not_compiled
def use(generator: Generator | torch.Generator | Tensor) -> AbstractContextManager[None]:
    """A block in which a generator or a key takes the global source's place.

    The block holds for this thread or asyncio task, and leaves the global source where it was.

    Args:
        generator: A ``pr.Generator``, or a ``torch.Generator``, which gives the portable stream. Or
            a key, as for one sample's augmentation: draw number ``c`` then has the key
            ``split(key, c + 1)[c]``, and torch's own draws are refused unless it is taken over.

    Raises:
        TypeError, ValueError: If ``generator`` is none of those.

    >>> with pr.use(pr.Generator(1)):
    ...     inside = pr.uniform(3)
    >>> torch.equal(inside, pr.uniform(3, generator=pr.Generator(1)))
    True
    """
    if isinstance(generator, Tensor):
        return block_of(words_of_key(generator), None)
    if isinstance(generator, torch.Generator):
        return Block(lambda: control.torch_source(generator))
    if not isinstance(generator, Generator):
        raise TypeError(
            f"generator must be a pr.Generator, a torch.Generator or a key, got {generator!r}"
        )
    return Block(lambda: control.generator_source(*generator.kwargs().values()), generator)
