"""Samplers for ``torch.utils.data.DataLoader``."""

import sys
from collections.abc import Iterator, Sized

import torch
from torch.utils.data import Sampler

from ._arguments import integer, word
from ._keys import fold_in, key
from ._samplers import randperm

__all__ = ["PaddleRandomSampler", "PortableSampler"]

_CHUNK = 1 << 14
_STATE_VERSION = 1


def _length(data: Sized | int) -> int:
    length = len(data) if isinstance(data, Sized) else integer("data", data)
    if length < 0:
        raise ValueError(f"data must be a dataset or its length, got {length}")
    return length


class PaddleRandomSampler(Sampler[int]):
    """The order of ``paddle.io.DataLoader(data, shuffle=True)``, epoch after epoch.

    Paddle shuffles with NumPy, which ``paddle.seed`` does not touch: ``seed`` is the one given to
    ``numpy.random.seed``. With None this draws from NumPy's global generator, as Paddle does, so it
    stays in step with other code that does. ``num_workers`` is the Paddle loader's, because one
    with workers takes a number from NumPy before each epoch. It needs NumPy.
    """

    def __init__(self, data: Sized | int, seed: int | None = None, num_workers: int = 0) -> None:
        import numpy

        self.length = _length(data)
        self.num_workers = num_workers
        self._random = None if seed is None else numpy.random.RandomState(seed)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[int]:
        import numpy

        random = self._random or numpy.random
        if self.num_workers > 0:
            random.randint(0, sys.maxsize)
        yield from random.permutation(self.length).tolist()


class PortableSampler(Sampler[int]):
    """A shuffle that needs no memory, is the same everywhere, and can be resumed.

    Epoch ``e`` is ``randperm(len(data), key=fold_in(key(seed), e))``, and a rank takes every
    ``world_size``-th entry. The two default to torch.distributed's. So that ranks have equal
    lengths, the order wraps round to its start, or with ``drop_last`` loses its end. Finishing an
    epoch moves on to the next.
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
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        if world_size is None:
            world_size = torch.distributed.get_world_size() if distributed else 1
        if rank is None:
            rank = torch.distributed.get_rank() if distributed else 0
        if not 0 <= integer("rank", rank) < integer("world_size", world_size):
            raise ValueError(f"rank must be in [0, world_size), got {rank} of {world_size}")
        self.length, self.seed = _length(data), word("seed", seed)
        self.rank, self.world_size, self.drop_last = rank, world_size, drop_last
        self.epoch = 0
        # Entries of this epoch that all ranks together had taken when it began, and have now.
        self._start = self._taken = 0
        self._last_pass = (0, 0)  # Its epoch and start, which read-ahead may have left behind.

    def __len__(self) -> int:
        """What the next iteration yields on this rank."""
        left = max(0, self.length - self._start)
        return left // self.world_size if self.drop_last else -(-left // self.world_size)

    def set_epoch(self, epoch: int) -> None:
        """Start ``epoch``, unless it is the one that ``load_state_dict`` has just resumed."""
        if word("epoch", epoch) != self.epoch:
            self._start = 0
        self.epoch, self._taken = word("epoch", epoch), self._start
        self._last_pass = (self.epoch, self._start)

    def __iter__(self) -> Iterator[int]:
        order_key = fold_in(key(self.seed, "cpu"), self.epoch)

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
                    finish()  # Now, because zip() never asks for what follows the last index.
                yield index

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
            "version": _STATE_VERSION,
            "length": self.length,
            "seed": self.seed,
            "epoch": epoch,
            "taken": taken,
        }

    def load_state_dict(self, state: dict[str, int]) -> None:
        if state.get("version") != _STATE_VERSION or state.keys() != self.state_dict().keys():
            raise ValueError(f"state does not come from PortableSampler.state_dict: {state!r}")
        if state["length"] != self.length or integer("taken", state["taken"]) < 0:
            raise ValueError(f"state does not fit a dataset of {self.length} items: {state!r}")
        self.seed, self.epoch = word("seed", state["seed"]), word("epoch", state["epoch"])
        self._start = self._taken = state["taken"]
        self._last_pass = (self.epoch, self._start)
