"""Marks functions that torch.compile must not trace. torch's own marks take a second to import."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])

_disabled = cache(torch.compiler.disable)


def is_loaded(part: str) -> bool:
    """Whether that private part of torch, such as "dynamo", has been imported."""
    return f"torch._{part}" in sys.modules


def not_compiled(function: _Function) -> _Function:
    """Like ``torch.compiler.disable``: a call breaks the graph, and runs as it is."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(function)(*args, **kwargs)
        return (_disabled(function) if is_loaded("dynamo") else function)(*args, **kwargs)

    return cast(_Function, call)


def run_while_tracing(function: _Function) -> _Function:
    """Like ``torch.compiler.assume_constant_result``: a call runs once, and breaks no graph."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
