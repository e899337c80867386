"""Activation checkpointing for sources that torch does not know how to restore."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.utils.checkpoint

from ._library import control
from ._torch_private.checkpoints import Tape


def _cuda_markers(args: tuple[Any, ...]) -> list[torch.Tensor]:
    """torch restores a GPU's generator only if a positional argument lies there."""
    if torch.compiler.is_compiling() or not torch.cuda.is_initialized():
        return []
    if any(isinstance(argument, torch.Tensor) and not argument.is_cpu for argument in args):
        return []
    return [torch.empty(0, device="cuda")]


def checkpoint(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """``torch.utils.checkpoint.checkpoint``, with the same numbers in the recomputation.

    That holds for every source, and the recomputation advances none of them.
    """
    tape = None
    markers = _cuda_markers(args)

    def taped(*args: Any, **kwargs: Any) -> Any:
        nonlocal tape
        args = args[len(markers) :]
        # A compiled graph saves its draws, and never repeats them.
        if torch.compiler.is_compiling():
            return function(*args, **kwargs)
        tape = tape or Tape()
        with tape.running():
            return function(*args, **kwargs)

    return torch.utils.checkpoint.checkpoint(taped, *markers, *args, **kwargs)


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
