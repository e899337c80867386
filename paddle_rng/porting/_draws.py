"""Calls a Paddle layer and its port, and compares their draws and then their outputs."""

import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import nn

from .._extension.cards import Card
from .._samplers.every_stream import dropout_mask
from .._sources.paddle_state import from_paddle_state
from .._sources.records import record_draws
from .._sources.states import fork_rng, set_rng_state, torch_states
from .._torch_private.frames import running_frames
from ._weights import as_torch, is_close

_TOLERANCE = 1e-4


class _Step(NamedTuple):
    """A draw that has moved the generator."""

    operator: str
    shape: tuple[int, ...]
    layer: str
    end: Any  # Where the generator then stood.

    def __str__(self) -> str:
        return f"{self.operator} of {list(self.shape)} in {self.layer}"


def _call(model: Any, given: Any) -> Any:
    if isinstance(given, Mapping):
        return model(**given)
    return model(*given) if isinstance(given, tuple) else model(given)


def _tensors_in(value: Any) -> list[Any]:
    if isinstance(value, Mapping | list | tuple):
        parts = value.values() if isinstance(value, Mapping) else value
        return [tensor for part in parts for tensor in _tensors_in(part)]
    return [value] if hasattr(value, "detach") else []


@contextmanager
def _paddle_steps(layer: Any) -> Iterator[list[_Step]]:
    """Paddle's Python reaches each kernel through one module, where this watches them all."""
    paddle, steps = sys.modules["paddle"], []
    named = layer.named_sublayers(type(layer).__name__, include_self=True)
    paths = {id(each): path for path, each in named}
    start = last = paddle.get_rng_state()

    def watched(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            nonlocal last
            result, state = kernel(*args, **kwargs), paddle.get_rng_state()
            if any(a.__getstate__() != b.__getstate__() for a, b in zip(state, last, strict=True)):
                owners = (id(frame.f_locals.get("self")) for frame in running_frames())
                path = next(paths[owner] for owner in owners if owner in paths)
                steps.append(_Step(name, tuple(_tensors_in(result)[0].shape), path, state))
                last = state
            return result

        return run

    kernels = {n: watched(n, f) for n, f in vars(paddle._C_ops).items() if callable(f)}
    try:
        with patch.dict(vars(paddle._C_ops), kernels):
            yield steps
    finally:
        paddle.set_rng_state(start)


def _position() -> tuple[int, int]:
    """Of the global source. An empty draw shows it, and does not move it."""
    with record_draws() as draws:
        dropout_mask(0, device="cuda" if torch.cuda.is_initialized() else "cpu")
    return draws[0].position


def _merge_alike(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether one shape is the other with some neighbouring axes merged."""
    a, b = ({1, *itertools.accumulate(shape, operator.mul)} for shape in (first, second))
    return a <= b or b <= a


def _cause(theirs: _Step | None, ours: _Step | None) -> str | None:
    """None if the two are the same draw."""
    if theirs is None:
        return "the port draws where Paddle does not. Compare the rates, and train() and eval()"
    if ours is None:
        return "the port lacks a draw. Compare the rates, and train() and eval()"
    has_one_size = torch.Size(theirs.shape).numel() == torch.Size(ours.shape).numel()
    if theirs.end != ours.end:
        return (
            "they take different amounts from the sequence. One side lacks a draw, makes them in "
            "another order, or has another distribution or shape of mask"
        )
    if has_one_size and not _merge_alike(theirs.shape, ours.shape):
        return "the axes are in another order, as when only one side is batch first"
    return None


def _difference_in_outputs(theirs: Any, ours: Any) -> str | None:
    pairs = zip(_tensors_in(theirs), _tensors_in(ours), strict=False)
    for number, (first, second) in enumerate(pairs):
        expected, actual = as_torch(first), second.detach().cpu().double()
        if expected.shape != actual.shape:
            return f"Output {number} has the shapes {list(first.shape)} and {list(second.shape)}."
        if not is_close(expected, actual, _TOLERANCE):
            gaps = (expected - actual)[expected != actual].abs()
            return (
                f"Weights and draws agree, but output {number} differs by {gaps.max():.2g}.\n"
                "Likely cause: a draw is used in another way, as with another rate, dropout mode "
                "or DropPath rule. Or the inputs or the arithmetic differ, or two weights have "
                "changed places."
            )
    return None


def difference_in_running(
    layer: Any, port: nn.Module, layer_input: Any, port_input: Any, card: Card | None
) -> str | None:
    paddle = sys.modules["paddle"]
    on_a_card = "paddle_hip" if paddle.is_compiled_with_rocm() else "paddle_gpu"
    stream = "paddle_cpu" if paddle.get_device() == "cpu" else on_a_card

    def position_of(state: Any) -> tuple[int, int]:
        set_rng_state(from_paddle_state(state, stream, card))
        return _position()

    with _paddle_steps(layer) as steps:
        expected = _call(layer, layer_input)
    with fork_rng(), torch.random.fork_rng():
        theirs = [step._replace(end=position_of(step.end)) for step in steps]
        position_of(paddle.get_rng_state())
        before = torch_states()
        with record_draws() as draws:
            actual = _call(port, port_input)
        has_left_some = not all(map(torch.equal, before, torch_states()))
        own = [draw for draw in draws if draw.source == "pr.seed"]
        ends = [*(draw.position for draw in own), _position()][1:]
    ours = [
        _Step(draw.operator, draw.shape, draw.module, end)
        for draw, end in zip(own, ends, strict=True)
        if end != draw.position
    ]
    for number, pair in enumerate(itertools.zip_longest(theirs, ours)):
        if cause := _cause(*pair):
            if has_left_some or len(own) < len(draws):
                cause = (
                    "the port draws from another source than pr.seed's. Call pr.take_over_torch(), "
                    "and pass no generator, key or seed"
                )
            first, second = (step or "no more draws" for step in pair)
            return (
                f"The two part at draw {number}.\n  Paddle: {first}\n  port:   {second}\n"
                f"Likely cause: {cause}."
            )
    return _difference_in_outputs(expected, actual)
