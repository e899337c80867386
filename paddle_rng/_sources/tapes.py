"""Gives torch's own checkpoint a tape, as pr.checkpoint has, since libraries call it for the user.

A library may have imported torch's function already, so this patches what that calls.
"""

import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from torch.utils.checkpoint import CheckpointFunction

from .._extension.library import control
from .._torch_private.eager import not_compiled
from .._torch_private.names import CHECKPOINT
from . import stack

# Reentrant, since the garbage collector may end a block at any moment. A fork waits for it, or the
# child could start with it held by a thread that it does not have.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_users = 0
_forward_before: Any = None


class _Pass:
    """One run of a taped function. It is a class because @contextmanager is slower."""

    def __init__(self, tape: Any, replays: bool, source: Any) -> None:
        self._tape, self._replays, self._source = tape, replays, source

    def __enter__(self) -> None:
        self._tape.begin(self._replays)
        if self._replays:
            self._block = stack.enter(self._source, opener=control.Opener.tape)

    def __exit__(self, *_: Any) -> None:
        if self._replays:
            stack.end(self._block)
        self._tape.end()


class Tape:
    """Its first pass records draws. Each later pass repeats them, in the block of the first."""

    def __init__(self) -> None:
        block = control.block_in_force()
        self._tape, self._source = control.Tape(), block and block.source
        self._has_recorded = False

    def running(self) -> _Pass:
        replays, self._has_recorded = self._has_recorded, True
        return _Pass(self._tape, replays, self._source)


class OnTape:
    """A function whose calls are the passes of one tape."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.tape = function, Tape()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.function, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        begin_taping()  # A recomputation may hold more checkpoints.
        try:
            with self.tape.running():
                return self.function(*args, **kwargs)
        finally:
            end_taping()


@contextmanager
def _forward_pass(frame: Any) -> Iterator[None]:
    """For use_reentrant=False, where torch's caller runs the function in this context."""
    frame.recompute_fn = recompute = OnTape(frame.recompute_fn)
    with recompute.tape.running(), CHECKPOINT.forward_pass(frame):
        yield


def _with_tape(forward: Callable[..., Any]) -> Callable[..., Any]:
    """For use_reentrant=True."""
    return lambda context, function, *args: forward(context, OnTape(function), *args)


def _entries_of_calls(mode: Any, op: Any) -> deque[tuple[int, int]]:
    """The tape's entries that each call of ``op`` has made. A policy's two modes share a dict."""
    return mode.storage.setdefault(__name__, defaultdict(deque))[op]  # type: ignore[no-any-return]


@not_compiled
def _run_noting_entries(mode: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
    first = control.entries_so_far()
    result = CHECKPOINT.run_and_save(mode, op, *args, **kwargs)
    _entries_of_calls(mode, op).append((first, control.entries_so_far()))
    return result


@not_compiled
def _rerun_passing_entries(mode: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
    result = CHECKPOINT.rerun_unless_saved(mode, op, *args, **kwargs)
    if calls := _entries_of_calls(mode, op):
        control.pass_over(*calls.popleft())
    return result


@cache
def _private_patches() -> list[Any]:
    if CHECKPOINT.problem:
        # Without a tape, a recomputation that would draw other numbers is refused.
        control.explain_missing_tapes(CHECKPOINT.problem)
        return []
    return [
        CHECKPOINT.replaced("forward_pass", _forward_pass),
        CHECKPOINT.replaced("run_and_save", _run_noting_entries),
        CHECKPOINT.replaced("rerun_unless_saved", _rerun_passing_entries),
    ]


def begin_taping() -> None:
    """Until ``end_taping``, the checkpoints of all threads get a tape. Calls nest."""
    global _users, _forward_before
    with _lock:
        if _users == 0:
            _forward_before = CheckpointFunction.forward
            CheckpointFunction.forward = staticmethod(_with_tape(_forward_before))  # type: ignore[method-assign]
            for each in _private_patches():
                each.__enter__()
        _users += 1


def end_taping() -> None:
    global _users
    with _lock:
        _users -= 1
        if _users == 0:
            CheckpointFunction.forward = staticmethod(_forward_before)  # type: ignore[method-assign]
            for each in _private_patches():
                each.__exit__(None, None, None)


@cache
def tape_from_now_on() -> None:
    """Call it on making a source that torch's checkpoint cannot restore, such as a Generator."""
    begin_taping()


@contextmanager
def taped() -> Iterator[None]:
    begin_taping()
    try:
        yield
    finally:
        end_taping()
