"""An operator's arguments by name, and its kernel for one dispatch key."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

Arguments = dict[str, Any]


@cache
def argument_names(op: Any) -> tuple[str, ...]:
    return tuple(argument.name for argument in op._schema.arguments)


@cache
def _defaults(op: Any) -> Arguments:
    return {a.name: a.default_value for a in op._schema.arguments if a.has_default_value()}


def by_name(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Arguments:
    """All arguments of a call, with the defaults, in the order of the schema."""
    names = argument_names(op)
    if len(args) == len(names):
        return dict(zip(names, args, strict=True))
    given = {**_defaults(op), **dict(zip(names, args, strict=False)), **(kwargs or {})}
    return {name: given[name] for name in names}


def kernel_at(op: Any, key: Any) -> Callable[..., Any]:
    return partial(op._op_dk, key)


def ragged_axis_of(jagged: Any) -> int:
    return int(jagged._ragged_idx)
