"""Activation checkpointing that repeats the draws of every source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.utils.checkpoint

from .._extension.library import control
from . import tapes


def _cuda_markers(args: tuple[Any, ...]) -> list[torch.Tensor]:
    """An empty CUDA argument, if there is none: only then does torch restore CUDA's generator."""
    if torch.compiler.is_compiling() or not torch.cuda.is_initialized():
        return []
    if any(isinstance(argument, torch.Tensor) and not argument.is_cpu for argument in args):
        return []
    return [torch.empty(0, device="cuda")]


def checkpoint(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Run a function as ``torch.utils.checkpoint.checkpoint`` does, and return its result.

    When backward runs the function again, it draws the same numbers from every source, and advances
    none of them.

    Args:
        function: What to run without keeping its activations.
        args: Its arguments.
        kwargs: The keywords of torch's checkpoint, such as ``use_reentrant``, and the function's.

    >>> pr.seed(0)
    >>> x = torch.ones(5, requires_grad=True)
    >>> y = pr.checkpoint(lambda x: x * pr.gaussian(5), x, use_reentrant=False)
    >>> y.sum().backward()
    >>> torch.equal(x.grad, y)
    True
    """
    tape = None
    markers = _cuda_markers(args)
    following_policy: Any = tapes.taped if "context_fn" in kwargs else nullcontext

    def taped(*args: Any, **kwargs: Any) -> Any:
        nonlocal tape
        args = args[len(markers) :]
        # A compiled graph saves its draws, and never repeats them.
        if torch.compiler.is_compiling():
            return function(*args, **kwargs)
        tape = tape or tapes.Tape()
        with tape.running(), following_policy():
            return function(*args, **kwargs)

    return torch.utils.checkpoint.checkpoint(taped, *markers, *args, **kwargs)


@contextmanager
def allow_draws_in_backward() -> Iterator[None]:
    """A block in which backward may draw from ``pr.seed``'s state or from a ``Generator``.

    Hooks that add noise to gradients need it. Elsewhere such a draw is taken for a checkpoint's
    recomputation, which would give a wrong gradient, and is refused. It holds for all threads.

    >>> pr.seed(0)
    >>> x = torch.ones(5, requires_grad=True)
    >>> _ = x.register_hook(lambda gradient: gradient + pr.uniform(5, 1, 2))
    >>> with pr.allow_draws_in_backward():
    ...     x.sum().backward()
    >>> bool(x.grad.min() >= 2)
    True
    """
    control.allow_in_backward(True)
    try:
        yield
    finally:
        control.allow_in_backward(False)
