"""A list of the draws that a program makes, for finding where two runs part."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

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


class _Parents:
    """Finds a module's path by going up from it. A search down would take the whole model."""

    def __init__(self) -> None:
        self._names: dict[nn.Module, dict[nn.Module, str]] = {}  # By child, and then by parent.
        self._searched: set[nn.Module] = set()

    def note(self, parent: nn.Module, name: str, child: nn.Module | None) -> None:
        """Also a hook, for the modules that are added while draws are being recorded."""
        if child is not None:
            self._names.setdefault(child, {}).setdefault(parent, name)
            self._search(child)

    def _search(self, module: nn.Module) -> None:
        # A module that is being built has no children yet.
        if module not in self._searched and hasattr(module, "training"):
            self._searched.add(module)
            for name, child in module.named_children():
                self.note(module, name, child)

    def _path(self, root: nn.Module, module: nn.Module, seen: set[nn.Module]) -> str | None:
        if module is root:
            return type(root).__name__
        seen.add(module)
        for parent, name in self._names.get(module, {}).items():
            if parent not in seen and (above := self._path(root, parent, seen)):
                return f"{above}.{name}"
        return None

    def path(self, callers: list[nn.Module]) -> str:
        """The first caller's path within the outermost that holds it."""
        for root in reversed(callers):
            self._search(root)
            if path := self._path(root, callers[0], set()):
                return path
        return ""


def _callers() -> tuple[list[nn.Module], str]:
    """The modules that are running, from the innermost, and the program's own line."""
    modules, lines = [], []
    for frame in running_frames():
        if isinstance(owner := frame.f_locals.get("self"), nn.Module):
            modules.append(owner)
        if not (file := frame.f_code.co_filename).startswith(_LIBRARIES):
            lines.append(f"{file}:{frame.f_lineno}")
    return modules, lines[0] if lines else "no line of Python"


_records: dict[_Parents, Draws] = {}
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
    modules, line = _callers()
    for parents, record in list(_records.items()):
        where = source, device, parents.path(modules), line
        record.append(Draw(name, tuple(shape), dtype, stream, tuple(position), *where))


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
    parents = _Parents()
    _records[parents] = record = Draws()
    control.observe_draws(_observe, True)
    try:
        with nn.modules.module.register_module_module_registration_hook(parents.note):
            yield record
    finally:
        control.observe_draws(_observe, False)
        del _records[parents]
