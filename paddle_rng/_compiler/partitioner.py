"""Makes a compiled backward pass save stateful draws. Drawing again would give other numbers.

A *partitioner* splits a joint graph into forward and backward, and chooses what to save. Tags on
the nodes cannot bind it: a checkpoint overwrites them, and a memory budget may ignore them. So this
wraps the function in which both of torch's partitioners end. In case some torch bypasses the
wrapper, each draw is followed by a *tripwire*, an operator that raises an error when it runs. Only
the wrapper takes the tripwires out.

The wrapper also saves a dropout's key in the place of its mask, which backward then draws again.
"""

from functools import cache, wraps
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

from .._extension.library import ops, registrations
from .._torch_private.names import TRACING
from .._torch_private.operators import argument_names
from .nodes import STATEFUL, TENSOR_PARAMETERS, arguments_of, is_elementwise, is_view, operator_of

_IS_OWN_COPY = "paddle_rng_own_copy"


def _refuse(*_: object) -> NoReturn:
    raise RuntimeError(
        f"paddle_rng could not make the partitioner of torch {torch.__version__} save a draw for "
        "backward, so the gradient might be wrong. Draw with key=, or outside torch.compile, or "
        "use torch's own partitioner with a newer paddle_rng"
    )


def _tripwires(graph: Graph) -> list[Node]:
    return list(graph.find_nodes(op="call_function", target=ops._tripwire.default))


def _forward_nodes(graph: Graph, joint: Graph) -> list[Node]:
    """The nodes that torch has tagged as forward. If it has tagged none, every node counts."""

    def is_tagged(node: Node) -> bool:
        return node.meta.get("partitioner_tag") in ("is_forward", "must_be_in_forward")

    has_tags = any(map(is_tagged, joint.nodes))
    return [node for node in graph.nodes if is_tagged(node) or not has_tags]


def _disarm(module: GraphModule) -> None:
    for node in _tripwires(module.graph):
        node.replace_all_uses_with(node.all_input_nodes[0])
        module.graph.erase_node(node)
    module.recompile()


def _is_mask(node: Node) -> bool:
    is_sample = node.target is ops._sample.default
    return is_sample and arguments_of(node)["distribution"] == "dropout_mask"


def _is_cheap(node: Node) -> bool:
    """Whether backward may compute the node again from its inputs."""
    return not node.meta.get(_IS_OWN_COPY) and (
        is_view(node) or is_elementwise(node) or node.target is torch.ops.aten.empty.memory_format
    )


def _is_size(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.SymInt)


def _made_from_masks_and_from_inputs(graph: Graph) -> tuple[set[Node], set[Node]]:
    """The nodes that cheap operators make from one mask alone, and those from any input tensor."""
    from_mask: set[Node] = set()
    from_input: set[Node] = set()
    for node in graph.nodes:
        if node.op == "placeholder" and not _is_size(node):
            from_input.add(node)
        # A tensor p may be as large as the mask, so saving it instead would gain nothing.
        elif _is_mask(node) and not any(map(arguments_of(node).get, TENSOR_PARAMETERS)):
            from_mask.add(node)
        elif _is_cheap(node):
            tensors = [each for each in node.all_input_nodes if not _is_size(each)]
            if len(tensors) == 1 and tensors[0] in from_mask:
                from_mask.add(node)
            if not from_input.isdisjoint(tensors):
                from_input.add(node)
    return from_mask, from_input


def _copy_key(mask: Node) -> None:
    key = arguments_of(mask)["key"]
    with mask.graph.inserting_before(mask):
        copy = mask.graph.call_function(torch.ops.aten.clone.default, (key,))
    copy.meta = {**mask.meta, "val": key.meta["val"].clone(), _IS_OWN_COPY: True}
    mask.update_arg(argument_names(mask.target).index("key"), copy)


def _save_keys_for_masks(graph: Graph, saved: list[Node], saved_sizes: list[Node]) -> None:
    """Saves what each mask can be computed from, in its place. No node is visited twice."""
    from_mask, from_input = _made_from_masks_and_from_inputs(graph)
    pending = [node for node in saved if node in from_mask]
    saved[:] = [node for node in saved if node not in from_mask]
    already_saved = {*saved, *saved_sizes}
    visited: set[Node] = set()
    while pending:
        if (node := pending.pop()) in visited:
            continue
        visited.add(node)
        # The caller may overwrite an input before backward.
        if node in from_mask and _is_mask(node) and arguments_of(node)["key"] in from_input:
            _copy_key(node)
        if node in from_mask or _is_cheap(node):
            pending += node.all_input_nodes
        elif node not in already_saved:
            (saved_sizes if _is_size(node) else saved).append(node)


@cache
def wrap() -> None:
    split = TRACING.split_joint_graph

    @wraps(split)
    def split_saving_draws(
        joint: GraphModule,
        saved: list[Node],
        saved_sym_nodes: list[Node],
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        _save_keys_for_masks(joint.graph, saved, saved_sym_nodes)
        # The split drops the saved values that backward does not use.
        unsaved = {*_forward_nodes(joint.graph, joint.graph)} - {*saved}
        saved += [node for node in _tripwires(joint.graph) if node in unsaved]
        forward, backward = split(joint, saved, saved_sym_nodes, *args, **kwargs)
        for node in _forward_nodes(backward.graph, joint.graph):
            if operator_of(node) in STATEFUL:
                _refuse()
        _disarm(forward)
        _disarm(backward)
        return forward, backward

    TRACING.replace("split_joint_graph", split_saving_draws)


def saved_for_backward(result: Tensor, graph: Graph) -> Tensor:
    """For the result of a stateful operator, while ``graph`` is being traced."""
    wrap()
    # Only a joint graph, of forward and backward together, has these inputs and is partitioned.
    is_joint = any(node.name.startswith("primals") for node in graph.find_nodes(op="placeholder"))
    return ops._tripwire(result) if is_joint else result


def register() -> None:
    registrations.define("_tripwire(Tensor draw) -> Tensor")
    registrations.impl("_tripwire", _refuse, "CompositeExplicitAutograd")
    torch.library.register_fake("paddle_rng::_tripwire", torch.empty_like, lib=registrations)
