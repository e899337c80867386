"""Gives torch's own checkpoint a tape, as pr.checkpoint has, since libraries call it for the user.

They may have imported the function already, so this patches the two things that it calls.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from torch.utils import checkpoint as torch_checkpoint

from .._extension.library import control

# The generator that runs before and after a forward pass with use_reentrant=False.
STEPS = "_checkpoint_without_reentrant_generator"
if hasattr(torch_checkpoint, f"{STEPS}_impl"):
    STEPS += "_impl"

_torch_steps = getattr(torch_checkpoint, STEPS)
_torch_apply = torch_checkpoint.CheckpointFunction.apply

_lock = threading.Lock()
_users = 0
_patches = ExitStack()


class Tape:
    """Its first pass records draws. Each later one repeats them, in the first one's scope."""

    def __init__(self) -> None:
        self._tape = control.Tape()
        self._has_recorded = False

    @contextmanager
    def running(self) -> Iterator[None]:
        self._tape.begin(self._has_recorded)
        self._has_recorded = True
        try:
            yield
        finally:
            self._tape.end()


def _on_tape(function: Callable[..., Any], tape: Tape) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        with taped(), tape.running():  # A recomputation may hold more checkpoints.
            return function(*args, **kwargs)

    return run


def _steps(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Iterator[Any]:
    tape = Tape()
    with tape.running():
        yield from _torch_steps(_on_tape(function, tape), *args, **kwargs)


def _apply(function: Callable[..., Any], *args: Any) -> Any:
    return _torch_apply(_on_tape(function, Tape()), *args)


@contextmanager
def taped() -> Iterator[None]:
    """Checkpoints whose forward pass begins in this block get a tape."""
    global _users
    with _lock:
        if _users == 0:
            reentrant = torch_checkpoint.CheckpointFunction
            _patches.enter_context(patch.object(reentrant, "apply", staticmethod(_apply)))
            _patches.enter_context(patch.object(torch_checkpoint, STEPS, _steps))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _patches.close()
