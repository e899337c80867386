"""Takes the keys of a compiled graph's draws from each source in one call, the *fetch*."""

import itertools
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor
from torch.fx import Graph, Node

from .._extension.library import ops
from .._torch_private.names import MODES, TRACING
from .._torch_private.operators import argument_names
from .guards import source_in_force
from .nodes import READS_SAMPLES, arguments_of, operator_of

_ROOM = 256  # Keys for one fetch, which fill 4 KiB.
_FETCHES = ops._host_keys.default, ops._global_keys.default, ops._state_keys.default


def _may_move_global_source(node: Node) -> bool:
    op = operator_of(node)
    if torch.Tag.nondeterministic_seeded not in getattr(op, "tags", ()):
        return False
    if op is node.target and "dropout_p" in argument_names(op):
        return bool(arguments_of(node)["dropout_p"])  # Attention has the tag even at a rate of 0.
    return op not in READS_SAMPLES


def _uses_state_of(fetch: Node, node: Node) -> bool:
    """A fetch's first result is its keys, and its second the state as it is afterwards."""
    return any(each in fetch.users and each.args[1] == 1 for each in node.all_input_nodes)


@dataclass
class _Run:
    """Draws that share a fetch, since nothing else uses their source between them."""

    keys: Tensor
    fetch: Node
    backward_pass: int
    last_checked: Node
    count: int = 0

    def goes_on(self, device: torch.device, graph: Graph, is_global: bool) -> bool:
        interrupts = _may_move_global_source if is_global else partial(_uses_state_of, self.fetch)
        since = itertools.takewhile(lambda n: n is not self.last_checked, reversed(graph.nodes))
        return (
            self.keys.device == device
            and self.count < _ROOM
            and self.backward_pass == TRACING.backward_pass()
            and not any(map(interrupts, since))
        )

    def take(self, graph: Graph) -> Tensor:
        """Makes the fetch, which is in the graph already, take one more key."""
        self.count += 1
        if "count" in self.fetch.kwargs:
            self.fetch.update_kwarg("count", self.count)
        else:
            op = operator_of(self.fetch)
            first = self.fetch.args.index(op) + 1  # The wrapper's own arguments come before.
            self.fetch.update_arg(first + argument_names(op).index("count"), self.count)
        self.last_checked = next(iter(reversed(graph.nodes)))
        return self.keys[self.count - 1]


def _fetch(device: torch.device, state: Tensor | None) -> Tensor:
    like = torch.empty(0, dtype=torch.int64, device=device)
    if state is not None:
        fetch = partial(ops._state_keys, state=state)
    elif (source := source_in_force()).is_beyond_cuda_graphs:
        fetch = partial(ops._host_keys, per_sample=source.is_per_sample, after=None)
    else:
        fetch = partial(ops._global_keys, after=None)
    return fetch(like, count=0, room=_ROOM)  # type: ignore[no-any-return]


@dataclass
class GraphKeys:
    """What one graph has taken from its sources so far, while it is traced."""

    runs: dict[int | None, _Run] = field(default_factory=dict)
    tables: dict[str | None, Tensor] = field(default_factory=dict)
    last_effect: Tensor | None = None

    def next_key(self, device: torch.device, state: Tensor | None) -> Tensor:
        """From a Generator's state, or else from the source in force."""
        graph = MODES.proxy_mode().tracer.graph
        source = None if state is None else TRACING.storage_id.__get__(state.untyped_storage())
        run = self.runs.get(source)
        if run is None or not run.goes_on(device, graph, is_global=state is None):
            keys = _fetch(device, state)
            fetch = next(node for node in reversed(graph.nodes) if operator_of(node) in _FETCHES)
            run = self.runs[source] = _Run(keys, fetch, TRACING.backward_pass(), fetch)
        return run.take(graph)
