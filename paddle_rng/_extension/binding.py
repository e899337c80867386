"""Gives each operator of torch.ops.paddle_rng a quicker call, which also takes more arguments."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch

from .._torch_private import torchscript
from .._torch_private.eager import run_while_tracing
from .._torch_private.names import DEFAULT_DEVICE
from .arguments import dropout_axes
from .library import control, ops

_OPS = tuple(getattr(ops, n) for n in (*control.sampler_names(), "seed", "key", "split", "fold_in"))


def declared_types(op: Any) -> dict[str, str]:
    """The operator's arguments, in order, with types such as "Optional[List[int]]"."""
    return dict(control.declared_types(f"paddle_rng::{op.__name__}"))


def _tensor_parameters(op: Any) -> tuple[tuple[int, str], ...]:
    types = declared_types(op)
    return tuple(
        (place, name)
        for place, (name, kind) in enumerate(types.items())
        if kind == "Tensor" or (f"{name}_tensor" in types and name != "seed")
    )


_TENSOR_PARAMETERS = {op.__name__: _tensor_parameters(op) for op in _OPS}
_FACTORY_OPS = tuple(op for op in _OPS if "Tensor" not in declared_types(op).values())


@run_while_tracing
def tensor_parameters(op: Any) -> tuple[tuple[int, str], ...]:
    """The place and name of each input, and of each parameter that may be a tensor."""
    return _TENSOR_PARAMETERS[op.__name__]


def _check_factory_call(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    is_on_default_device = DEFAULT_DEVICE.problem and kwargs.get("device") is None
    if is_on_default_device and torch.get_default_device().type != "cpu":
        DEFAULT_DEVICE.check()
    # torch.jit.trace would make constants of the sizes, and broadcasting could hide that.
    if torchscript.is_tracing() and op is not ops.key:
        sizes = [*args, *(kwargs.get(name) for name in ("shape", "n", "batch"))]
        sizes += [size for part in sizes if isinstance(part, tuple | list) for size in part]
        if any(isinstance(size, torch.Tensor) for size in sizes):
            raise RuntimeError(
                "torch.jit.trace cannot pass an input's sizes to a paddle_rng factory. Fill a "
                "tensor, as in pr.normal_(torch.empty_like(x)), or use torch.export"
            )


def _general_call(op: Any) -> Callable[..., Any]:
    """Serves the calls that csrc/python/direct_call.cpp declines."""
    types, is_factory = declared_types(op), op in _FACTORY_OPS
    numbers = [pair for pair in tensor_parameters(op) if types[pair[1]] != "Tensor"]
    torchs_call = partial(type(op).__call__, op)

    def call(*given: Any, **kwargs: Any) -> Any:
        if is_factory:
            _check_factory_call(op, given, kwargs)
        elif op is ops.dropout:  # The schema would take a bool for the axis 0 or 1.
            dropout_axes(given[2] if len(given) > 2 else kwargs.get("axis"))
        # A tensor for `mean` goes to `mean_tensor`, since the schema would make a number of it.
        args = list(given)
        for place, name in numbers:
            holder, slot = cast(Any, (args, place) if place < len(args) else (kwargs, name))
            if (place < len(args) or name in kwargs) and isinstance(holder[slot], torch.Tensor):
                kwargs[f"{name}_tensor"], holder[slot] = holder[slot], 0
        result = op.attempt(tuple(args), kwargs) if numbers else None
        return torchs_call(*args, **kwargs) if result is None else result

    return call


def _follow_default_device() -> None:
    """Adds the factories to the functions to which torch.set_default_device passes ``device``."""
    cached_by_torch = DEFAULT_DEVICE.constructors
    cached_by_torch().update(_FACTORY_OPS)

    def constructors() -> Any:
        # The compiler traces the function inside torch's cache, and so misses that update.
        is_compiling = torch.compiler.is_dynamo_compiling()
        return {*cached_by_torch(), *_FACTORY_OPS} if is_compiling else cached_by_torch()

    DEFAULT_DEVICE.replace("constructors", constructors)


def register(public: dict[str, Any]) -> None:
    """``public`` is the package's namespace."""
    for op in _OPS:
        name = op.__name__
        general = _general_call(op)
        op.attempt, call = control.direct_calls(f"paddle_rng::{name}", general)
        members = {"__call__": call, "__signature__": inspect.signature(general)}
        # Python looks for __call__ on an object's class, so each operator gets a class of its own.
        op.__class__ = type(type(op).__name__, (type(op),), members)
        if function := public.get("seed_tensor" if name == "seed" else name):
            torchscript.compile_as(function, f"paddle_rng::{name}")
    if not DEFAULT_DEVICE.problem:
        _follow_default_device()
