"""Keeps torch.compile from merging, dropping, reordering or recomputing a stateful draw, and lets a
draw's source lie on another device than its result."""

import sys
import traceback
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch._library.effects import EffectType
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode, get_proxy_mode

from .._extension.library import control, ops, registrations
from . import fusion, partitioner
from .graph_keys import GraphKeys
from .guards import is_compiler_at_work, note_draw
from .partitioner import saved_for_backward, wrap_partitioners

# Their state is in no tensor. As effects they are neither merged nor dropped.
_EFFECTS = (
    ops._draw_global.default,
    ops._next_seed.default,
    ops._global_keys.default,
    ops._host_keys.default,
    ops._row_keys.default,
)
_STATEFUL = (*_EFFECTS, ops._draw_from.default, ops._state_keys.default)

_last_results: WeakKeyDictionary[object, Tensor] = WeakKeyDictionary()
_graph_keys: WeakKeyDictionary[object, GraphKeys] = WeakKeyDictionary()


def _takes_key_apart(op: Any, args: Any) -> bool:
    """Whether a stateful draw becomes a pure one. That can fuse, and a CUDA graph can take its key
    as an input. An exported program has no guard on the stream, so it keeps the stateful one."""
    if op not in (ops._draw_global.default, ops._draw_from.default):
        return False
    like, distribution, _, _, _, _, last, stream, _, source, *_ = args
    if torch.compiler.is_exporting() or (op is ops._draw_global.default and source is not None):
        return False
    kind = control.graph_kind() if source is None else "any"
    if kind == "per sample":
        # See key_request in csrc/torch/request.h. Left as it is, it is refused when it runs.
        return not (distribution == "key" and last != 0)
    # The CPU refuses a bad input, and must do so before the source moves.
    if (like.is_cpu and distribution in ("bernoulli", "poisson")) or not is_compiler_at_work():
        return kind == "keys"
    if source is not None:
        return bool(stream == "portable" and source.device == like.device)
    return bool(control.stream_in_force() == "portable")


def _refuse_control_flow(op: Any) -> None:
    """torch threads no effect through any of these, and no mutation through a loop."""
    names = ("while_loop", "scan", "map", *(["cond"] if op in _EFFECTS else []))
    for frame, _ in traceback.walk_stack(None):
        package, _, name = frame.f_globals.get("__name__", "").rpartition(".")
        if package == "torch._higher_order_ops" and name in names:
            raise RuntimeError(
                f"a draw inside torch's {name} cannot advance a source. Take key = pr.next_key() "
                "before it, and draw inside with key=key, or key=pr.fold_in(key, step) in a loop"
            )


def _outside_loops(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """torch looks for mutations in a loop's body before it functionalises that."""
    _refuse_control_flow(op)
    return mode.__torch_dispatch__(op, types, args, kwargs)


def _functionalize(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    _refuse_control_flow(op)
    proxy_mode = get_proxy_mode()
    if proxy_mode is None:
        return mode.__torch_dispatch__(op, types, args, kwargs)
    fusion.prepare_inductor()
    tracer = proxy_mode.tracer
    keys = _graph_keys.setdefault(tracer, GraphKeys())
    if _takes_key_apart(op, args):
        like, distribution, state = args[0], args[1], args[9]
        with mode:
            if distribution == "key":
                return keys.next_key(like, tracer.graph, state)
            key = None if state is None else keys.next_key(like, tracer.graph, state)
            return ops._draw_by_key(*args[:7], key)
    if op is ops._row_keys.default and (known := keys.of_rows.get(_rows_named(args))) is not None:
        return known
    if op in _EFFECTS:
        # Inductor reorders effects, so each takes the one before as `after`, its last argument.
        args = (*args[:-1], _last_results.get(tracer))
    result = mode.__torch_dispatch__(op, types, args, kwargs)
    with mode:
        result = saved_for_backward(result, tracer.graph, _STATEFUL)
    if op in _EFFECTS:
        _last_results[tracer] = result
    if op is ops._row_keys.default:
        keys.of_rows[_rows_named(args)] = result
    return result


def _functionalize_sample(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    fusion.prepare_inductor()
    if is_compiler_at_work() and not torch.compiler.is_exporting():
        wrap_partitioners(_STATEFUL)
        args = (*args[: len(op._schema.arguments) - 1], fusion.version())
    return mode.__torch_dispatch__(op, types, args, kwargs)


def _rows_named(args: Any) -> str:
    like, rows, _ = args
    return f"{rows} on {like.device}"  # A symbolic size has no hash.


def _refuse_onnx() -> None:
    if "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export():
        raise RuntimeError(
            "ONNX has no operator with paddle_rng's numbers. Export the model in eval mode, or "
            "make the noise an input. After pr.release_torch(), torch's own draws become ONNX's"
        )


def _on_one_device(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Fake tensors refuse mixed devices. A draw's result lies where its first argument does."""
    _refuse_onnx()
    note_draw(is_global=op in _EFFECTS, is_stateful=op in _STATEFUL)
    device = args[0].device
    with mode:
        args = [a.to(device) if isinstance(a, torch.Tensor) else a for a in args]
    return mode.__torch_dispatch__(op, types, tuple(args), kwargs)


def register() -> None:
    library = registrations
    partitioner.register(library)
    for op in _EFFECTS:
        library._register_effectful_op(op.name(), EffectType.ORDERED)
    add_rule = partial(torch.library.register_torch_dispatch, lib=library)
    for op in _STATEFUL:
        add_rule(op, FunctionalTensorMode, _functionalize)
    add_rule(ops._sample.default, FunctionalTensorMode, _functionalize_sample)
    add_rule(ops._draw_from.default, ProxyTorchDispatchMode, _outside_loops)
    for op in *_STATEFUL, ops._draw_pure.default, ops._sample.default:
        add_rule(op, FakeTensorMode, _on_one_device)
