"""A list of the draws that a program makes, for finding where two runs part."""

import itertools
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from .._extension.library import control
from .._torch_private.eager import not_compiled

_LIBRARIES = (Path(__file__).parents[1], Path(torch.__file__).parent)


@dataclass(frozen=True)
class Draw:
    """One draw. Two are equal if they are of the same kind and have the same random bits."""

    operator: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    stream: str
    position: tuple[int, int]  # Where its source stood: a seed and an offset, or a key's words.
    source: str = field(compare=False)  # torch, pr.seed, generator, per_sample, key or seed.
    device: torch.device = field(compare=False)
    module: str = field(compare=False)  # As in "GPT2Model.h.0.mlp.dropout", or empty.
    line: str = field(compare=False)  # The innermost outside torch and this library.

    def __str__(self) -> str:
        where = f"in {self.module}, {self.line}" if self.module else f"at {self.line}"
        return (
            f"{self.operator} of {list(self.shape)} in {self.dtype}, from {self.source} "
            f"({self.stream}) at {self.position}, {where}"
        )


class Draws(list[Draw]):
    """What ``record_draws`` gives: a list of ``Draw``."""

    def first_difference(self, other: list[Draw]) -> str | None:
        """Describe the first draw at which the two records part, or give None if they agree."""
        for number, (ours, theirs) in enumerate(itertools.zip_longest(self, other)):
            if ours != theirs:
                return (
                    f"The runs part at draw {number}.\n"
                    f"  first:  {ours or 'no more draws'}\n"
                    f"  second: {theirs or 'no more draws'}"
                )
        return None


def _path(callers: list[torch.nn.Module]) -> str:
    """The first caller's path within the outermost. A module that is being built has none yet."""
    for root in reversed(callers):
        if hasattr(root, "training"):
            for path, module in root.named_modules(prefix=type(root).__name__):
                if module is callers[0]:
                    return str(path)
    return type(callers[0]).__name__ if callers else ""


def _caller() -> tuple[str, str]:
    modules, lines = [], []
    for frame, number in traceback.walk_stack(None):
        if isinstance(owner := frame.f_locals.get("self"), torch.nn.Module):
            modules.append(owner)
        file = Path(frame.f_code.co_filename)
        if not any(map(file.is_relative_to, _LIBRARIES)):
            lines.append(f"{file}:{number}")
    return _path(modules), lines[0] if lines else "no line of Python"


_records: dict[int, Draws] = {}  # By id.
_Kind = tuple[str, Sequence[int], torch.dtype]
_stands_for: ContextVar[_Kind | None] = ContextVar("stands_for", default=None)


@contextmanager
def recorded_as(operator: str, shape: Sequence[int], dtype: torch.dtype) -> Iterator[None]:
    """Records a key that is taken inside as the draw that some other kernel makes from it."""
    before = _stands_for.set((operator, shape, dtype))
    try:
        yield
    finally:
        _stands_for.reset(before)


@not_compiled
def _observe(name: str, shape: Sequence[int], dtype: Any, device: Any, *origin: Any) -> None:
    name, shape, dtype = _stands_for.get() or (name, shape, dtype)
    source, stream, *position = origin
    draw = Draw(name, tuple(shape), dtype, stream, tuple(position), source, device, *_caller())
    for record in list(_records.values()):
        record.append(draw)


@contextmanager
def record_draws() -> Iterator[Draws]:
    """A block that lists the draws made in it, in any thread, and changes none of them.

    It sees this library's operators, and torch's while they are taken over. A checkpoint's
    recomputation is left out. Recording is slow, and may wait for the GPU at each draw.

    >>> with pr.record_draws() as first:
    ...     _ = pr.gaussian(3, seed=1)
    >>> with pr.record_draws() as second:
    ...     _ = pr.gaussian(4, seed=1)
    >>> first[0].operator, first[0].shape
    ('gaussian', (3,))
    >>> first.first_difference(second).splitlines()[0]
    'The runs part at draw 0.'
    """
    record = Draws()
    _records[id(record)] = record
    control.observe_draws(_observe, True)
    try:
        yield record
    finally:
        control.observe_draws(_observe, False)
        del _records[id(record)]
