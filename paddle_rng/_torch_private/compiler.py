"""Keeps torch.compile from merging, dropping, reordering or recomputing a stateful draw, and lets a
draw's source lie on another device than its result."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._library.effects import EffectType
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensorMode

from .._library import ops
from .partitioner import saved_for_backward

# Their state is in no tensor. As effects they are neither merged nor dropped.
_EFFECTS = (ops._draw_global.default, ops._next_seed.default)
_STATEFUL = (*_EFFECTS, ops._draw_from.default)

_last_results: WeakKeyDictionary[object, torch.Tensor] = WeakKeyDictionary()


def _functionalize(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    proxy_mode = torch.fx.experimental.proxy_tensor.get_proxy_mode()
    if proxy_mode is None:
        return mode.__torch_dispatch__(op, types, args, kwargs)
    tracer = proxy_mode.tracer
    if op in _EFFECTS:
        # Inductor reorders effects, so each takes the one before as `after`, its last argument.
        args = (*args[:-1], _last_results.get(tracer))
    result = mode.__torch_dispatch__(op, types, args, kwargs)
    with mode:
        result = saved_for_backward(result, tracer.graph, _STATEFUL)
    if op in _EFFECTS:
        _last_results[tracer] = result
    return result


def _on_one_device(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Fake tensors refuse mixed devices. A draw's result lies where its first argument does."""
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
