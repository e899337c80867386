"""When a DataLoader starts its workers, and how it deals batches to them."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch.utils.data import DataLoader, IterableDataset

from .names import LOADER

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
