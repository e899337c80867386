"""Checks of the arguments that the samplers share."""

from collections.abc import Sized

from .._extension.arguments import integer
from .._sources.ranks import rank_and_world_size
from ._readers import Reader


def length_of(data: Sized | int) -> int:
    length = len(data) if isinstance(data, Sized) else integer("data", data)
    if length < 0:
        raise ValueError(f"data must be a dataset or its length, got {length}")
    return length


def at_least(least: int, name: str, value: int) -> int:
    if (value := integer(name, value)) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return value


def flag(name: str, value: bool) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return value


class OfOneRank:
    """Has a ``rank`` and a ``world_size``, each of which defaults to torch.distributed's."""

    _awaits_ranks = False  # Both were left to default, and no process group existed yet.

    def _set_ranks(self, rank: int | None, world_size: int | None) -> None:
        own, count = rank_and_world_size()
        self._awaits_ranks = rank is None and world_size is None and count == 1
        self.rank = own if rank is None else integer("rank", rank)
        self.world_size = count if world_size is None else integer("world_size", world_size)
        if not 0 <= self.rank < self.world_size:
            raise ValueError(
                f"rank must be in [0, world_size), got {self.rank} of {self.world_size}"
            )

    def _ranks(self) -> tuple[int, int]:
        if self._awaits_ranks:
            self._set_ranks(None, None)
        return self.rank, self.world_size

    def _share(self, reader: Reader) -> tuple[int, int]:
        """The rank and the number of ranks to shard by. A library that shards gets every index."""
        return (0, 1) if reader.shards else self._ranks()
