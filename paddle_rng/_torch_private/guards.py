"""Tells torch.compile that a graph with draws depends on more than its code and inputs.

It depends on whether torch is taken over, and on the kind of the global source. Both the guards of
a graph and its key in the caches on disk have to say so.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._guards import CompileContext

from .._library import control

_NOT_ROUTED = "torch's own"
_routing = _NOT_ROUTED


@contextmanager
def routing_named(name: str) -> Iterator[None]:
    global _routing
    before, _routing = _routing, name
    try:
        yield
    finally:
        _routing = before


def circumstances() -> str:
    # Some routes, such as rrelu's, are made of other draws in each stream.
    stream = "any stream" if _routing is _NOT_ROUTED else control.stream_in_force()
    return f"paddle_rng: {_routing} routing, {control.graph_kind()}, {stream}"


def is_compiler_at_work() -> bool:
    return CompileContext.try_get() is not None


def guard_current_graph() -> None:
    """Call it at a draw on fake tensors, which Dynamo makes even if the graph is in a cache."""
    tracing = sys.modules.get("torch._dynamo.symbolic_convert")
    translator = getattr(tracing.tls, "current_tx", None) if tracing else None
    if translator is None or torch.compiler.is_exporting():
        return
    output = translator.output
    if "call_user_compiler" in vars(output):
        return
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import AttrSource, CallFunctionNoArgsSource

    function = AttrSource(translator.import_source(__name__), circumstances.__name__)
    install_guard(CallFunctionNoArgsSource(function).make_guard(GuardBuilder.EQUALS_MATCH))

    def compile_under_tag(*args: Any, **kwargs: Any) -> Any:
        config: Any = torch.compiler.config
        with config.patch(cache_key_tag=config.cache_key_tag + circumstances()):
            return type(output).call_user_compiler(output, *args, **kwargs)

    output.call_user_compiler = compile_under_tag
