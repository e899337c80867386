"""Tells torch.compile that a graph with draws depends on more than its code and inputs.

It depends on whether torch is taken over, and on the kind of the global source. Both the guards of
a graph and its key in the caches on disk have to say so.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch.fx import Graph, GraphModule, Node

from .._extension.library import control
from .._torch_private.eager import run_while_tracing
from .._torch_private.frames import running_frames
from .._torch_private.names import DYNAMO, MODES, TAKE_OVER, TRACING
from . import fusion

_NOT_ROUTED = "torch's own"
# Packages and operator namespaces in which every draw is seen while Dynamo traces.
_WITHOUT_HIDDEN_DRAWS = {
    *("torch", "aten", "prims", "higher_order", "_c10d_functional", "_c10d_functional_autograd"),
    *("paddle_rng", "builtins", "_operator", "math"),
}
_routing = _NOT_ROUTED
_drawing_graphs: WeakSet[Graph] = WeakSet()


class SourceInForce(NamedTuple):
    """All that a graph depends on, of the source that serves a draw which names none."""

    stream: str
    # The source is a block, or follows torch's CPU generator. A CUDA graph sees neither advance.
    is_beyond_cuda_graphs: bool
    is_per_sample: bool
    has_positions: bool  # This and the next describe a per_sample block.
    is_time_first: bool


def source_in_force() -> SourceInForce:
    return SourceInForce(*control.source_in_force())


@run_while_tracing
def _guarded_fact(name: str) -> Any:
    note_draw(is_global=True, is_stateful=False)
    return getattr(source_in_force(), name)


def fact_of_source(name: str) -> Any:
    """A field of ``source_in_force()``, for code that Dynamo may trace. It then gets a guard."""
    if torch.compiler.is_dynamo_compiling():
        return _guarded_fact(name)
    return getattr(source_in_force(), name)


def _may_hide_draw(node: Node) -> bool:
    """Whether the node is another library's operator, function or tensor class. Its backward may
    draw, and Dynamo runs only its forward pass."""
    if node.op == "placeholder":
        code: Any = type(node.meta.get("example_value"))
    elif node.op == "call_function":
        code = node.target
    else:
        return False
    module = getattr(code, "__module__", None) or "builtins"
    # An operator's module is its namespace, inside the module of torch.ops's class.
    owner = module.removeprefix(f"{type(torch.ops).__module__}.").partition(".")[0]
    return owner not in _WITHOUT_HIDDEN_DRAWS


def _finish_graph_noting_hidden_draws(output: Any, translator: Any, results: Any, root: Any) -> Any:
    """Guards a graph that may draw only in backward. Backward is traced after the cache key has
    been made, and not at all if the graph is in the cache."""
    graphs = output.graph, *(each.graph for each in root.modules() if isinstance(each, GraphModule))
    if any(_may_hide_draw(node) for graph in graphs for node in graph.nodes):
        note_draw(is_global=True, is_stateful=False)
    return DYNAMO.finish_graph(output, translator, results, root)


@contextmanager
def routing_named(name: str) -> Iterator[None]:
    """Graphs that are compiled in this context serve only under a take-over of the same name."""
    global _routing

    @cache  # Importing Dynamo takes a second, so it is patched only at the first compilation.
    def patch_dynamo() -> None:
        undo.enter_context(DYNAMO.replaced("finish_graph", _finish_graph_noting_hidden_draws))

    def begin_compiling(*args: Any, **kwargs: Any) -> None:
        patch_dynamo()
        TAKE_OVER.begin_compiling(*args, **kwargs)

    before, _routing = _routing, name
    try:
        with ExitStack() as undo, TAKE_OVER.replaced("begin_compiling", begin_compiling):
            yield
    finally:
        _routing = before


def circumstances() -> str:
    """What the guard compares. Dynamo calls this before each run of a graph with a global draw."""
    stream, *facts = control.source_in_force()
    # One graph serves all of Paddle's streams, unless torch is taken over: some routes, such as
    # rrelu's, make other draws in each.
    if _routing is _NOT_ROUTED and stream != "portable":
        stream = "Paddle's streams"
    return f"{_routing} routing, {stream}, {facts}"


def is_compiler_at_work() -> bool:
    return MODES.compile_context() is not None


def is_guarded_trace() -> bool:
    """Whether torch.compile is tracing. An exported program has no guards, and no cache key."""
    return is_compiler_at_work() and not torch.compiler.is_exporting()


def _region_calls(module: GraphModule) -> list[tuple[GraphModule, Any]]:
    """The nodes that call a nested_compile_region, each with its owner."""
    owners = (each for each in module.modules() if isinstance(each, GraphModule))
    call = DYNAMO.call_region
    return [(owner, node) for owner in owners for node in owner.graph.nodes if node.target is call]


def _inline_drawing_regions(module: GraphModule) -> None:
    """torch cannot differentiate a nested region that has an effect or a mutation."""
    for owner, node in _region_calls(module):
        region, _, *operands = node.args
        if owner.get_submodule(region.target).graph in _drawing_graphs:
            node.op, node.target, node.args = "call_module", region.target, tuple(operands)
            owner.recompile()


class _BackendCall:
    """Stands in for the method with which Dynamo hands one graph to its backend."""

    def __init__(self, output: Any) -> None:
        self.call_backend = output.call_user_compiler
        self.is_guarded = False

    def __call__(self, module: GraphModule, *args: Any, **kwargs: Any) -> Any:
        _inline_drawing_regions(module)
        config: Any = torch.compiler.config
        tag = f"paddle_rng {fusion.version()}: {circumstances() if self.is_guarded else 'pure'}"
        autograd = DYNAMO.autograd_config
        with (
            config.patch(cache_key_tag=config.cache_key_tag + tag),
            # Inductor applies the list of buffers that backward may overwrite to a region's inputs
            # too. That can spoil the gradient, with or without a draw.
            autograd.patch(donated_buffer=autograd.donated_buffer and not _region_calls(module)),
            # torch would cache no graph with an effect, though ours hold only plain arguments.
            DYNAMO.replaced("are_effects_cacheable", True),
        ):
            return self.call_backend(module, *args, **kwargs)


def _current_translator() -> Any:
    """What Dynamo is tracing a frame with. None if only a backend is at work, as for backward."""
    try:
        translator = DYNAMO.translator()
    except AttributeError:  # This thread has never had one.
        translator = None
    frames = running_frames() if translator is None else []
    if any(f.f_globals is DYNAMO.translator.__globals__ for f in frames):
        raise RuntimeError(DYNAMO.refusal("the translator of the frame that Dynamo is tracing"))
    return translator


def _guard_circumstances(translator: Any) -> None:
    function = DYNAMO.AttrSource(translator.import_source(__name__), circumstances.__name__)
    DYNAMO.install_guard(DYNAMO.CallSource(function).make_guard(DYNAMO.equals_match))


def note_draw(is_global: bool, is_stateful: bool) -> None:
    """Call it at a draw on fake tensors, which Dynamo makes even if the graph is in a cache."""
    TRACING.check()
    if not is_guarded_trace():
        return
    # Inductor leaves the tracing context to trace its own patterns, some of which draw.
    if (translator := _current_translator()) is None or DYNAMO.tracing_context() is None:
        return
    output = translator.output
    if not isinstance(output.call_user_compiler, _BackendCall):
        output.call_user_compiler = _BackendCall(output)
    if is_stateful:
        _drawing_graphs.update(tracer.graph for tracer in output.tracers)
    if is_global and not output.call_user_compiler.is_guarded:
        _guard_circumstances(translator)
        output.call_user_compiler.is_guarded = True
