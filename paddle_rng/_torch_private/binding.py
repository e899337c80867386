"""How Python and TorchScript reach the operators."""

from functools import partial
from typing import Any

import torch
from torch.jit._builtins import _register_builtin
from torch.utils import _device

from .._library import control, ops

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


def _refusing_traced_sizes(generic: Any, *args: Any, **kwargs: Any) -> Any:
    """torch.jit.trace would make constants of them, and broadcasting could hide that."""
    if torch.jit.is_tracing():  # type: ignore[attr-defined]
        sizes = [*args, *(kwargs.get(name) for name in ("shape", "n", "batch"))]
        sizes += [size for part in sizes if isinstance(part, tuple | list) for size in part]
        if any(isinstance(size, torch.Tensor) for size in sizes):
            raise RuntimeError(
                "torch.jit.trace cannot pass an input's sizes to a paddle_rng factory. Fill a "
                "tensor, as in pr.normal_(torch.empty_like(x)), or use torch.export"
            )
    return generic(*args, **kwargs)


def register(public: dict[str, Any]) -> None:
    for name in _FACTORIES + _WITH_INPUT:
        packet, qualified = getattr(ops, name), f"paddle_rng::{name}"
        generic = packet._op
        if name in _FACTORIES and name != "key":
            generic = partial(_refusing_traced_sizes, generic)
        # See csrc/python/direct_call.h.
        packet.attempt, packet._op = control.direct_calls(qualified, generic)
        packet._op.__module__ = "torch._ops.paddle_rng"
        # TorchScript compiles a call of either as the operator.
        _register_builtin(packet._op, qualified)
        if function := public.get("seed_tensor" if name == "seed" else name):
            _register_builtin(function, qualified)

    _torch_constructors().update(_FACTORY_OPS)
    _device._device_constructors = _constructors  # type: ignore[assignment]


def declared_types(op: Any) -> dict[str, str]:
    """The operator's arguments, in order, with types such as "Optional[List[int]]"."""
    arguments = op.default._schema.arguments
    return {a.name: str(a.real_type).replace("SymInt", "int") for a in arguments}
