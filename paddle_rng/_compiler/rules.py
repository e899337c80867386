"""What the tracer does with each operator that draws.

A stateful draw must not be merged, dropped, reordered or recomputed. Where it can, the tracer also
splits such a draw into taking a key and a pure ``_sample``, which Inductor can fuse.
"""

import sys
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .._extension.library import control, ops, registrations
from .._torch_private.frames import module_of, running_frames
from .._torch_private.names import MODES, TRACING
from .._torch_private.operators import Arguments, by_name
from . import fusion, partitioner
from .graph_keys import GraphKeys
from .guards import is_compiler_at_work, is_guarded_trace, note_draw, source_in_force
from .nodes import EFFECTS, STATEFUL, TENSOR_PARAMETERS

_PURE = ops._draw_pure.default, ops._sample.default
_REQUEST = "distribution", "shape", "region", "parameters", "low", "last"

_graph_keys: WeakKeyDictionary[object, GraphKeys] = WeakKeyDictionary()  # By tracer.


def _can_take_key_first(op: Any, given: Arguments) -> bool:
    """Whether the draw is known to be portable, and may be split."""
    if op not in (ops._draw_global.default, ops._draw_from.default):
        return False
    # An exported program has no guard on the stream, so it learns its stream when it runs.
    if torch.compiler.is_exporting() or given.get("generator") is not None:
        return False
    like, state, source = given["like"], given.get("state"), source_in_force()
    # On the CPU a bad input is refused, which must happen before the source moves.
    reads_input = control.reads_input(given["distribution"])
    is_better_split = is_compiler_at_work() and not (like.is_cpu and reads_input)
    if state is not None:
        return is_better_split and given["stream"] == "portable" and state.device == like.device
    if source.is_per_sample and given["distribution"] == "key" and given["last"] != 0:
        return False  # per_sample must refuse this key: see key_request in csrc/torch/request.h.
    # A CUDA graph cannot advance a source on the host, so the key must be an input of the graph.
    return source.stream == "portable" and (is_better_split or source.is_beyond_cuda_graphs)


def _take_key_and_sample(given: Arguments, keys: GraphKeys) -> Tensor:
    like, state = given["like"], given.get("state")
    key = keys.next_key(like.device, state)
    if given["distribution"] == "key":
        return key
    first = like if control.reads_input(given["distribution"]) else None
    request = {name: given[name] for name in _REQUEST} | dict.fromkeys(TENSOR_PARAMETERS)
    request |= {"key": key, "first": first}
    empty = torch.empty(0, dtype=like.dtype, device=like.device)
    if state is not None or not source_in_force().is_per_sample:
        return ops._sample(empty, **request)  # type: ignore[no-any-return]
    hint = {"hint": control.axis_hint(), "offsets": None, "ragged_axis": 0}
    return ops._sample_in_block(empty, **request, is_complex=False, **hint, after=None)  # type: ignore[no-any-return]


def _axes_of_table(given: Arguments) -> int | None:
    """Over how many leading axes a table must vary to serve this draw in any batch.

    It is None if samples or tokens may lie along the last axis. The graph has no guard on the
    batch's sizes, so that is only found out as _sample_in_block runs.
    """
    from torch.fx.experimental.symbolic_shapes import guard_or_true

    source, shape = source_in_force(), given["shape"]
    if not is_guarded_trace() or given["is_complex"] or given["distribution"] == "randperm":
        return None
    if given["offsets"] is not None:
        axes: int = given["ragged_axis"] + 1
    elif source.has_positions:
        is_attention = given["hint"] == control.attention_hint
        if is_attention or len(shape) != 3 or guard_or_true(shape[1] == shape[2]):
            return None
        axes = 2
    else:
        axes = 1 + source.is_time_first
    return axes if axes < len(shape) else None


def _fetch_table_and_sample(given: Arguments, axes: int) -> Tensor:
    names = "like", "shape", "region", "hint", "offsets", "ragged_axis"
    rows = ops._sample_table(**{name: given[name] for name in names}, axes=axes, after=None)
    request = {name: given[name] for name in ("like", "key", *_REQUEST, *TENSOR_PARAMETERS)}
    return ops._sample(**request, rows=rows)  # type: ignore[no-any-return]


def _name_of_table(op: Any, given: Arguments) -> str | None:
    """Equal names share one call of _sample_table. They are texts, as a SymInt has no hash."""
    if op is not ops._sample_table.default or given["offsets"] is not None:
        return None
    return str([given["like"].device, *(given[x] for x in ("shape", "region", "axes", "hint"))])


def _refuse_control_flow(op: Any) -> None:
    """torch passes no effect through these operators, and no mutation through their loops."""
    flows = TRACING.while_loop, TRACING.scan, TRACING.map, *[TRACING.cond] * (op in EFFECTS)
    modules = {type(flow).__module__ for flow in flows}
    for frame in running_frames():
        if (module := module_of(frame)) in modules:
            raise RuntimeError(
                f"a draw inside torch's {module.rpartition('.')[2]} cannot advance a source. Take "
                "key = pr.next_key() before it, and draw inside with key=key, or "
                "key=pr.fold_in(key, step) in a loop"
            )


def _record_outside_loops(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Raises our error first. torch's own, for a mutation in a loop's body, names no cure."""
    _refuse_control_flow(op)
    return mode.__torch_dispatch__(op, types, args, kwargs)


def _functionalize_stateful(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    _refuse_control_flow(op)
    if (proxy_mode := MODES.proxy_mode()) is None:  # No graph is being recorded.
        return mode.__torch_dispatch__(op, types, args, kwargs)
    fusion.prepare_inductor()
    given, tracer = by_name(op, args, kwargs), proxy_mode.tracer
    keys = _graph_keys.setdefault(tracer, GraphKeys())
    if _can_take_key_first(op, given):
        with mode:
            return _take_key_and_sample(given, keys)
    if op is ops._sample_in_block.default and (axes := _axes_of_table(given)):
        with mode:
            return _fetch_table_and_sample(given, axes)

    if (table := _name_of_table(op, given)) in keys.tables:
        return keys.tables[table]
    if op in EFFECTS:
        given["after"] = keys.last_effect  # Inductor would otherwise reorder the effects.
    result = mode.__torch_dispatch__(op, types, tuple(given.values()), {})
    with mode:
        result = partitioner.saved_for_backward(result, tracer.graph)
    if op in EFFECTS:
        keys.last_effect = result
    if table:
        keys.tables[table] = result
    return result


def _functionalize_sample(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    fusion.prepare_inductor()
    if is_guarded_trace():
        partitioner.wrap()
        args = tuple((by_name(op, args, kwargs) | {"lowering": fusion.version()}).values())
    return mode.__torch_dispatch__(op, types, args, kwargs)


def _refuse_onnx() -> None:
    if "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export():
        raise RuntimeError(
            "ONNX has no operator with paddle_rng's numbers. Export the model in eval mode, or "
            "make the noise an input. After pr.release_torch(), torch's own draws become ONNX's"
        )


def _draw_on_fake_tensors(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    _refuse_onnx()
    note_draw(is_global=op in EFFECTS, is_stateful=op in STATEFUL)
    # A key or a state may lie on another device than the result, but fake tensors refuse a mix.
    device = by_name(op, args, kwargs)["like"].device
    with mode:
        args = [a.to(device) if isinstance(a, Tensor) else a for a in args]
    return mode.__torch_dispatch__(op, types, tuple(args), kwargs)


def register() -> None:
    if MODES.problem:
        # Every tracer reaches an operator through this dispatch key, and eager calls do not.
        for op in *STATEFUL, *_PURE:
            registrations.impl(op, lambda *_: MODES.check(), "Python")
        return
    partitioner.register()
    for op in EFFECTS:
        MODES.register_effect(registrations, op.name(), MODES.EffectType.ORDERED)
    add_rule = partial(torch.library.register_torch_dispatch, lib=registrations)
    for op in STATEFUL:
        add_rule(op, MODES.FunctionalTensorMode, _functionalize_stateful)
    add_rule(ops._sample.default, MODES.FunctionalTensorMode, _functionalize_sample)
    add_rule(ops._draw_from.default, MODES.ProxyMode, _record_outside_loops)
    for op in *STATEFUL, *_PURE:
        add_rule(op, MODES.FakeTensorMode, _draw_on_fake_tensors)
