"""A list of the draws that a program makes, for finding where two runs part."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch

from .._extension.library import control
from .._torch_private.eager import not_compiled
from .._torch_private.frames import running_frames

_LIBRARIES = tuple(
    os.path.dirname(file) + os.sep for file in (os.path.dirname(__file__), torch.__file__)
)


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


# For each model that has drawn during a record, by id: the paths of its modules, by id. A search of
# the model at each draw would take quadratic time.
_known_paths: dict[int, dict[int, str]] = {}


def _path_within(root: torch.nn.Module, module: torch.nn.Module) -> str | None:
    with suppress(AttributeError, KeyError):  # It is new, or the model has changed.
        if root.get_submodule(path := _known_paths[id(root)][id(module)]) is module:
            return path
    _known_paths[id(root)] = {id(each): path for path, each in root.named_modules()}
    return _known_paths[id(root)].get(id(module))


def _path(callers: list[torch.nn.Module]) -> str:
    """The first caller's path within the outermost that holds it."""
    for root in reversed(callers):
        if root is callers[0]:
            return type(root).__name__
        if hasattr(root, "training") and (path := _path_within(root, callers[0])):
            return f"{type(root).__name__}.{path}"
    return ""


def _caller() -> tuple[str, str]:
    modules: list[torch.nn.Module] = []
    lines, is_being_built = [], False
    for frame in running_frames():
        owner = None if is_being_built else frame.f_locals.get("self")
        if isinstance(owner, torch.nn.Module):
            modules.append(owner)
            is_being_built = frame.f_code.co_name == "__init__"  # No other module holds it yet.
        if not (file := frame.f_code.co_filename).startswith(_LIBRARIES):
            lines.append(f"{file}:{frame.f_lineno}")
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
        _known_paths.clear()
