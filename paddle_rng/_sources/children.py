"""Carries a parent's settings to its child processes, whether they are forked or spawned."""

import hashlib
import inspect
import multiprocessing
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader

from .._torch_private.frames import running_frames


def is_starting_workers() -> bool:
    """Whether this thread is making a loader's iterator: torch's, or torchdata's."""
    # A loader whose __iter__ is a generator, as accelerate's is, also runs while it fetches.
    return any(
        isinstance(frame.f_locals.get("self"), DataLoader)
        and not frame.f_code.co_flags & inspect.CO_GENERATOR
        for frame in running_frames()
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

    def count_one(self) -> str:
        """The new child's label, which no other has."""
        self.children += 1
        if not is_starting_workers():
            return f"child {self.children}"
        self.workers += 1
        return str(self.workers)


def derived_seed(parent_seed: int, label: object) -> int:
    """A child's own seed, as an int64. The parent's would repeat its numbers in each child."""
    digest = hashlib.blake2b(f"{parent_seed} {label}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@dataclass
class _MessageToSpawned:
    """Pickling it calls ``send`` in the parent. Unpickling passes the result to ``receive``."""

    send: Callable[[], Any]
    receive: Callable[[Any], None]

    def __reduce__(self) -> tuple[Any, ...]:
        return _deliver, (self.send, self.receive, self.send())


_seeds: _MessageToSpawned
# In a child: the number from which its Generators derive their seeds. With None, they use the seed
# that torch gives a DataLoader worker.
own_seed: int | None = None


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


def define_seeds(send: Callable[[], Any], receive: Callable[[Any], None]) -> None:
    """Make each child call ``receive`` with what ``send`` gives for it in its parent.

    A spawned one does so only after ``pass_seeds_to_spawned``, since it has to import this library.
    """
    global _seeds
    _seeds = _MessageToSpawned(send, receive)
    # Both sides of a fork call `send`, so that each counts the child in its copy.
    os.register_at_fork(after_in_parent=send, after_in_child=lambda: receive(send()))


def _leave_for_spawned(name: str, message: _MessageToSpawned) -> None:
    # `_config` is private to multiprocessing. Each Process copies it, and is pickled with it.
    process: Any = multiprocessing.current_process()
    process._config[f"paddle_rng {name}"] = message


def pass_seeds_to_spawned() -> None:
    _leave_for_spawned("seeds", _seeds)


def pass_to_spawned(name: str, send: Callable[[], Any], receive: Callable[[Any], None]) -> None:
    """As ``define_seeds``, for a setting that a forked child inherits and a spawned one lacks."""
    pass_seeds_to_spawned()  # They go first: a child ignores seeding once it has had any message.
    _leave_for_spawned(name, _MessageToSpawned(send, receive))
