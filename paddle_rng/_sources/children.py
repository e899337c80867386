"""Carries a parent's settings to its child processes, whether they are forked or spawned."""

import hashlib
import inspect
import multiprocessing
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader


def is_starting_workers() -> bool:
    """Whether this thread is making a loader's iterator: torch's, or torchdata's."""
    # A loader whose __iter__ is a generator, as accelerate's is, also runs while it fetches.
    return any(
        isinstance(frame.f_locals.get("self"), DataLoader)
        and not frame.f_code.co_flags & inspect.CO_GENERATOR
        for frame, _ in traceback.walk_stack(None)
    )


@dataclass
class ChildCounts:
    """How many processes have been started since seeding.

    DataLoader workers are counted apart, so that another child does not change their seeds.
    """

    children: int = 0
    workers: int = 0

    def reset(self) -> None:
        self.children = self.workers = 0

    def count_one(self) -> int:
        """The new child's number."""
        self.children += 1
        if not is_starting_workers():
            return self.children
        self.workers += 1
        return self.workers


def derived_seed(parent_seed: int, child_number: int) -> int:
    """A child's own seed. The parent's would repeat its numbers in every worker and epoch."""
    text = f"{parent_seed} {child_number}".encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


@dataclass
class _MessageToSpawned:
    """Pickling it calls ``send`` in the parent. Unpickling passes the result to ``receive``."""

    send: Callable[[], Any]
    receive: Callable[[Any], None]

    def __reduce__(self) -> tuple[Any, ...]:
        return _deliver, (self.send, self.receive, self.send())


def _deliver(send: Callable[[], Any], receive: Callable[[Any], None], sent: Any) -> Any:
    receive(sent)
    vars(multiprocessing.current_process())["has_parents_seeds"] = True
    return _MessageToSpawned(send, receive)  # For the child's own children.


def is_repeating_parents_imports() -> bool:
    """Whether a spawned child, which has its seeds, is still unpickling what it was sent.

    Unpickling imports modules again. One that seeds would give every child the same numbers.
    """
    process = vars(multiprocessing.current_process())
    return bool(process.get("_inheriting") and process.get("has_parents_seeds"))


def pass_to_spawned(name: str, send: Callable[[], Any], receive: Callable[[Any], None]) -> None:
    """Make each spawned child call ``receive`` with what ``send`` gives for it in its parent."""
    # `_config` is private to multiprocessing. Each Process copies it, and is pickled with it.
    process: Any = multiprocessing.current_process()
    process._config[f"paddle_rng {name}"] = _MessageToSpawned(send, receive)


def pass_to_forked(send: Callable[[], Any], receive: Callable[[Any], None]) -> None:
    """Likewise for a fork. Both sides call ``send``, so that each counts the child in its copy."""
    os.register_at_fork(after_in_parent=send, after_in_child=lambda: receive(send()))
