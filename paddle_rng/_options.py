"""The keyword arguments that samplers share."""

from typing import TypedDict

import torch
from torch import Tensor

from ._arguments import Card, Device, Region, Shape
from ._generator import Generator


class SourceOptions(TypedDict, total=False):
    """Where the randomness comes from. With none of these, from the global source."""

    generator: Generator | torch.Generator | None
    key: Tensor | None


class SeedOptions(SourceOptions, total=False):
    """A non-zero ``seed`` takes Paddle's per-op seed path for ``stream`` on ``card``."""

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
