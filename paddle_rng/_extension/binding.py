"""How Python reaches the operators."""

from typing import Any, cast

import torch
from torch.utils import _device

from .._torch_private import torchscript
from .._torch_private.eager import run_while_tracing
from .arguments import dropout_axes
from .library import control, ops

_NAMES = (*control.sampler_names(), "seed", "key", "split", "fold_in")


def declared_types(op: Any) -> dict[str, str]:
    """The operator's arguments, in order, with types such as "Optional[List[int]]"."""
    arguments = op.default._schema.arguments
    return {a.name: str(a.real_type).replace("SymInt", "int") for a in arguments}


def _tensor_parameters(op: Any) -> tuple[tuple[int, str], ...]:
    types = declared_types(op)
    return tuple(
        (place, name)
        for place, (name, kind) in enumerate(types.items())
        if kind == "Tensor" or (f"{name}_tensor" in types and name != "seed")
    )


_OPS = tuple(getattr(ops, name) for name in _NAMES)
_TENSOR_PARAMETERS = {op.__name__: _tensor_parameters(op) for op in _OPS}
_FACTORY_OPS = tuple(op for op in _OPS if "Tensor" not in declared_types(op).values())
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


@run_while_tracing
def tensor_parameters(op: Any) -> tuple[tuple[int, str], ...]:
    """The place and name of each input, and of each parameter that may be a tensor."""
    return _TENSOR_PARAMETERS[op.__name__]


def _taking_tensors(op: Any, generic: Any) -> Any:
    """A tensor for ``mean`` goes to ``mean_tensor``. The schema would make a number of it."""
    types = declared_types(op)
    numbers = [pair for pair in tensor_parameters(op) if types[pair[1]] != "Tensor"]

    def routed(*given: Any, **kwargs: Any) -> Any:
        args = list(given)
        for place, name in numbers:
            holder, slot = cast(Any, (args, place) if place < len(args) else (kwargs, name))
            if (place < len(args) or name in kwargs) and isinstance(holder[slot], torch.Tensor):
                kwargs[f"{name}_tensor"], holder[slot] = holder[slot], 0
        result = op.attempt(tuple(args), kwargs)
        return generic(*args, **kwargs) if result is None else result

    return routed if numbers else generic


def register(public: dict[str, Any]) -> None:
    for name, op in zip(_NAMES, _OPS, strict=True):
        qualified, generic = f"paddle_rng::{name}", _taking_tensors(op, op._op)
        if op in _FACTORY_OPS and name != "key":
            generic = torchscript.refusing_traced_sizes(generic)
        if name == "dropout":
            generic = _refusing_bool_axis(generic)
        # See csrc/python/direct_call.h.
        op.attempt, op._op = control.direct_calls(qualified, generic)
        op._op.__module__ = "torch._ops.paddle_rng"
        torchscript.compile_as(op._op, qualified)
        if function := public.get("seed_tensor" if name == "seed" else name):
            torchscript.compile_as(function, qualified)

    _torch_constructors().update(_FACTORY_OPS)
    _device._device_constructors = _constructors  # type: ignore[assignment]
