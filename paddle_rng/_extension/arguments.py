"""From arguments as people write them to the plain types of an operator's schema."""

import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Any

import torch

from .._torch_private.torchscript import is_tracing

Real = float | torch.Tensor
Integer = int | torch.Tensor
Shape = Sequence[int] | int
Device = torch.device | str | int
Region = slice | EllipsisType | Sequence[slice | EllipsisType]

INT64_MAX = 2**63 - 1

_DTYPES = {
    name: getattr(torch, name)
    for name in (
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    )
}


def is_numpy(value: Any) -> bool:
    return type(value).__module__ == "numpy"


def plain_number(value: Any) -> Any:
    """The Python number in a NumPy scalar or a 0-d tensor. Anything else stays as it is."""
    if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return value
    if isinstance(value, (tuple, list)):
        return [plain_number(item) for item in value]
    is_array = isinstance(value, torch.Tensor) or is_numpy(value)
    return value.item() if is_array and value.ndim == 0 and not is_tracing() else value


def integer(name: str, value: Any) -> int:
    """An int, from anything that is exactly one. Symbolic integers stay symbolic."""
    if type(value) is int or isinstance(value := plain_number(value), (int, torch.SymInt)):
        return value  # type: ignore[return-value]
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None


def word(name: str, value: Any) -> int:
    """A signed or unsigned 64-bit integer, as the int64 with the same bits."""
    number = integer(name, value)
    if not -(2**63) <= number < 2**64:
        raise ValueError(f"{name} must be in [-2**63, 2**64), got {number}")
    return number - 2**64 if number > INT64_MAX else number


def sizes(shape: Any) -> Any:
    if type(shape) is tuple or isinstance(shape, (tuple, list)):  # The first test is quicker.
        return shape
    if hasattr(shape, "tolist"):
        shape = shape.tolist()
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


def dropout_axes(axis: Any) -> Any:
    if type(axis) is not list and isinstance(plain_number(axis), bool):
        raise TypeError(
            f"axis must be an integer or several, got {axis}. Unlike torch's dropout, this takes "
            "axis after p: pass training= by name, and leave out inplace"
        )
    return sizes(axis)


def dtype_named(name: Any) -> torch.dtype:
    """Takes "float32", and NumPy's dtypes too."""
    text = getattr(name, "__name__", None) or str(name)
    if text not in _DTYPES:
        raise TypeError(f"dtype must be a torch.dtype or one of {list(_DTYPES)}, got {name!r}")
    dtype: torch.dtype = _DTYPES[text]
    return dtype


def flat_region(region: Region, rank: int) -> list[int]:
    """Start, stop and step for each axis."""
    given = list(region) if isinstance(region, tuple | list) else [region]
    flat: list[int] = []
    for position, part in enumerate(given):
        if isinstance(part, slice):
            for bound, default in (part.start, 0), (part.stop, INT64_MAX), (part.step, 1):
                flat.append(default if bound is None else integer("region", bound))
        elif part is ... and all(isinstance(other, slice) for other in given[:position]):
            flat += [0, INT64_MAX, 1] * (rank - len(given) + 1)
        else:
            raise TypeError(f"region must hold slices and at most one ..., got {region!r}")
    return flat
