"""Takes the keys of a compiled graph's draws from each source in one call."""

import itertools
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor
from torch.fx import Graph, Node

from .._extension.library import control, ops
from .nodes import operator_of

_ROOM = 256  # Keys for one call, which fill 4 KiB.
_FETCHES = ops._host_keys.default, ops._global_keys.default, ops._state_keys.default


def _may_move_global_source(node: Node) -> bool:
    op = operator_of(node)
    if torch.Tag.nondeterministic_seeded not in getattr(op, "tags", ()):
        return False
    # Fused attention is tagged so at any rate, and its default rate is zero.
    names = [argument.name for argument in op._schema.arguments]
    if "dropout_p" in names:
        return bool(dict(zip(names, node.args, strict=False), **node.kwargs).get("dropout_p"))
    return op is not ops._row_keys.default


def _uses_state_of(fetch: Node, node: Node) -> bool:
    """A fetch's first result is its keys, and its second the state as it is afterwards."""
    return any(each in fetch.users and each.args[1] == 1 for each in node.all_input_nodes)


@dataclass
class _Run:
    """Draws with no other use of their source between them."""

    keys: Tensor
    fetch: Node
    backward_pass: int
    last_checked: Node
    count: int = 0

    def goes_on(self, like: Tensor, graph: Graph, is_global: bool) -> bool:
        interrupts = _may_move_global_source if is_global else partial(_uses_state_of, self.fetch)
        since = itertools.takewhile(lambda n: n is not self.last_checked, reversed(graph.nodes))
        return (
            self.keys.device == like.device
            and self.count < _ROOM
            and self.backward_pass == torch._C._current_graph_task_id()
            and not any(map(interrupts, since))
        )

    def take(self, graph: Graph) -> Tensor:
        self.count += 1
        if "count" in self.fetch.kwargs:
            self.fetch.update_kwarg("count", self.count)
        else:
            self.fetch.update_arg(3, self.count)  # After a token, the operator and `like`.
        self.last_checked = next(iter(reversed(graph.nodes)))
        return self.keys[self.count - 1]


def _fetch(like: Tensor, state: Tensor | None) -> Tensor:
    kind, keys = control.graph_kind(), (like, 0, _ROOM)
    if state is not None:
        return ops._state_keys(*keys, state)  # type: ignore[no-any-return]
    if kind == "any":
        return ops._global_keys(*keys, None)  # type: ignore[no-any-return]
    return ops._host_keys(*keys, kind == "per sample", None)  # type: ignore[no-any-return]


@dataclass
class GraphKeys:
    runs: dict[int | None, _Run] = field(default_factory=dict)
    of_rows: dict[str, Tensor] = field(default_factory=dict)

    def next_key(self, like: Tensor, graph: Graph, state: Tensor | None = None) -> Tensor:
        """From a Generator's state, or else from the global source."""
        source = None if state is None else state.untyped_storage()._cdata
        run = self.runs.get(source)
        if run is None or not run.goes_on(like, graph, state is None):
            keys = _fetch(torch.empty(0, dtype=torch.int64, device=like.device), state)
            fetch = next(node for node in reversed(graph.nodes) if operator_of(node) in _FETCHES)
            run = self.runs[source] = _Run(keys, fetch, torch._C._current_graph_task_id(), fetch)
        return run.take(graph)
