"""A sharded shuffle from the portable stream."""

from collections.abc import Iterator, Sized
from typing import Any, NamedTuple

from torch.utils.data import DistributedSampler

from .._extension.arguments import integer, word
from .._samplers.every_stream import randperm
from .._samplers.keys import fold_in, key
from ._arguments import OfOneRank, length_of
from ._passes import STATE_VERSION, Progress, ResumableSampler
from ._readers import Reader, is_accelerate_starting_a_pass, is_called_by_trainer

_CHUNK = 1 << 14
_PASSING = "_epoch", "_next_epoch", "_loaded", "_latest"  # A pickle has one place for these.


class _Place(NamedTuple):
    epoch: int
    taken: int  # How many entries of that epoch's order all ranks together have had.


class PortableSampler(OfOneRank, ResumableSampler):
    """A sampler whose shuffle needs no memory, is the same everywhere, and can be resumed.

    Epoch ``e`` is ``randperm(len(data), key=fold_in(key(seed), e))``, and a rank takes every
    ``world_size``-th entry. Each pass is a new epoch, unless ``set_epoch`` names one. Under
    Accelerate and Lightning the data is sharded once.

    Args:
        data: The dataset, or its length.
        seed: The seed of the shuffle, which all ranks must share.
        rank: This process's number. By default that is torch.distributed's, or 0.
        world_size: The number of ranks. By default that is torch.distributed's, or 1.
        drop_last: So that ranks have equal lengths, the order wraps round to its start. With this
            it loses its end instead.

    Raises:
        ValueError: If ``rank`` is outside [0, world_size).

    >>> whole = list(pr.data.PortableSampler(6, seed=1))
    >>> list(pr.data.PortableSampler(6, seed=1, rank=1, world_size=2)) == whole[1::2]
    True
    """

    _epoch: int | None = None  # That of the latest pass, or else of the next.
    _next_epoch: int | None = None  # If set_epoch has named it.
    _last_named: int | None = None
    _loaded: _Place | None = None  # No pass gives what lies before it.

    def __init__(
        self,
        data: Sized | int,
        seed: int = 0,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
    ) -> None:
        self._set_ranks(rank, world_size)
        self.length, self.seed, self.drop_last = length_of(data), word("seed", seed), drop_last
        if self.world_size > 1 and type(self) is PortableSampler:
            self.__class__ = _ShardingSampler

    @property
    def epoch(self) -> int:
        """The epoch that the loop is in. After its last batch, that is the next one."""
        return self._place(self._given()).epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of ``epoch``. What a loaded state has given is left out of it."""
        epoch = word("epoch", epoch)
        # A library's count may know nothing of a loaded state.
        is_behind = self._loaded and epoch < self._next_place().epoch
        if is_accelerate_starting_a_pass() or (is_behind and is_called_by_trainer()):
            return
        if self._latest and not self._is_within(epoch):
            if epoch <= (self._epoch or 0):
                self._loaded = None  # The program goes back to an epoch that it has passed.
            self._latest = None
        self._next_epoch = self._last_named = epoch

    def __len__(self) -> int:
        """The length on this rank of the pass that the loop is in, or else of the next."""
        reader = Reader()
        # A trainer measures one epoch, and would cut all others to the length of a resumed one.
        if reader.needs_whole_epoch or is_called_by_trainer():
            return self._count_from(0, reader)
        latest = self._latest if self._is_within(self._epoch) else None
        return self._count_from(latest.start if latest else self._next_place().taken, reader)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from ``state_dict()``, with any ranks. Another dataset's state is a ValueError."""
        state = self._checked(state)
        place = _Place(word("epoch", state["epoch"]), integer("taken", state["taken"]))
        self.seed = word("seed", state["seed"])
        self._loaded, self._epoch, self._next_epoch, self._latest = place, place.epoch, None, None

    def __getstate__(self) -> dict[str, Any]:
        epoch, taken = self._place(self._given())
        kept = {name: value for name, value in vars(self).items() if name not in _PASSING}
        return {**kept, "epoch": epoch, "_start": taken}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        place = _Place(attributes.pop("epoch"), attributes.pop("_start"))
        vars(self).update(
            attributes, _epoch=place.epoch or None, _loaded=place if place.taken else None
        )

    def _is_within(self, epoch: int | None) -> bool:
        latest = self._latest
        return latest is not None and epoch == self._epoch and latest.given() < latest.end

    def _is_next_epoch_named(self) -> bool:
        return self._last_named == self._epoch

    def _share(self, reader: Reader) -> tuple[int, int]:
        return (0, 1) if reader.shards else self._ranks()

    def _count_from(self, start: int, reader: Reader) -> int:
        left, (_, ranks) = max(0, self.length - start), self._share(reader)
        return left // ranks if self.drop_last else -(-left // ranks)

    def _next_place(self) -> _Place:
        """Where the next pass starts."""
        loaded, epoch = self._loaded, self._next_epoch
        if epoch is None:
            epoch = (self._epoch or 0) + bool(self._latest and self._latest.has_reached_the_loop())
            epoch = max(epoch, loaded.epoch) if loaded else epoch
        if loaded is None or epoch > loaded.epoch:
            return _Place(epoch, 0)
        return loaded if epoch == loaded.epoch else _Place(epoch, self.length)

    def _place(self, taken: int | None) -> _Place:
        """For that many entries of the latest pass, or else before the next."""
        if self._latest is None or self._epoch is None or taken is None:
            place = self._next_place()
        elif taken < self._latest.end:
            place = _Place(self._epoch, taken)
        else:
            place = _Place(self._epoch + 1, 0)
        return max(place, self._loaded or place)

    def _state_at(self, place: int | None) -> dict[str, Any]:
        fixed = {"version": STATE_VERSION, "length": self.length, "seed": self.seed}
        return fixed | self._place(place)._asdict()

    def _state_after(self, consumed: int) -> dict[str, Any]:
        state, latest = self._state_at(None), self._latest
        if latest is None:
            return state | {"taken": state["taken"] + consumed * self.world_size}
        return state | {"epoch": self._epoch, "taken": latest.start + consumed * latest.ranks}

    def _indices(self) -> Iterator[int]:
        reader = Reader()
        if self._epoch is None:
            self._epoch = reader.epoch
        epoch, start = self._next_place()
        start = 0 if reader.needs_whole_epoch else start
        rank, ranks = self._share(reader)
        end = start + self._count_from(start, reader) * ranks
        order_key = fold_in(key(self.seed, "cpu"), epoch)

        def entries(first: int, stop: int) -> list[int]:
            return randperm(self.length, key=order_key, region=slice(first, stop, ranks)).tolist()

        self._epoch, self._next_epoch = epoch, None
        self._latest = progress = Progress(reader, start, end, ranks)
        while progress.read < end:
            first = progress.read + rank
            chunk = entries(first, min(end, first + _CHUNK * ranks))
            yield from progress.counting(
                chunk or entries(first % self.length, first % self.length + 1)
            )


class _ShardingSampler(PortableSampler, DistributedSampler[int]):
    """Lightning knows by this type that data is already sharded, and reads these attributes."""

    shuffle = True

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self.world_size

    @property
    def num_samples(self) -> int:  # type: ignore[override]
        return len(self)
