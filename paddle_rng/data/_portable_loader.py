"""A loader whose batches do not depend on its workers, batch size or ranks."""

from collections.abc import Callable, Iterator, Sized
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset, IterableDataset

from .._sources.blocks import block_of
from .._sources.per_sample import samples_of
from .._torch_private.eager import not_compiled
from ._arguments import flag
from ._items import DeferringDataset, Fetching, Index, Seeds
from ._passes import Progress
from ._portable import _ShardingSampler
from ._readers import recount_for_lightning

_Item = TypeVar("_Item", covariant=True)


class _LoadersSampler(_ShardingSampler):
    """Its indices know their epoch, and it knows which of them the loop has in hand."""

    batch_size: int

    def _entries(self, epoch: int, first: int, stop: int, step: int) -> list[int]:
        if self.shuffle:
            return super()._entries(epoch, first, stop, step)
        return list(range(self.length)[first:stop:step])

    def _indices(self) -> Iterator[int]:
        origin = None
        for number in super()._indices():
            if origin is None:
                assert self._latest and self._epoch is not None
                origin = self.seed, self._epoch
                if (prepared := self._latest.reader.prepared) is not None:
                    prepared.per_sample = self.per_sample  # Accelerate's loader replaces ours.
            index = Index(number)
            index.origin = origin
            yield index

    @not_compiled
    def per_sample(self, **keywords: Any) -> AbstractContextManager[None]:
        progress, epoch = self._latest, self._epoch
        if progress is None or epoch is None or progress.handed_on() == progress.start:
            raise RuntimeError(
                "per_sample needs a batch in hand: call it in a loop over the loader"
            )
        rank, ranks = self._share(progress.reader)
        given, count = ((x - progress.start) // ranks for x in (progress.handed_on(), progress.end))
        step, numbers = progress.reader.batch_in_hand(self.batch_size, given, count)
        places = [progress.start + number * ranks + rank for number in numbers]
        ids = self._entries(epoch, places[0], places[-1] + 1, ranks)
        if places != list(range(places[0], self.length, ranks)[: len(places)]):  # They wrap round.
            ids = [self._entry(epoch, place) for place in places]
        # What all samples share, such as LayerDrop's draws, is new for each step.
        label = progress.start + step * ranks + 1
        samples = samples_of(ids, label, **{"repeats": "same", **keywords})
        return block_of(Seeds.of(b"model", self.seed, epoch)[:2], samples)


class _Batches(Iterator[Any]):
    """The loader's iterator. state_dict and per_sample describe the sampler's latest pass, and a
    loop may start another pass inside itself. So each step makes this pass the latest again."""

    def __init__(self, order: _LoadersSampler, start: Callable[[], Any]) -> None:
        self._order, self._before = order, order._latest
        self._pass: tuple[Progress | None, int | None] | None = None
        self._batches = start()
        self._note_pass()

    def _note_pass(self) -> None:
        """A pass begins as its workers start or, with none, at its first batch."""
        if self._pass is None and self._order._latest is not self._before:
            self._pass = self._order._latest, self._order._epoch

    def __len__(self) -> int:
        return len(self._batches)

    def __next__(self) -> Any:
        if self._pass:
            self._order._latest, self._order._epoch = self._pass
        self._before = self._order._latest
        try:
            return next(self._batches)
        finally:
            self._note_pass()


def _check(dataset: Any, seed: int, options: dict[str, Any]) -> None:
    if isinstance(seed, bool):  # In that place torch's loader has shuffle.
        raise TypeError(f"seed must be an integer, got {seed}. Pass shuffle as a keyword")
    if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
        raise TypeError(
            f"dataset must have indices and a length, got {type(dataset).__name__}. An item's "
            "randomness and a resumed run both go by index, which an iterable dataset lacks"
        )
    for name in "sampler", "batch_sampler":
        if options.get(name) is not None:
            raise ValueError(
                f"PortableDataLoader has its own order, so it takes no {name}. To choose or weight "
                "samples, give it a Subset"
            )
    if not options.get("in_order", True):
        raise ValueError("in_order=False would make the order of batches depend on timing")


class PortableDataLoader(DataLoader[_Item]):
    """A ``DataLoader`` that gives the same samples for any workers, batch size and ranks.

    It has ``PortableSampler``'s order. While it fetches an item, torch, NumPy's global generator,
    ``random`` and the global source depend only on the seed, the epoch and the index. Afterwards
    they are as they were. The collator runs as in ``per_sample``, with the indices as ids.

    Args:
        dataset: A dataset with indices and a length. ``loader.dataset`` forwards to it.
        batch_size: That of one rank.
        seed: The seed of the order and of the items, which all ranks must share.
        shuffle: Without it, the order is that of the dataset.
        rank: This process's number. By default that is torch.distributed's, or 0.
        world_size: The number of ranks. By default that is torch.distributed's, or 1.
        options: Any other keywords of torch's ``DataLoader``, such as ``num_workers``.

    Raises:
        TypeError: For an iterable dataset.
        ValueError: For a ``sampler``, a ``batch_sampler`` or ``in_order=False``.

    >>> loader = pr.data.PortableDataLoader(range(6), batch_size=2, seed=1)
    >>> first = next(iter(loader))
    >>> resumed = pr.data.PortableDataLoader(range(6), batch_size=4)
    >>> resumed.load_state_dict(loader.state_dict())
    >>> torch.cat([first, *resumed]).tolist() == list(pr.data.PortableSampler(6, seed=1))
    True
    """

    def __init__(
        self,
        dataset: Dataset[_Item],
        batch_size: int | None = 1,
        seed: int = 0,
        *,
        shuffle: bool = True,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        # To predict, Lightning makes the loader again, with a batch sampler round our sampler.
        order = getattr(options.get("batch_sampler"), "sampler", None)
        if not isinstance(order, _LoadersSampler):
            _check(dataset, seed, options)
            drop_last = options.get("drop_last", False)
            order = options["sampler"] = _LoadersSampler(
                dataset,  # type: ignore[arg-type]
                seed,
                rank=rank,
                world_size=world_size,
                drop_last=drop_last,
            )
            order.shuffle, order.batch_size = flag("shuffle", shuffle), batch_size or 1
        self._order = order
        self._has_own_generator = options.get("generator") is None
        deferring = dataset if isinstance(dataset, DeferringDataset) else DeferringDataset(dataset)
        super().__init__(deferring, batch_size, **options)
        self._make_generator()

    def _make_generator(self) -> None:
        """A pass draws a seed for its workers, which would otherwise move torch's generator."""
        if self._has_own_generator:
            self.generator = torch.Generator(torch.get_default_device())
            self.generator.manual_seed(self._order.seed)

    # torch cannot send a generator to a process that it spawns.
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"generator": None} if self._has_own_generator else {})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._make_generator()

    def __iter__(self) -> Any:
        return _Batches(self._order, super().__iter__)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "collate_fn":
            collate = value.collate if isinstance(value, Fetching) else value
            value = Fetching(self.dataset, collate)  # type: ignore[arg-type]
        super().__setattr__(name, value)

    def per_sample(self, **keywords: Any) -> AbstractContextManager[None]:
        """``pr.per_sample`` for the batch that the loop has just been given. It takes its keywords.

        The key is that of the seed and the epoch, and the ids are the items' indices. A draw that
        the whole batch shares is new for each batch.
        """
        return self._order.per_sample(**keywords)

    @property
    def epoch(self) -> int:
        """The epoch that the loop is in. After its last batch, that is the next one."""
        return self._order.epoch

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of ``epoch``. Otherwise each pass is a new epoch."""
        self._order.set_epoch(epoch)

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """What the training loop has been given, whatever workers have read ahead.

        Args:
            consumed: For a loop that reads ahead itself: the number of samples that this rank has
                trained on in the current pass.
        """
        return self._order.state_dict(consumed)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from ``state_dict()``, with any batch size, workers and ranks."""
        order = self._order
        order.load_state_dict(state)
        taken = order.state_dict()["taken"]
        left = range(order._count(taken, order._ranks()[1]) if taken else 0)
        recount_for_lightning(self, len(BatchSampler(left, order.batch_size, order.drop_last)))
