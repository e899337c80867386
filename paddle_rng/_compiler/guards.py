"""Tells torch.compile that a graph with draws depends on more than its code and inputs.

It depends on whether torch is taken over, and on the kind of the global source. Both the guards of
a graph and its key in the caches on disk have to say so.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from weakref import WeakSet

import torch
from torch._guards import CompileContext, TracingContext
from torch.fx import Graph, GraphModule

from .._extension.library import control
from . import fusion

_NOT_ROUTED = "torch's own"
_routing = _NOT_ROUTED
_drawing_graphs: WeakSet[Graph] = WeakSet()


@contextmanager
def routing_named(name: str) -> Iterator[None]:
    global _routing
    before, _routing = _routing, name
    try:
        yield
    finally:
        _routing = before


def circumstances() -> str:
    stream = control.stream_in_force()
    # Some routes, such as rrelu's, are made of other draws in each of Paddle's streams.
    if _routing is _NOT_ROUTED and stream != "portable":
        stream = "Paddle's streams"
    return f"{_routing} routing, {control.graph_kind()}, {stream}"


def is_compiler_at_work() -> bool:
    return CompileContext.try_get() is not None


def _region_calls(module: GraphModule) -> list[tuple[GraphModule, Any]]:
    """The nodes that call a nested_compile_region, each with its owner."""
    owners = (each for each in module.modules() if isinstance(each, GraphModule))
    call = torch.ops.higher_order.invoke_subgraph
    return [(owner, node) for owner in owners for node in owner.graph.nodes if node.target is call]


def _inline_drawing_regions(module: GraphModule) -> None:
    """In a nested region, torch can train through no effect and no mutation."""
    for owner, node in _region_calls(module):
        region, _, *operands = node.args
        if owner.get_submodule(region.target).graph in _drawing_graphs:
            node.op, node.target, node.args = "call_module", region.target, tuple(operands)
            owner.recompile()


class _Compilation:
    """Stands in for the method with which Dynamo hands a graph to its backend."""

    def __init__(self, output: Any) -> None:
        self.compile = output.call_user_compiler
        self.is_guarded = False

    def __call__(self, module: GraphModule, *args: Any, **kwargs: Any) -> Any:
        from torch._higher_order_ops.effects import with_effects

        _inline_drawing_regions(module)
        config: Any = torch.compiler.config
        tag = f"paddle_rng {fusion.version()}: {circumstances() if self.is_guarded else 'pure'}"
        autograd: Any = torch._functorch.config
        with (
            config.patch(cache_key_tag=config.cache_key_tag + tag),
            # Inductor takes the list of what a backward pass may overwrite to hold for its regions'
            # inputs too, and so can spoil the gradient, with or without a draw.
            autograd.patch(donated_buffer=autograd.donated_buffer and not _region_calls(module)),
            # torch would cache no graph with an effect, though ours hold only plain arguments.
            patch.object(with_effects, "_cacheable", True),
        ):
            return self.compile(module, *args, **kwargs)


def _guard_circumstances(translator: Any) -> None:
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import AttrSource, CallFunctionNoArgsSource

    function = AttrSource(translator.import_source(__name__), circumstances.__name__)
    install_guard(CallFunctionNoArgsSource(function).make_guard(GuardBuilder.EQUALS_MATCH))


def note_draw(is_global: bool, is_stateful: bool) -> None:
    """Call it at a draw on fake tensors, which Dynamo makes even if the graph is in a cache."""
    tracing = sys.modules.get("torch._dynamo.symbolic_convert")
    translator = getattr(tracing.tls, "current_tx", None) if tracing else None
    if translator is None or torch.compiler.is_exporting():
        return
    if TracingContext.try_get() is None:
        return  # Inductor leaves the user's trace to trace its own patterns, and some of them draw.
    output = translator.output
    if not isinstance(output.call_user_compiler, _Compilation):
        output.call_user_compiler = _Compilation(output)
    if is_stateful:
        _drawing_graphs.update(tracer.graph for tracer in output.tracers)
    if is_global and not output.call_user_compiler.is_guarded:
        _guard_circumstances(translator)
        output.call_user_compiler.is_guarded = True
