"""When a DataLoader starts its workers, and how it deals batches to them."""

import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter, _MultiProcessingDataLoaderIter

_Item = TypeVar("_Item", covariant=True)


def is_starting_workers() -> bool:
    """Whether this thread is making a loader's iterator: torch's, or torchdata's."""
    return any(
        frame.f_code.co_name == "__init__"
        and isinstance(frame.f_locals.get("self"), _BaseDataLoaderIter)
        for frame, _ in traceback.walk_stack(None)
    )


class _UnbrokenDealing(_MultiProcessingDataLoaderIter):
    """torch gives each epoch's first batch to worker 0. This goes on with the next in turn."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "_worker_queue_idx_cycle" or name not in vars(self):
            super().__setattr__(name, value)


class SeedingLoader(DataLoader[_Item]):
    """Has a new ``worker_init_fn`` for each start of its workers, and deals as Paddle's does."""

    def _next_worker_init_fn(self) -> Callable[[int], None]:
        raise NotImplementedError

    def _get_iterator(self) -> _BaseDataLoaderIter:
        if self.num_workers == 0:
            return super()._get_iterator()
        own, self.worker_init_fn = self.worker_init_fn, self._next_worker_init_fn()
        try:
            # Where the dealing of an iterable dataset stops depends on timing, so it starts anew.
            if self.persistent_workers and not isinstance(self.dataset, IterableDataset):
                return _UnbrokenDealing(self)
            return super()._get_iterator()
        finally:
            self.worker_init_fn = own
