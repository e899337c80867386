"""torch.ops reports a bad argument type as a RuntimeError. This finds it and says it plainly."""

from typing import Any

import torch

from .binding import declared_types

_CLASSES = {"Tensor": torch.Tensor, "Generator": torch.Generator, "str": str, "bool": int}


def _fits(kind: str, value: Any) -> bool:
    outer, _, inner = kind.partition("[")
    try:
        if outer == "Optional":
            return value is None or _fits(inner[:-1], value)
        if outer == "List":
            return all(_fits(inner[:-1], item) for item in value)
        if outer == "int":
            return bool(-(2**63) <= value.__index__() < 2**63)
        if outer == "float":
            return isinstance(value.__float__(), float)
        if outer == "Device":
            return isinstance(value, int) or bool(torch.device(value))
    except (AttributeError, OverflowError, RuntimeError, TypeError, ValueError):
        return False
    return isinstance(value, _CLASSES.get(outer, object))


def check_argument_types(op: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    declared = declared_types(op)
    for name, value in {**dict(zip(declared, arguments, strict=False)), **options}.items():
        if name not in declared:
            raise TypeError(
                f"{op.__name__}() got an unexpected keyword argument {name!r}"
            ) from None
        is_tensor_parameter = isinstance(value, torch.Tensor) and f"{name}_tensor" in declared
        if not is_tensor_parameter and not _fits(declared[name], value):
            kind = declared[name].replace("int", "int64")
            raise TypeError(f"{op.__name__}(): {name} must be {kind}, got {value!r}") from None
