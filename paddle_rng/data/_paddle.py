"""Paddle's shuffle, which is NumPy's."""

import sys
from collections.abc import Iterator, Sized
from typing import Any

from ._arguments import at_least, flag, length_of
from ._passes import STATE_VERSION, Progress, ResumableSampler
from ._readers import Reader

_NumpyState = list[Any]  # RandomState.get_state(), in plain types.


def _state_of(random: Any) -> _NumpyState:
    name, words, *rest = random.get_state()
    return [name, words.tolist(), *rest]


def _random_at(state: _NumpyState) -> Any:
    import numpy

    random = numpy.random.RandomState(0)
    try:
        random.set_state(tuple(state))
    except (IndexError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"state holds no state of NumPy's: {error}") from error
    return random


def take_worker_seed(random: Any) -> int:
    """The number that a Paddle loader takes from NumPy whenever it starts workers."""
    return int(random.randint(0, sys.maxsize))


class PaddleRandomSampler(ResumableSampler):
    """A sampler with the order of ``paddle.io.DataLoader(data, shuffle=True)``, epoch after epoch.

    Paddle shuffles with NumPy, which this needs. A Paddle loader also takes a number from NumPy
    whenever it starts workers, which changes the orders that follow. So the last three arguments
    describe the Paddle program. For any other arrangement, or for random augmentations, use
    ``PaddleDataLoader``.

    Args:
        data: The dataset, or its length.
        seed: The one given to ``numpy.random.seed``. With None this draws from NumPy's global
            generator, as Paddle does, and so stays in step with other code that does.
        num_workers: That of Paddle's training loader.
        validation_workers: That of an unshuffled loader that runs once after each epoch.
        persistent_workers: That of both loaders.

    Raises:
        ValueError: If a count is negative.

    >>> import numpy
    >>> order = list(pr.data.PaddleRandomSampler(9, seed=3))
    >>> order == numpy.random.RandomState(3).permutation(9).tolist()
    True
    """

    validation_workers = 0  # A sampler that release 0.1 pickled has none of these attributes.
    persistent_workers = False
    _shuffles = 0  # How many orders have been drawn.
    _shuffled_from: _NumpyState | None = None  # NumPy's state before the latest shuffle.
    _start = 0  # How many indices of that shuffle a loaded state had given.
    _is_resuming = False  # Whether the next pass goes on from there.

    def __init__(
        self,
        data: Sized | int,
        seed: int | None = None,
        num_workers: int = 0,
        *,
        validation_workers: int = 0,
        persistent_workers: bool = False,
    ) -> None:
        import numpy

        self.length = length_of(data)
        self.num_workers = at_least(0, "num_workers", num_workers)
        self.validation_workers = at_least(0, "validation_workers", validation_workers)
        self.persistent_workers = flag("persistent_workers", persistent_workers)
        self._random = None if seed is None else numpy.random.RandomState(seed)

    def __len__(self) -> int:
        return self.length

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Without a ``seed``, this sets NumPy's global generator."""
        state = self._checked(state, shuffles=2)  # With no stored count, all workers have started.
        shuffles = at_least(0, "shuffles", state["shuffles"])
        random, shuffled_from = _random_at(state["random"]), state["shuffled_from"]
        self._shuffled_from = shuffled_from and _state_of(_random_at(shuffled_from))
        self._source().set_state(random.get_state())
        self._start, self._latest = state["taken"], None
        self._is_resuming, self._shuffles = bool(shuffled_from), shuffles

    def __getstate__(self) -> dict[str, Any]:
        attributes = {**vars(self), "_latest": None}
        if self._latest and (taken := self._latest.given()) < self.length:
            attributes.update(_start=taken, _is_resuming=True)
        return attributes

    def _state(self, taken: int | None) -> dict[str, Any]:
        """After that many indices of the latest order, or else between two epochs."""
        return {
            "version": STATE_VERSION,
            "length": self.length,
            "random": _state_of(self._source()),
            "shuffled_from": None if taken is None else self._shuffled_from,
            "taken": taken or 0,
            "shuffles": self._shuffles,
        }

    def _state_at(self, place: int | None) -> dict[str, Any]:
        if place is None:
            return self._state(self._start if self._is_resuming else None)
        return self._state(place if place < self.length else None)

    def _state_after(self, consumed: int) -> dict[str, Any]:
        return self._state(self._start + consumed * (self._latest.ranks if self._latest else 1))

    def _source(self) -> Any:
        import numpy

        return self._random or numpy.random

    def _resumed_source(self) -> Any:
        """A copy of what gave the order that the next pass resumes, or None if it is a new one."""
        shuffled_from = self._shuffled_from if self._is_resuming else None
        return shuffled_from and _random_at(shuffled_from)

    def _counts_on_its_own(self) -> bool:
        """Whether it has a NumPy generator of its own, or takes the workers' numbers itself."""
        return bool(self._random or self.num_workers or self.validation_workers)

    def _worker_starts(self) -> int:
        """How often the Paddle program starts workers between the last shuffle and the next."""
        if self.persistent_workers:
            training, validation = self._shuffles == 0, self._shuffles == 1
        else:
            training, validation = True, self._shuffles > 0
        return (training and self.num_workers > 0) + (validation and self.validation_workers > 0)

    def _begin_shuffle(self) -> Any:
        random = self._source()
        for _ in range(self._worker_starts()):
            take_worker_seed(random)
        self._shuffled_from = _state_of(random)
        self._shuffles += 1
        return random

    def _indices(self) -> Iterator[int]:
        reader = Reader()
        if reader.lists_epochs and reader.epoch == self._shuffles - 1:
            self._is_resuming = True  # Lightning has made another iterator for the same epoch.
        if (random := self._resumed_source()) is None:
            # A library that resumes a run starts in a later epoch, so the earlier shuffles are
            # replayed. NumPy's global generator needs that only in the middle of an epoch: at the
            # start of one, the library may have restored it.
            catches_up = self._shuffles == 0 and (self._random or reader.needs_whole_epoch)
            for _ in range(reader.first_epoch() if catches_up else 0):
                self._begin_shuffle().permutation(self.length)
            random = self._begin_shuffle()
        if reader.needs_whole_epoch or not self._is_resuming:
            self._start = 0
        self._is_resuming, self._latest = False, Progress(reader, self._start, self.length)
        yield from self._latest.counting(random.permutation(self.length)[self._start :].tolist())
