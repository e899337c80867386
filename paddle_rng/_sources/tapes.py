"""Gives torch's own checkpoint a tape, as pr.checkpoint has, since libraries call it for the user.

A library may have imported torch's function already, so this patches the two things that it calls.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

from torch.utils.checkpoint import CheckpointFunction

from .._extension.library import control
from .._torch_private.names import CHECKPOINT
from . import stack

_torch_apply = CheckpointFunction.apply

# Reentrant, since the garbage collector may end a block at any moment. A fork waits for it, or the
# child could start with it held by a thread that it does not have.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_users = 0


class Tape:
    """Its first pass records draws. Each later pass repeats them, in the block of the first."""

    def __init__(self) -> None:
        block = control.block_in_force()
        self._tape, self._source = control.Tape(), block and block.source
        self._has_recorded = False

    @contextmanager
    def running(self) -> Iterator[None]:
        replays, self._has_recorded = self._has_recorded, True
        with ExitStack() as undo:
            if replays:
                undo.callback(stack.end, stack.enter(self._source, is_replay=True))
            self._tape.begin(replays)
            undo.callback(self._tape.end)
            yield


def _on_tape(function: Callable[..., Any], tape: Tape) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        with taped(), tape.running():  # A recomputation may hold more checkpoints.
            return function(*args, **kwargs)

    return run


def _steps(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Iterator[Any]:
    """For use_reentrant=False. The caller runs the forward pass itself, at torch's ``yield``."""
    tape = Tape()
    with tape.running():
        yield from CHECKPOINT.steps(_on_tape(function, tape), *args, **kwargs)


def _apply(function: Callable[..., Any], *args: Any) -> Any:
    """For use_reentrant=True."""
    return _torch_apply(_on_tape(function, Tape()), *args)


@cache
def _patches() -> list[Any]:
    reentrant = patch.object(CheckpointFunction, "apply", staticmethod(_apply))
    if CHECKPOINT.problem:
        # Without a tape, a recomputation that would draw other numbers is refused.
        control.explain_missing_tapes(CHECKPOINT.problem)
        return [reentrant]
    return [reentrant, CHECKPOINT.replaced("steps", _steps)]


def begin_taping() -> None:
    """Until ``end_taping``, the checkpoints of all threads get a tape. Calls nest."""
    global _users
    with _lock:
        for each in _patches() if _users == 0 else ():
            each.__enter__()
        _users += 1


def end_taping() -> None:
    global _users
    with _lock:
        _users -= 1
        for each in _patches() if _users == 0 else ():
            each.__exit__(None, None, None)


@contextmanager
def taped() -> Iterator[None]:
    begin_taping()
    try:
        yield
    finally:
        end_taping()
