"""What the samplers share: their checks, and a pass that a StatefulDataLoader can resume."""

from collections.abc import Callable, Iterator, Sized
from typing import Any

import torch

from .._extension.arguments import integer

STATE_VERSION = 1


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


def rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Each defaults to torch.distributed's."""
    distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    if world_size is None:
        world_size = torch.distributed.get_world_size() if distributed else 1
    if rank is None:
        rank = torch.distributed.get_rank() if distributed else 0
    rank, world_size = integer("rank", rank), integer("world_size", world_size)
    if not 0 <= rank < world_size:
        raise ValueError(f"rank must be in [0, world_size), got {rank} of {world_size}")
    return rank, world_size


def check_state(state: dict[str, Any], own: dict[str, Any], sampler: str) -> None:
    """``own`` is the state of the sampler that is to load ``state``."""
    if state.get("version") != STATE_VERSION or state.keys() != own.keys():
        raise ValueError(f"state does not come from {sampler}.state_dict: {state!r:.200}")
    if state["length"] != own["length"] or integer("taken", state["taken"]) < 0:
        raise ValueError(f"state does not fit a dataset of {own['length']} items: {state!r:.200}")


class Pass(Iterator[int]):
    """One pass of a sampler, which knows whether it has ended.

    A sampler moves to its next epoch as it gives the last index, since zip() never asks for more.
    A loader that is saved then is still in the old epoch. So it saves this object too, and on
    resuming gets an empty rest of that epoch, unless ``is_next_epoch_asked_for``.
    """

    def __init__(
        self,
        steps: Iterator[tuple[int, bool]],
        is_next_epoch_asked_for: Callable[[], bool] = lambda: False,
    ) -> None:
        self._steps = steps  # Each index, and whether it is the last.
        self._is_next_epoch_asked_for = is_next_epoch_asked_for
        self._has_ended = False

    def __next__(self) -> int:
        index, self._has_ended = next(self._steps)
        return index

    def state_dict(self) -> dict[str, bool]:
        return {"has_ended": self._has_ended}

    def load_state_dict(self, state: dict[str, bool]) -> None:
        if state["has_ended"] and not self._is_next_epoch_asked_for():
            self._steps, self._has_ended = iter(()), True
