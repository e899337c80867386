"""Keeps torch.compile from merging, dropping, reordering or recomputing a stateful draw."""

import operator
from collections.abc import Iterator
from functools import cache, wraps
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._library.effects import EffectType
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.fx import GraphModule, Node

from .._library import ops

# Their state is in no tensor. As effects they are neither merged nor dropped.
_EFFECTS = (ops._draw_global.default, ops._next_seed.default)
_STATEFUL = (*_EFFECTS, ops._draw_from.default)

_last_results: WeakKeyDictionary[object, torch.Tensor] = WeakKeyDictionary()


def _forward_results(joint: GraphModule) -> Iterator[Node]:
    for node in joint.graph.find_nodes(op="call_function", target=operator.getitem):
        call, index = node.args
        # with_effects(token, op, ...) gives (token, result), and
        # auto_functionalized(op, ...) gives (result, state).
        operand = call.args[index] if isinstance(index, int) and index < len(call.args) else None
        if operand in _STATEFUL and call.meta.get("partitioner_tag") != "is_backward":
            yield node


@cache
def _save_results_for_backward() -> None:
    """Under a checkpoint or a memory budget, backward would draw again and get other numbers.

    Tags on the nodes do not stop that: a checkpoint overwrites them, and a budget may ignore them.
    Both partitioners end in this function, which drops the saved values that backward does not use.
    """
    from torch._functorch import partitioners

    split = partitioners._extract_fwd_bwd_modules

    @wraps(split)
    def split_saving_draws(joint: GraphModule, saved: list[Node], *args: Any, **kwargs: Any) -> Any:
        saved += [node for node in _forward_results(joint) if node not in saved]
        return split(joint, saved, *args, **kwargs)

    partitioners._extract_fwd_bwd_modules = split_saving_draws  # type: ignore[assignment]


def _functionalize(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    _save_results_for_backward()
    proxy_mode = torch.fx.experimental.proxy_tensor.get_proxy_mode()
    if proxy_mode is None or op not in _EFFECTS:
        return mode.__torch_dispatch__(op, types, args, kwargs)
    # Inductor reorders effects, so each takes the one before as `after`, its last argument.
    after = _last_results.get(proxy_mode.tracer)
    result = mode.__torch_dispatch__(op, types, (*args[:-1], after), kwargs)
    _last_results[proxy_mode.tracer] = result
    return result


def register(library: torch.library.Library) -> None:
    for op in _EFFECTS:
        library._register_effectful_op(op.name(), EffectType.ORDERED)
    for op in _STATEFUL:
        torch.library.register_torch_dispatch(op, FunctionalTensorMode, _functionalize, lib=library)
