"""Changes what one of torch's Python functions does, also for programs that have imported it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any
from unittest.mock import patch


def _forward(*args: Any, **kwargs: Any) -> Any:
    """A template: ``standing_in`` copies its code, and renames ``print`` to the stand-in."""
    return print(*args, **kwargs)


def _bound(stand_in: Callable[..., Any], original: Any) -> Callable[..., Any]:
    """Unlike a partial, it can be a method."""
    return lambda *args, **kwargs: stand_in(original, *args, **kwargs)


@contextmanager
def standing_in(owner: Any, attribute: str, stand_in: Callable[..., Any]) -> Iterator[None]:
    """A call of that function becomes ``stand_in(original, *args, **kwargs)``."""
    function: Any = getattr(owner, attribute)
    is_plain = type(function) is FunctionType and not function.__closure__
    if not is_plain or hasattr(function, "__wrapped__"):
        # Another library has put a wrapper there, whose code cannot be changed.
        with patch.object(owner, attribute, _bound(stand_in, function)):
            yield
        return
    code, module = function.__code__, function.__globals__
    original = FunctionType(code, module, function.__name__, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    original.__annotations__ = function.__annotations__
    # The new code runs among the function's own globals, so the stand-in has to be one of those.
    name = f"_paddle_rng_{function.__qualname__.replace('.', '_')}"
    module[name] = _bound(stand_in, original)
    vars(function)["__wrapped__"] = original  # For its signature, and TorchScript's source.
    function.__code__ = _forward.__code__.replace(co_names=(name,), co_name=code.co_name)
    try:
        yield
    finally:
        function.__code__ = code
        del vars(function)["__wrapped__"]
