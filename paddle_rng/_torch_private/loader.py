"""When a DataLoader starts its workers, how it deals batches to them, and how far it has come."""

import itertools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from torch.utils.data import DataLoader, IterableDataset

from .frames import running_frames
from .names import LOADER, READ_AHEAD

_Item = TypeVar("_Item", covariant=True)
_WORKERS_IN_TURN = "_worker_queue_idx_cycle"


def _iterator_with_unbroken_dealing(loader: DataLoader[Any]) -> Any:
    """torch gives each epoch's first batch to worker 0. This goes on with the next in turn."""

    class Iterator(LOADER.IteratorWithWorkers):  # type: ignore[misc, name-defined]
        def __setattr__(self, name: str, value: Any) -> None:
            if name != _WORKERS_IN_TURN or name not in vars(self):
                super().__setattr__(name, value)

    iterator = Iterator(loader)
    if _WORKERS_IN_TURN not in vars(iterator):
        raise RuntimeError(LOADER.refusal(_WORKERS_IN_TURN))
    return iterator


class SeedingLoader(DataLoader[_Item]):
    """Has a new ``worker_init_fn`` for each start of its workers, and deals as Paddle's does."""

    def _next_worker_init_fn(self) -> Callable[[int], None]:
        raise NotImplementedError

    def __iter__(self) -> Any:
        LOADER.check()
        return super().__iter__()

    def _get_iterator(self) -> Any:
        if self.num_workers == 0:
            return super()._get_iterator()
        own, self.worker_init_fn = self.worker_init_fn, self._next_worker_init_fn()
        try:
            # Where the dealing of an iterable dataset stops depends on timing, so it starts anew.
            if self.persistent_workers and not isinstance(self.dataset, IterableDataset):
                return _iterator_with_unbroken_dealing(self)
            return super()._get_iterator()
        finally:
            self.worker_init_fn = own


class Batches:
    """Counts the batches of one pass of a loader's iterator, and does not keep that alive."""

    def __init__(self, iterator: Any) -> None:
        try:
            self._attributes = attributes = vars(iterator)
            has_workers = attributes["_num_workers"] > 0
            self._counter = "_send_idx" if has_workers else "_num_yielded"
            # By number: the batches that workers have been asked for, and the loop has not had.
            self._waiting: dict[int, Any] = attributes["_task_info"] if has_workers else {}
            self.formed()
            # A resumed StatefulDataLoader skips as many as it had given, if it could save no more.
            self.skips = isinstance(attributes["_sampler_iter"], itertools.islice)
            # The fewest indices that make a batch.
            self.least: int = (
                attributes["_index_sampler"].batch_size if attributes["_drop_last"] else 1
            )
        except KeyError as error:
            raise RuntimeError(READ_AHEAD.refusal(f"{error} in a loader's iterator")) from None

    def formed(self) -> int:
        """How many batches have all their indices, which is the number of the next batch."""
        if self._attributes.get("_task_info", self._waiting) is not self._waiting:
            return sys.maxsize  # Persistent workers have begun another pass, with new counts.
        return int(self._attributes[self._counter])

    def delivered(self) -> int:
        return next(iter(self._waiting), self.formed())


def running_batches() -> Batches | None:
    """The counts of the loader that is now asking its sampler for indices, if there is one."""
    for frame in running_frames():
        if frame.f_code is READ_AHEAD.next_index.__code__:
            return Batches(frame.f_locals["self"])
    return None
