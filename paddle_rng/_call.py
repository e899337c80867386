"""The keyword arguments that all samplers share, and the call into an operator."""

import warnings
from types import NoneType
from typing import Any, TypedDict

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ._arguments import (
    Card,
    Device,
    Region,
    Shape,
    card_sizes,
    dtype_named,
    flat_region,
    plain_number,
    sizes,
    word,
)
from ._generator import Generator
from ._torch_private.eager import run_while_tracing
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
    if type(tensor) is not Tensor and is_dtensor(tensor):
        raise TypeError(
            f"{name} is a DTensor, which only the in-place functions and paddle_rng.init take. "
            "Pass its to_local() with key=, region= and full_shape="
        )


@run_while_tracing
def _warn_of_seed_zero() -> None:
    warnings.warn(
        "seed=0 means no seed, as in Paddle, so this call will not repeat its numbers. Pass "
        "another seed or, for the portable stream, key=pr.key(0)",
        stacklevel=5,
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
            if options.get("stream") is not None and value == 0:
                _warn_of_seed_zero()
        elif name == "generator" and isinstance(value, Generator):
            continue
        elif name == "key" or name == "generator":
            device = device or getattr(value, "device", None)
        elif name == "out":
            refuse_dtensor(name, value)
            device = getattr(value, "device", None)
        elif name == "region":
            whole = sizes(options.get("full_shape")) if shape is None else shape
            value = flat_region(value, len(whole))
        elif name == "card":
            value = card_sizes(value)
        elif name == "full_shape":
            value = plain_number(sizes(value))
        elif name == "batch":
            value = plain_number(value)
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


def call(op: Any, arguments: tuple[Any, ...], options: Any, shape: Any = None) -> Tensor:
    """Plain arguments go straight to C++, whose ``attempt`` gives None if any needs converting."""
    is_eager = not is_dynamo_compiling()
    may_warn = "stream" in options and options.get("seed") == 0
    if is_eager and not may_warn and "region" not in options:
        plain = options
        if "generator" in options and isinstance(generator := options["generator"], Generator):
            if len(options) == 1:
                plain = generator.kwargs()
            elif "stream" not in options and "card" not in options:
                plain = {**options, "generator": None, **generator.kwargs()}
        if (result := op.attempt(arguments, plain)) is not None:
            return result  # type: ignore[no-any-return]
    options = _converted(options, shape)
    if is_eager and (result := op.attempt(arguments, options)) is not None:
        return result  # type: ignore[no-any-return]
    tensors = 1 if shape is None else 0  # What is not a factory begins with its input.
    arguments = (*arguments[:tensors], *plain_number(arguments[tensors:]))
    try:
        return op(*arguments, **options)  # type: ignore[no-any-return]
    except RuntimeError:
        check_argument_types(op, arguments, options)
        raise
