"""A sharded shuffle from the portable stream."""

import warnings
from collections.abc import Iterator, Sized

from torch.utils.data import DistributedSampler, Sampler

from .._extension.arguments import integer, word
from .._samplers.every_stream import randperm
from .._samplers.keys import fold_in, key
from ._passes import STATE_VERSION, Pass, check_state, length_of, rank_and_world_size

_CHUNK = 1 << 14


class PortableSampler(Sampler[int]):
    """A sampler whose shuffle needs no memory, is the same everywhere, and can be resumed.

    Epoch ``e`` is ``randperm(len(data), key=fold_in(key(seed), e))``, and a rank takes every
    ``world_size``-th entry. Finishing an epoch moves on to the next. With several ranks it is a
    ``DistributedSampler``, so that Lightning does not shard it again.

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

    _asked_epoch: int | None = None  # By set_epoch.
    _may_be_discarded = False  # Whether a loader may drop the current pass and start another.
    _is_just_loaded = False

    def __init__(
        self,
        data: Sized | int,
        seed: int = 0,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
    ) -> None:
        rank, world_size = rank_and_world_size(rank, world_size)
        self.length, self.seed = length_of(data), word("seed", seed)
        self.rank, self.world_size, self.drop_last = rank, world_size, drop_last
        self.epoch = 0
        # How many of this epoch's entries all ranks had taken when this pass began, and by now.
        self._start = self._taken = 0
        self._last_pass = (0, 0)  # The latest pass's epoch and start. Reading ahead may end it.
        if world_size > 1 and type(self) is PortableSampler:
            self.__class__ = _ShardingSampler

    def __len__(self) -> int:
        """What the next iteration yields on this rank."""
        left = max(0, self.length - self._start)
        return left // self.world_size if self.drop_last else -(-left // self.world_size)

    def set_epoch(self, epoch: int) -> None:
        """Start ``epoch``, unless it is the one that ``load_state_dict`` has just resumed."""
        if self._is_just_loaded and (word("epoch", epoch) + 1, 0) == (self.epoch, self._taken):
            warnings.warn(
                f"PortableSampler repeats all of epoch {epoch}, which had ended when its state was "
                "saved. After load_state_dict, go on from sampler.epoch",
                stacklevel=2,
            )
        if word("epoch", epoch) != self.epoch:
            self._start = 0
        self.epoch, self._taken = word("epoch", epoch), self._start
        self._last_pass, self._asked_epoch = (self.epoch, self._start), self.epoch
        self._may_be_discarded = self._is_just_loaded = False

    def __iter__(self) -> Iterator[int]:
        if self._may_be_discarded and self._asked_epoch is not None:
            self.set_epoch(self._asked_epoch)
        return Pass(self._steps(), self._skips_ended_pass)

    def _skips_ended_pass(self) -> bool:
        # A loader that was saved after its loop reads ahead in this pass, and then starts another.
        self._may_be_discarded = self._asked_epoch == self.epoch
        return self._may_be_discarded

    def _steps(self) -> Iterator[tuple[int, bool]]:
        if self._taken != self._start:
            warnings.warn(
                f"PortableSampler repeats the order of epoch {self.epoch}, because the last pass "
                "stopped before its end. Call sampler.set_epoch(epoch) before each pass",
                stacklevel=3,
            )
        order_key, self._is_just_loaded = fold_in(key(self.seed, "cpu"), self.epoch), False

        def entries(start: int, stop: int) -> list[int]:
            region = slice(start, stop, self.world_size)
            return randperm(self.length, key=order_key, region=region).tolist()

        def finish() -> None:
            self.epoch, self._start, self._taken = self.epoch + 1, 0, 0

        self._taken, self._last_pass = self._start, (self.epoch, self._start)
        taken, end = self._start, self._start + len(self) * self.world_size
        if taken == end:
            finish()
        while taken < end:
            first = taken + self.rank
            chunk = entries(first, min(end, first + _CHUNK * self.world_size))
            for index in chunk or entries(first % self.length, first % self.length + 1):
                self._taken = taken = taken + self.world_size
                if taken == end:
                    finish()
                yield index, taken == end

    def state_dict(self, consumed: int | None = None) -> dict[str, int]:
        """Where this epoch stands, for any rank and world size to resume from.

        A DataLoader with workers reads ahead. Pass as ``consumed`` the number of samples that this
        rank has really trained on in the current pass over the loader.
        """
        epoch, taken = self.epoch, self._taken
        if consumed is not None:
            epoch, start = self._last_pass
            taken = start + integer("consumed", consumed) * self.world_size
        return {
            "version": STATE_VERSION,
            "length": self.length,
            "seed": self.seed,
            "epoch": epoch,
            "taken": taken,
        }

    def load_state_dict(self, state: dict[str, int]) -> None:
        """Go on from ``state_dict()``. The state of another dataset's sampler is a ValueError."""
        check_state(state, self.state_dict(), "PortableSampler")
        self.seed, self.epoch = word("seed", state["seed"]), word("epoch", state["epoch"])
        self._start = self._taken = integer("taken", state["taken"])
        self._last_pass, self._is_just_loaded = (self.epoch, self._start), True


class _ShardingSampler(PortableSampler, DistributedSampler[int]):
    """Libraries know by this type that data is already sharded, and read these attributes."""

    shuffle = True

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self.world_size

    @property
    def num_samples(self) -> int:  # type: ignore[override]
        return len(self)
