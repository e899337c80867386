"""Python that torch.compile must leave alone. Its public ways to say so take a second to import."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])

_disabled = cache(torch.compiler.disable)


def not_compiled(function: _Function) -> _Function:
    """Like ``torch.compiler.disable``: a call breaks the graph, and runs as it is."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(function)(*args, **kwargs)
        is_loaded = "torch._dynamo" in sys.modules
        return (_disabled(function) if is_loaded else function)(*args, **kwargs)

    return cast(_Function, call)


def run_while_tracing(function: _Function) -> _Function:
    """Like ``torch.compiler.assume_constant_result``: a call runs once, and breaks no graph."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
