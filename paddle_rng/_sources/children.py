"""Seeds for child processes. A copied state would repeat itself in every worker and epoch."""

import hashlib
import multiprocessing
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._torch_private.loader import is_starting_workers


@dataclass
class Births:
    """The processes started since seeding. Workers count apart, so other children move none."""

    children: int = 0
    workers: int = 0

    def count_one(self) -> int:
        """The new child's number."""
        self.children += 1
        if not is_starting_workers():
            return self.children
        self.workers += 1
        return self.workers


def derived_seed(parent_seed: int, child_number: int) -> int:
    text = f"{parent_seed} {child_number}".encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


@dataclass
class _Bequest:
    """Pickled once for each spawned child, where unpickling calls ``adopt(bequeath())``."""

    bequeath: Callable[[], Any]
    adopt: Callable[[Any], None]

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (self.bequeath, self.adopt, self.bequeath())


def _inherit(bequeath: Callable[[], Any], adopt: Callable[[Any], None], seeds: Any) -> _Bequest:
    adopt(seeds)
    vars(multiprocessing.current_process())["has_adopted_seeds"] = True
    return _Bequest(bequeath, adopt)


def is_repeating_parents_imports() -> bool:
    """Whether a spawned child, which has its seeds, is still unpickling what it was sent.

    That imports modules again, and one that seeds would give every child the same numbers.
    """
    process = vars(multiprocessing.current_process())
    return bool(process.get("_inheriting") and process.get("has_adopted_seeds"))


def pass_to_spawned(name: str, bequeath: Callable[[], Any], adopt: Callable[[Any], None]) -> None:
    """Make each spawned child call ``adopt`` with what ``bequeath`` gives for it in its parent."""
    # Private to multiprocessing. Each Process copies it, and is pickled with it when spawned.
    multiprocessing.current_process()._config[f"paddle_rng {name}"] = _Bequest(bequeath, adopt)  # type: ignore[attr-defined]


def pass_to_forked(bequeath: Callable[[], Any], adopt: Callable[[Any], None]) -> None:
    """Likewise. Parent and child each count the birth, in their own copy of the count."""
    os.register_at_fork(after_in_parent=bequeath, after_in_child=lambda: adopt(bequeath()))
