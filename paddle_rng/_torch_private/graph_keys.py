"""Takes the keys of a compiled graph's draws from the global source in one call."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from .._library import control, ops

_ROOM = 256  # Keys for one call, which fill 4 KiB.


def _operator_of(node: Node) -> Any:
    """with_effects takes a token, and then the operator and its arguments."""
    return node.args[1] if node.target is torch.ops.higher_order.with_effects else node.target


def _may_move_source(node: Node) -> bool:
    op = _operator_of(node)
    is_seeded = torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
    # Fused attention is tagged so at any rate, and would break the run in each layer.
    return is_seeded and op is not ops._row_keys.default and "attention" not in op.name()


@dataclass
class _Run:
    """Draws with no other use of the source between them."""

    keys: Tensor
    call: Node  # Of _take_keys.
    backward_pass: int
    last_checked: Node
    count: int = 0

    def has_room(self, like: Tensor, graph: Graph) -> bool:
        if self.keys.device != like.device or self.count == _ROOM:
            return False
        for node in reversed(graph.nodes):
            if node is self.last_checked:
                break
            if _may_move_source(node):
                return False
        return self.backward_pass == torch._C._current_graph_task_id()


@dataclass
class GraphKeys:
    run: _Run | None = None
    of_rows: dict[str, Tensor] = field(default_factory=dict)

    def next_key(self, like: Tensor, graph: Graph) -> Tensor:
        if self.run is None or not self.run.has_room(like, graph):
            keys = ops._take_keys(like, 0, _ROOM, control.graph_kind() == "per sample", None)
            call = next(
                n for n in reversed(graph.nodes) if _operator_of(n) is ops._take_keys.default
            )
            self.run = _Run(keys, call, torch._C._current_graph_task_id(), call)
        run = self.run
        run.count += 1
        run.call.update_arg(len(run.call.args) - 4, run.count)
        run.last_checked = next(iter(reversed(graph.nodes)))
        return run.keys[run.count - 1]
