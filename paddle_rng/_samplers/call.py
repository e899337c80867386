"""Converts a Python sampler's arguments, and calls its operator."""

from types import NoneType
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._compiler.guards import fact_of_source
from .._extension.arguments import dtype_named, flat_region, plain_number, sizes, word
from .._extension.binding import tensor_parameters
from .._extension.cards import card_sizes
from .._extension.library import ops
from .._extension.type_errors import check_argument_types
from .._sources.generator import Generator


def is_dtensor(tensor: object) -> bool:
    """Without importing torch.distributed.tensor, which takes a second."""
    return (
        type(tensor) is not Tensor and isinstance(tensor, Tensor) and hasattr(tensor, "placements")
    )


def refuse_dtensor(name: str, tensor: object) -> None:
    if type(tensor) is not Tensor and is_dtensor(tensor):
        raise TypeError(
            f"{name} is a DTensor, which this sampler does not take there. Pass its "
            "full_tensor(), or its to_local() with key=, region= and full_shape="
        )


def is_pure(options: Any) -> bool:
    """Whether the source is a key or a seed, which no draw changes."""
    seed = options.get("seed")
    tensors = options.get("key"), options.get("seed_tensor"), seed
    if any(isinstance(each, Tensor) for each in tensors):
        return True
    return seed is not None if options.get("stream") == "portable" else bool(seed)


def is_portable(options: Any) -> bool:
    generator = options.get("generator")
    if isinstance(generator, Generator):
        return generator.stream == "portable"
    if generator is not None or options.get("key") is not None:
        return True
    stream = options.get("stream") if is_pure(options) else fact_of_source("stream")
    return bool(stream == "portable")


def _with_key_of_zero(plain: dict[str, Any], tensors: list[Tensor]) -> dict[str, Any]:
    """To an operator a seed of 0 is no seed, as in Paddle. The portable stream's is ``key(0)``."""
    if "key" in plain or "generator" in plain or "state" in plain:
        raise ValueError("a call takes one source of randomness, but this has seed=0 and another")
    # A CUDA graph can capture only a key that lies on the device of the draw.
    device = plain.get("device", tensors[0].device if tensors else None)
    return {**plain, "key": ops.key(0, device=device)}


def _converted(options: Any, shape: Any, tensors: list[Tensor]) -> dict[str, Any]:
    """The keywords in the schema's types. Only a factory has a ``shape``."""
    plain: dict[str, Any] = {}
    device = next((each.device for each in tensors if each.dim() > 1 or each.numel() != 1), None)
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
            whole = sizes(options.get("full_shape")) if shape is None else shape
            value = flat_region(value, len(whole))
        elif name == "card":
            value = card_sizes(
                value, options.get("stream") or ("paddle" if is_pure(options) else None)
            )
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
    # Without this, torch.set_default_device would override the device of the inputs or the source.
    if shape is not None and device is not None:
        plain.setdefault("device", device)
    if plain.get("stream") == "portable" and options.get("stream") and plain.get("seed") == 0:
        return _with_key_of_zero(plain, tensors if shape is None else [])
    return plain


def _tensors_to_keep(op: Any, arguments: tuple[Any, ...], options: Any) -> list[int]:
    """The places of the arguments that stay tensors. Any other stands for a number."""
    kept = []
    for place, name in tensor_parameters(op):
        if place < len(arguments) and isinstance(tensor := arguments[place], Tensor):
            refuse_dtensor(name, tensor)
            # Paddle's streams need a number, which the operator cannot read from a traced tensor.
            is_number = is_dynamo_compiling() and tensor.dim() == 0 and not tensor.requires_grad
            if not is_number or name == "x" or is_portable(options):
                kept.append(place)
    return kept


def call(op: Any, arguments: tuple[Any, ...], options: Any, shape: Any = None) -> Tensor:
    """Plain arguments go straight to C++, whose ``attempt`` gives None if any needs converting."""
    may_be_seed_zero = "stream" in options and options.get("seed") == 0
    if not (is_dynamo_compiling() or may_be_seed_zero or "region" in options):
        plain = options
        if "generator" in options and isinstance(generator := options["generator"], Generator):
            if len(options) == 1:
                plain = generator.kwargs()
            elif "stream" not in options and "card" not in options:
                plain = {**options, "generator": None, **generator.kwargs()}
        if (result := op.attempt(arguments, plain)) is not None:
            return result  # type: ignore[no-any-return]
    kept = _tensors_to_keep(op, arguments, options)
    options = _converted(options, shape, [arguments[i] for i in kept])
    arguments = tuple(each if i in kept else plain_number(each) for i, each in enumerate(arguments))
    try:
        return op(*arguments, **options)  # type: ignore[no-any-return]
    except RuntimeError:
        if not is_dynamo_compiling():  # Dynamo would report that it cannot trace the check.
            check_argument_types(op, arguments, options)
        raise
