"""A list of the draws that a program makes, for finding where two runs part."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

from .._extension.library import control
from .._torch_private.eager import not_compiled
from .._torch_private.frames import running_frames
from .draws import Draw, Draws

_LIBRARIES = tuple(
    os.path.dirname(file) + os.sep for file in (os.path.dirname(__file__), torch.__file__)
)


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


def _samples_in(
    samples: list[tuple[int, int, int, int, int]],
    shape: Sequence[int] = (),
    inner: int = 1,
    rows_axis: int | None = None,
    tokens_axis: int | None = None,
    has_keys_last: bool = False,
    x: Tensor | None = None,
) -> dict[str, Any]:
    """A Draw's fields for per_sample. csrc/torch/sources/sample_axes.h explains the axes."""
    fields: dict[str, Any] = {"samples": tuple((s[0], s[1], s[4]) for s in samples)}
    if not shape:
        return fields
    sizes = shape[0] // max(1, inner), inner, *shape[1:]
    fields["sample_shape"] = tuple(n for axis, n in enumerate(sizes) if axis != rows_axis)
    if x is None or x.numel() == 0 or not samples:
        return fields
    rows, tokens = ([each[field] for each in samples] for field in (2, 3))
    index = [[0] * len(samples)] * len(sizes)
    keys_axis = -1 if has_keys_last else None
    for axis, entries in (rows_axis, rows), (tokens_axis, tokens), (keys_axis, tokens):
        if axis is not None:
            index[axis] = entries
    x = x.detach().reshape(sizes)
    first_inputs, size = x[tuple(index)].tolist(), x.abs().mean(dtype=torch.float32).item()
    known = (v if token >= 0 else math.nan for v, token in zip(first_inputs, tokens, strict=True))
    return fields | {"first_inputs": tuple(known), "input_size": size}


@not_compiled
def _observe(name: str, shape: Sequence[int], dtype: Any, device: Any, *origin: Any) -> None:
    source, stream, position, samples = origin
    of_samples = _samples_in(*samples) if samples else {}
    kind = name, tuple(shape), dtype
    draw = Draw(*kind, stream, position, source, device, *_caller(), **of_samples)
    for record in list(_records.values()):
        record.append(draw)


@contextmanager
def record_draws() -> Iterator[Draws]:
    """A block that lists the draws made in it, in any thread, and changes none of them.

    It sees this library's operators, and torch's while they are taken over. A checkpoint's
    recomputation is left out. ``first_difference`` compares two records, and inside ``per_sample``
    they may be of runs with different batches. Recording is slow, and may wait for the GPU.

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
