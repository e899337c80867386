"""Keeps torch.compile from merging, dropping, reordering or recomputing a stateful draw, and lets a
draw's source lie on another device than its result."""

import sys
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch._library.effects import EffectType
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensorMode

from .._library import control, ops
from .graph_keys import GraphKeys
from .guards import guard_current_graph
from .partitioner import saved_for_backward

# Their state is in no tensor. As effects they are neither merged nor dropped.
_EFFECTS = (
    ops._draw_global.default,
    ops._next_seed.default,
    ops._take_keys.default,
    ops._row_keys.default,
)
_STATEFUL = (*_EFFECTS, ops._draw_from.default)

_last_results: WeakKeyDictionary[object, Tensor] = WeakKeyDictionary()
_graph_keys: WeakKeyDictionary[object, GraphKeys] = WeakKeyDictionary()


def _takes_keys_apart(op: Any, args: Any) -> bool:
    """Whether a global draw becomes a pure one, whose key a CUDA graph can take as an input."""
    if op is not ops._draw_global.default or torch.compiler.is_exporting():
        return False
    _, distribution, _, _, _, _, last, _, _, generator, _ = args
    if generator is not None:
        return False
    kind = control.graph_kind()
    # See key_request in csrc/torch/request.h. Left as it is, it is refused when it runs.
    is_for_a_batch = distribution == "key" and last != 0
    return kind == "keys" or (kind == "per sample" and not is_for_a_batch)


def _functionalize(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    proxy_mode = torch.fx.experimental.proxy_tensor.get_proxy_mode()
    if proxy_mode is None:
        return mode.__torch_dispatch__(op, types, args, kwargs)
    tracer = proxy_mode.tracer
    keys = _graph_keys.setdefault(tracer, GraphKeys())
    if _takes_keys_apart(op, args):
        with mode:
            if args[1] == "key":
                return keys.next_key(args[0], tracer.graph)
            return ops._draw_by_key(*args[:7])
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
    if op in _EFFECTS:
        guard_current_graph()
    device = args[0].device
    with mode:
        args = [a.to(device) if isinstance(a, torch.Tensor) else a for a in args]
    return mode.__torch_dispatch__(op, types, tuple(args), kwargs)


def register(library: torch.library.Library) -> None:
    for op in _EFFECTS:
        library._register_effectful_op(op.name(), EffectType.ORDERED)
    for op in _STATEFUL:
        torch.library.register_torch_dispatch(op, FunctionalTensorMode, _functionalize, lib=library)
    for op in *_STATEFUL, ops._draw_pure.default, ops._sample.default:
        torch.library.register_torch_dispatch(op, FakeTensorMode, _on_one_device, lib=library)
