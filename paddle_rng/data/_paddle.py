"""Paddle's shuffle, which is NumPy's."""

import sys
from collections.abc import Iterator, Sized
from typing import Any

from torch.utils.data import Sampler

from .._arguments import integer
from ._passes import STATE_VERSION, Pass, check_state, length_of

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


class PaddleRandomSampler(Sampler[int]):
    """The order of ``paddle.io.DataLoader(data, shuffle=True)``, epoch after epoch.

    Paddle shuffles with NumPy, which ``paddle.seed`` does not touch: ``seed`` is the one given to
    ``numpy.random.seed``. With None this draws from NumPy's global generator, as Paddle does, so it
    stays in step with other code that does. ``num_workers`` is the Paddle loader's, because one
    with workers takes a number from NumPy before each epoch. It needs NumPy.
    """

    _shuffled_from: _NumpyState | None = None  # What gave the order of the latest pass.
    _start = _taken = 0  # Indices of that order that were gone when the pass began, and are now.
    _is_resuming = False

    def __init__(self, data: Sized | int, seed: int | None = None, num_workers: int = 0) -> None:
        import numpy

        self.length = length_of(data)
        self.num_workers = num_workers
        self._random = None if seed is None else numpy.random.RandomState(seed)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[int]:
        return Pass(self._steps())

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """Where this epoch stands, and NumPy's state. ``consumed`` is as for PortableSampler."""
        taken = self._taken if consumed is None else self._start + integer("consumed", consumed)
        is_within_epoch = consumed is not None or taken < self.length
        return {
            "version": STATE_VERSION,
            "length": self.length,
            "random": _state_of(self._source()),
            "shuffled_from": self._shuffled_from if is_within_epoch else None,
            "taken": taken if is_within_epoch else 0,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Without a ``seed``, this sets NumPy's global generator."""
        check_state(state, self.state_dict(), "PaddleRandomSampler")
        random, shuffled_from = _random_at(state["random"]), state["shuffled_from"]
        self._shuffled_from = shuffled_from and _state_of(_random_at(shuffled_from))
        self._source().set_state(random.get_state())
        self._start = self._taken = state["taken"]
        self._is_resuming = bool(shuffled_from)

    def _source(self) -> Any:
        import numpy

        return self._random or numpy.random

    def _steps(self) -> Iterator[tuple[int, bool]]:
        if self._is_resuming and self._shuffled_from:
            random = _random_at(self._shuffled_from)
        else:
            random = self._source()
            if self.num_workers > 0:
                random.randint(0, sys.maxsize)
            self._shuffled_from, self._start = _state_of(random), 0
        self._is_resuming = False
        order = random.permutation(self.length)[self._start :].tolist()
        for taken, index in enumerate(order, self._start + 1):
            self._taken = taken
            yield index, taken == self.length
