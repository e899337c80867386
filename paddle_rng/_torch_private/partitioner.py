"""Makes a compiled backward pass save stateful draws. Drawing again would give other numbers.

Tags on the nodes do not do that: a checkpoint overwrites them, and a memory budget may ignore them.
So this wraps the function in which both of torch's partitioners end. In case a torch goes round
the wrapper, each draw is followed by a tripwire, an operator that raises an error when it runs.
Only the wrapper takes those out.
"""

from functools import cache, wraps
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

from .._library import ops


def _refuse(*_: object) -> NoReturn:
    raise RuntimeError(
        f"paddle_rng could not make the partitioner of torch {torch.__version__} save a draw for "
        "backward, so the gradient might be wrong. Draw with key=, or outside torch.compile, or "
        "use torch's own partitioner with a newer paddle_rng"
    )


def _tripwires(graph: Graph) -> list[Node]:
    return list(graph.find_nodes(op="call_function", target=ops._tripwire.default))


def _forward_nodes(graph: Graph, joint: Graph) -> list[Node]:
    """A custom backward's nodes may have no tag. Were none tagged, all would have to count."""

    def is_tagged(node: Node) -> bool:
        return node.meta.get("partitioner_tag") in ("is_forward", "must_be_in_forward")

    has_tags = any(map(is_tagged, joint.nodes))
    return [node for node in graph.nodes if is_tagged(node) or not has_tags]


def _disarm(module: GraphModule) -> None:
    for node in _tripwires(module.graph):
        node.replace_all_uses_with(node.all_input_nodes[0])
        module.graph.erase_node(node)
    module.recompile()


@cache
def _wrap_partitioners(stateful: tuple[Any, ...]) -> None:
    from torch._functorch import partitioners

    split = partitioners._extract_fwd_bwd_modules

    @wraps(split)
    def split_saving_draws(joint: GraphModule, saved: list[Node], *args: Any, **kwargs: Any) -> Any:
        # The split drops the saved values that backward does not use.
        unsaved = {*_forward_nodes(joint.graph, joint.graph)} - {*saved}
        saved += [node for node in _tripwires(joint.graph) if node in unsaved]
        forward, backward = split(joint, saved, *args, **kwargs)
        for node in _forward_nodes(backward.graph, joint.graph):
            # with_effects and auto_functionalized take the operator as an argument.
            if any(argument in stateful for argument in node.args[:2]):
                _refuse()
        _disarm(forward)
        _disarm(backward)
        return forward, backward

    partitioners._extract_fwd_bwd_modules = split_saving_draws  # type: ignore[assignment]


def saved_for_backward(result: Tensor, graph: Graph, stateful: tuple[Any, ...]) -> Tensor:
    """For the result of one of the ``stateful`` operators, while ``graph`` is being traced."""
    # Only a joint graph, of forward and backward together, has these inputs and is partitioned.
    if not any(node.name.startswith("primals") for node in graph.find_nodes(op="placeholder")):
        return result
    _wrap_partitioners(stateful)
    return ops._tripwire(result)  # type: ignore[no-any-return]


def register(library: torch.library.Library) -> None:
    library.define("_tripwire(Tensor draw) -> Tensor")
    library.impl("_tripwire", _refuse, "CompositeExplicitAutograd")
    torch.library.register_fake("paddle_rng::_tripwire", torch.empty_like, lib=library)
