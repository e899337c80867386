"""Activation checkpointing for sources that torch does not know how to restore."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.utils.checkpoint

from ._library import control


def checkpoint(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """``torch.utils.checkpoint.checkpoint``, with the same numbers in the recomputation.

    That holds for every source, and the recomputation advances none of them.
    """
    tape: Any = None

    def taped(*args: Any, **kwargs: Any) -> Any:
        nonlocal tape
        # A compiled graph saves its draws, and never repeats them.
        if torch.compiler.is_compiling():
            return function(*args, **kwargs)
        replay = tape is not None
        tape = tape or control.Tape()
        tape.begin(replay)
        try:
            return function(*args, **kwargs)
        finally:
            tape.end()

    return torch.utils.checkpoint.checkpoint(taped, *args, **kwargs)


@contextmanager
def allow_draws_in_backward() -> Iterator[None]:
    """Let hooks draw from ``pr.seed``'s generators or a ``Generator``, as for gradient noise.

    Such a draw is otherwise taken for a recomputation, and refused. This holds for all threads.
    """
    control.allow_in_backward(True)
    try:
        yield
    finally:
        control.allow_in_backward(False)
