"""The keyword arguments that samplers share: their types, and what ``help`` says of them."""

import inspect
import textwrap
from collections.abc import Callable
from typing import TypedDict, TypeVar, get_args

import torch
from torch import Tensor

from .._extension.arguments import Device, Region, Shape
from .._extension.cards import Card
from .._sources.generator import Generator


class SourceOptions(TypedDict, total=False):
    """Where the randomness comes from. With none of these, from the global source."""

    generator: Generator | torch.Generator | None
    key: Tensor | None


class SeedOptions(SourceOptions, total=False):
    """``seed`` takes the per-op seed path of ``stream`` on ``card``."""

    seed: int
    stream: str | None
    card: Card | None


class FactoryOptions(SeedOptions, total=False):
    dtype: torch.dtype | str | None
    device: Device | None
    region: Region | None
    out: Tensor | None


class PartOptions(TypedDict, total=False):
    """The tensor is the part ``region`` of one of ``full_shape``."""

    region: Region | None
    full_shape: Shape | None


class InputOptions(SourceOptions, PartOptions, total=False):
    out: Tensor | None


class InPlaceOptions(SeedOptions, PartOptions, total=False):
    pass


class DropoutOptions(InputOptions, total=False):
    seed: int | Tensor
    stream: str | None
    card: Card | None


class LikeOptions(FactoryOptions, total=False):
    full_shape: Shape | None


class MaskOptions(SourceOptions, total=False):
    seed: int | Tensor
    stream: str | None
    card: Card | None
    device: Device | None
    region: Region | None
    out: Tensor | None


_MEANINGS = {
    "generator": "A ``pr.Generator`` or a ``torch.Generator`` to draw from. It advances.",
    "key": "A key from ``pr.key``, which gives the same values each time, on any device. A batch "
    "of keys, of shape (*B, 2), gives each entry of the leading axes B its own.",
    "seed": "A seed for this call alone, as Paddle's operators take. Except in the portable "
    "stream, 0 means none.",
    "stream": 'Which numbers ``seed`` gives: "paddle" (the default), "paddle_cpu", "paddle_gpu", '
    '"paddle_hip" or "portable".',
    "card": "The card whose numbers ``paddle_gpu`` or ``paddle_hip`` gives for ``seed``: a name "
    'such as "A100" or "MI300X", or (multiprocessors, threads of each). The default is the card at '
    "hand, if it is of that stream's maker.",
    "dtype": "The result's dtype, or its name. The default is that of ``out`` or of the inputs, if "
    "there are any.",
    "device": "The result's device. The default is that of ``out``, of the inputs or of the key or "
    "generator, and else torch's default.",
    "region": "Slices with positive steps. Only that part of the whole draw is computed and "
    "returned. It needs the portable stream.",
    "full_shape": "With ``region``, the shape of the whole tensor of which the input is that part.",
    "out": "A tensor to write the result to. An empty one is resized.",
}
_ERRORS = (
    "With no keyword that names a source, it draws from the global one: see ``help(paddle_rng)``. "
    "An argument of the wrong type or dtype is a TypeError. A value out of range, or two sources, "
    "is a ValueError. On CUDA, a bad element of a tensor gives NaN or -1 in its place instead."
)
_Sampler = TypeVar("_Sampler", bound=Callable[..., Tensor])


def with_keywords_described(sampler: _Sampler) -> _Sampler:
    """Adds to the docstring the keywords that ``**options`` is annotated to take."""
    (options,) = get_args(sampler.__annotations__["options"])
    keywords = [
        textwrap.fill(f"{name}: {meaning}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name, meaning in _MEANINGS.items()
        if name in options.__annotations__
    ]
    own = inspect.cleandoc(sampler.__doc__ or "")  # python -OO drops docstrings.
    sampler.__doc__ = "\n".join(
        [own, "", "Keyword Args:", *keywords, "", textwrap.fill(_ERRORS, 96)]
    )
    return sampler
