"""Changes what one of torch's Python functions does, also for programs that have imported it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any


def _forward(*args: Any, **kwargs: Any) -> Any:
    """Only its code is used, with another name in the place of ``print``."""
    return print(*args, **kwargs)


@contextmanager
def standing_in(function: Any, stand_in: Callable[..., Any]) -> Iterator[None]:
    """A call of ``function`` becomes ``stand_in(original, *args, **kwargs)``. It has no closure."""
    code, module = function.__code__, function.__globals__
    original = FunctionType(code, module, function.__name__, function.__defaults__)
    original.__kwdefaults__, original.__annotations__ = (
        function.__kwdefaults__,
        function.__annotations__,
    )
    # The new code runs among the function's own globals, so the stand-in has to be one of those.
    name = f"_paddle_rng_{function.__name__}"
    module[name] = lambda *args, **kwargs: stand_in(original, *args, **kwargs)
    function.__wrapped__ = original  # For its signature, and for the source that TorchScript reads.
    function.__code__ = _forward.__code__.replace(co_names=(name,), co_name=code.co_name)
    try:
        yield
    finally:
        function.__code__ = code
        del function.__wrapped__
