"""How Python reaches the operators."""

from typing import Any

import torch
from torch.utils import _device

from .._arguments import dropout_axes
from .._library import control, ops
from . import torchscript

_FACTORIES = (
    "seed",
    "randint",
    "randint_raw",
    "randperm",
    "randperm_raw",
    "gaussian",
    "uniform",
    "truncated_normal",
    "exponential",
    "key",
    "next_key",
)
_WITH_INPUT = (
    "poisson",
    "bernoulli",
    "dropout",
    "split",
    "fold_in",
    "uniform_",
    "normal_",
    "truncated_normal_",
    "exponential_",
    "bernoulli_",
)
_FACTORY_OPS = tuple(getattr(ops, name) for name in _FACTORIES)
_torch_constructors = _device._device_constructors


def _constructors() -> Any:
    """The functions to which torch.set_default_device passes ``device``."""
    # The compiler goes round torch's cache, and so misses what register() has added to it.
    if torch.compiler.is_dynamo_compiling():
        return {*_torch_constructors(), *_FACTORY_OPS}
    return _torch_constructors()


def _refusing_bool_axis(dropout: Any) -> Any:
    """The schema would take it for the axis 0 or 1."""

    def checked(*args: Any, **kwargs: Any) -> Any:
        dropout_axes(args[2] if len(args) > 2 else kwargs.get("axis"))
        return dropout(*args, **kwargs)

    return checked


def register(public: dict[str, Any]) -> None:
    for name in _FACTORIES + _WITH_INPUT:
        packet, qualified = getattr(ops, name), f"paddle_rng::{name}"
        generic = packet._op
        if name in _FACTORIES and name != "key":
            generic = torchscript.refusing_traced_sizes(generic)
        if name == "dropout":
            generic = _refusing_bool_axis(generic)
        # See csrc/python/direct_call.h.
        packet.attempt, packet._op = control.direct_calls(qualified, generic)
        packet._op.__module__ = "torch._ops.paddle_rng"
        torchscript.compile_as(packet._op, qualified)
        if function := public.get("seed_tensor" if name == "seed" else name):
            torchscript.compile_as(function, qualified)

    _torch_constructors().update(_FACTORY_OPS)
    _device._device_constructors = _constructors  # type: ignore[assignment]


def declared_types(op: Any) -> dict[str, str]:
    """The operator's arguments, in order, with types such as "Optional[List[int]]"."""
    arguments = op.default._schema.arguments
    return {a.name: str(a.real_type).replace("SymInt", "int") for a in arguments}
