"""The keyword arguments that all samplers share, and the call into an operator."""

from types import NoneType
from typing import Any, TypedDict

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ._arguments import (
    Card,
    Device,
    Region,
    Shape,
    card_sizes,
    dtype_named,
    flat_region,
    sizes,
    word,
)
from ._generator import Generator
from ._type_errors import check_argument_types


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


def is_dtensor(tensor: object) -> bool:
    """Without importing torch.distributed.tensor, which takes a second."""
    return (
        type(tensor) is not Tensor and isinstance(tensor, Tensor) and hasattr(tensor, "placements")
    )


def refuse_dtensor(name: str, tensor: object) -> None:
    if is_dtensor(tensor):
        raise TypeError(
            f"{name} is a DTensor, which only the in-place functions and paddle_rng.init take. "
            "Pass its to_local() with key=, region= and full_shape="
        )


def _converted(options: Any, shape: Any) -> dict[str, Any]:
    """``shape`` is a factory's, or None."""
    plain: dict[str, Any] = {}
    device = None
    for name, value in options.items():
        if isinstance(value, NoneType):  # Under torch.compile, `is` would fix a slice's bounds.
            continue
        if name == "dtype":
            value = value if isinstance(value, torch.dtype) else dtype_named(value)
        elif name == "seed":
            value = word(name, value)
        elif name == "generator" and isinstance(value, Generator):
            continue
        elif name == "key" or name == "generator":
            device = device or getattr(value, "device", None)
        elif name == "out":
            refuse_dtensor(name, value)
            device = getattr(value, "device", None)
        elif name == "region":
            whole = sizes(options.get("full_shape") or ()) if shape is None else shape
            value = flat_region(value, len(whole))
        elif name == "card":
            value = card_sizes(value)
        elif name == "full_shape":
            value = sizes(value)
        plain[name] = value

    generator = options.get("generator")
    if isinstance(generator, Generator):
        own = generator.kwargs()
        for name in "stream", "card":
            if name in plain and plain[name] != own[name]:
                raise ValueError(f"{name} is {plain[name]!r}, but the generator's is {own[name]!r}")
        plain.update(own)
        device = device or own["state"].device
    # The operator would choose the same, were it not for torch.set_default_device.
    if shape is not None and device is not None:
        plain.setdefault("device", device)
    return plain


def _attempt(op: Any, arguments: tuple[Any, ...], options: Any) -> Tensor | None:
    """Plain arguments go straight to C++, which gives None for any that need converting."""
    generator = options.get("generator")
    if isinstance(generator, Generator):
        if "stream" in options or "card" in options:
            return None
        options = {**options, "generator": None, **generator.kwargs()}
    return None if "region" in options else op.attempt(arguments, options)


def call(op: Any, arguments: tuple[Any, ...], options: Any, shape: Any = None) -> Tensor:
    if not is_compiling() and (result := _attempt(op, arguments, options)) is not None:
        return result
    options = _converted(options, shape)
    try:
        return op(*arguments, **options)  # type: ignore[no-any-return]
    except RuntimeError:
        check_argument_types(op, arguments, options)
        raise
