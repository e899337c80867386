"""One pass over a sampler: how far it has come, and how a StatefulDataLoader resumes it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from torch.utils.data import Sampler

from .._extension.arguments import integer
from .._sources import distributed_checkpoint
from ._readers import Reader

STATE_VERSION = 1


class Progress:
    """Places in an epoch's order, from ``start`` to ``end``. An index uses up ``step`` of them."""

    def __init__(self, reader: Reader, start: int, end: int, step: int = 1) -> None:
        self.start, self.end, self.step, self.ranks = start, end, step, step * reader.ranks
        self.read = start  # How far the loader has come.
        self.reader = reader
        self._batch_starts: dict[int, int] = {}  # By number, for the batches that are on their way.

    def counting(self, indices: Iterable[int]) -> Iterator[int]:
        batches, starts = self.reader.batches, self._batch_starts
        for index in indices:
            if batches and (number := batches.formed()) not in starts:
                starts[number] = self.read
                delivered = self.reader.delivered()
                while (oldest := next(iter(starts))) < delivered:
                    del starts[oldest]
            self.read += self.step
            yield index

    def handed_on(self) -> int:
        """Where the last batch that has reached the training loop ends."""
        return self._batch_starts.get(self.reader.delivered(), self.read)

    def given(self) -> int:
        """How far the training loop has come."""
        if self.reader.lists_epochs:
            return self.start  # Lightning hides how far. Repeating data beats losing it.
        if (batches := self.reader.batches) is None:
            return self.read
        given = self.handed_on()
        is_over = (
            self._is_drained(self.reader.delivered())
            or self.end - given < batches.least * self.step
        )
        return self.end if is_over else given

    def steps_taken(self) -> float:
        """How many batches the loop has had, or infinity for all, even once another pass began."""
        batches = self.reader.batches
        if self._is_drained(batches.delivered() if batches else 0):
            return math.inf
        return self.reader.delivered() if batches else (self.read - self.start) // self.step

    def _is_drained(self, delivered: int) -> bool:
        batches = self.reader.batches
        return self.read == self.end and (batches is None or delivered == batches.formed())


class ResumableSampler(Sampler[int]):
    length: int
    _latest: Progress | None = None  # Of the latest pass.

    def __iter__(self) -> Iterator[int]:
        return Pass(self)

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """What the training loop has been given, whatever workers and Accelerate have read ahead.

        Args:
            consumed: For a loop that reads ahead itself: the number of samples that this rank has
                trained on in the current pass.
        """
        distributed_checkpoint.keep_each_ranks_state()
        if consumed is not None:
            return self._state_after(integer("consumed", consumed))
        return self._state_at(self._given())

    def _given(self) -> int | None:
        return self._latest.given() if self._latest else None

    def _indices(self) -> Iterator[int]:
        """A generator, so that a pass begins only as it is first read. It sets ``_latest``."""
        raise NotImplementedError

    def _state_at(self, place: int | None) -> dict[str, Any]:
        """At that place of the latest pass, or else at the start of the next."""
        raise NotImplementedError

    def _state_after(self, consumed: int) -> dict[str, Any]:
        raise NotImplementedError

    def _is_next_epoch_named(self) -> bool:
        return False

    def _checked(self, state: dict[str, Any], **defaults: Any) -> dict[str, Any]:
        if not isinstance(state, dict):
            raise TypeError(f"state must be a dict from state_dict, got {type(state).__name__}")
        state = defaults | distributed_checkpoint.own_part_of(state)
        if state.get("version") != STATE_VERSION or state.keys() != self._state_at(None).keys():
            raise ValueError(f"state does not come from this kind of sampler: {state!r:.200}")
        if state["length"] != self.length or integer("taken", state["taken"]) < 0:
            raise ValueError(f"state does not fit a dataset of {self.length} items: {state!r:.200}")
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


class Pass(Iterator[int]):
    """A StatefulDataLoader saves this as it reads each batch, and keeps that state with the batch.

    A sampler's state after its last index is that of the next epoch, but a loader that is saved
    then is still in the old one. So it resumes with an empty pass, unless the next epoch is named.
    """

    def __init__(self, sampler: ResumableSampler) -> None:
        self._sampler, self._indices = sampler, sampler._indices()
        self._before = sampler._latest
        self._is_empty = False

    def __next__(self) -> int:
        return next(self._indices)

    def state_dict(self) -> dict[str, Any]:
        latest = self._sampler._latest
        read = None if latest is None or latest is self._before else latest.read
        has_ended = self._is_empty or (latest is not None and read == latest.end)
        return {"has_ended": has_ended, "sampler": self._sampler._state_at(read)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "sampler" in state:  # A state from release 0.2 has no such entry.
            self._sampler.load_state_dict(state["sampler"])
        if state["has_ended"] and not self._sampler._is_next_epoch_named():
            self._indices, self._is_empty = iter(()), True
