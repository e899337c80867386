"""A sharded shuffle from the portable stream."""

from collections.abc import Iterator, Sized
from typing import Any

from torch.utils.data import DistributedSampler

from .._extension.arguments import integer, word
from .._samplers.every_stream import randperm
from .._samplers.keys import fold_in, key
from ._arguments import OfOneRank, length_of
from ._epochs import EpochSampler, Place
from ._passes import STATE_VERSION, Progress
from ._readers import Reader

_CHUNK = 1 << 14


class PortableSampler(OfOneRank, EpochSampler):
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

    def __len__(self) -> int:
        """The length on this rank of the pass that the loop is in, or else of the next."""
        reader = Reader()
        return self._count(self._start_to_measure(reader), self._share(reader)[1])

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from ``state_dict()``, with any ranks. Another dataset's state is a ValueError."""
        state = self._checked(state)
        place = Place(word("epoch", state["epoch"]), integer("taken", state["taken"]))
        self.seed = word("seed", state["seed"])
        self._load(place)

    def _state_at(self, place: int | None) -> dict[str, Any]:
        fixed = {"version": STATE_VERSION, "length": self.length, "seed": self.seed}
        return fixed | self._place(place)._asdict()

    def _state_after(self, consumed: int) -> dict[str, Any]:
        state, latest = self._state_at(None), self._latest
        if latest is None:
            return state | {"taken": state["taken"] + consumed * self.world_size}
        return state | {"epoch": self._epoch, "taken": latest.start + consumed * latest.ranks}

    def _count(self, start: int, ranks: int) -> int:
        left = max(0, self.length - start)
        return left // ranks if self.drop_last else -(-left // ranks)

    def _indices(self) -> Iterator[int]:
        reader = Reader()
        rank, ranks = self._share(reader)
        epoch, start = self._begin(reader, ranks * reader.ranks)
        end = start + self._count(start, ranks) * ranks
        self._latest = progress = Progress(reader, start, end, ranks)
        while progress.read < end:
            first = progress.read + rank
            chunk = self._entries(epoch, first, min(end, first + _CHUNK * ranks), ranks)
            yield from progress.counting(chunk or [self._entry(epoch, first)])

    def _entries(self, epoch: int, first: int, stop: int, step: int) -> list[int]:
        """A slice of that epoch's order."""
        order_key = fold_in(key(self.seed, "cpu"), epoch)
        return randperm(self.length, key=order_key, region=slice(first, stop, step)).tolist()

    def _entry(self, epoch: int, place: int) -> int:
        """A place past the end wraps round."""
        return self._entries(epoch, place % self.length, place % self.length + 1, 1)[0]


class _ShardingSampler(PortableSampler, DistributedSampler[int]):
    """Lightning knows by this type that data is already sharded, and reads these attributes."""

    shuffle = True

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self.world_size

    @property
    def num_samples(self) -> int:  # type: ignore[override]
        return len(self)
