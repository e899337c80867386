"""The operators that draw, and questions about the nodes of a traced graph."""

from typing import Any

import torch
from torch.fx import Node

from .._extension.library import ops
from .._torch_private.names import TRACING
from .._torch_private.operators import Arguments, by_name

# These read the samples of the per_sample block in force, and move no source.
READS_SAMPLES = ops._sample_table.default, ops._sample_in_block.default, ops._row_keys.default
# These read a source that is in no tensor. torch neither merges nor drops an operator's *effect*.
EFFECTS = (
    ops._draw_global.default,
    ops._next_seed.default,
    ops._global_keys.default,
    ops._host_keys.default,
    *READS_SAMPLES,
)
STATEFUL = (*EFFECTS, ops._draw_from.default, ops._state_keys.default)
TENSOR_PARAMETERS = "first", "second", "third", "fourth", "fifth"  # Arguments of _sample.


def operator_of(node: Node) -> Any:
    """An operator with an effect or a mutation is called by a wrapper, as one of its arguments."""
    if node.target in (TRACING.with_effects, TRACING.with_mutation, TRACING.with_mutation_v2):
        return next(each for each in node.args if not isinstance(each, Node))
    return node.target


def arguments_of(node: Node) -> Arguments:
    """For a node that calls an operator without a wrapper."""
    return by_name(node.target, node.args, node.kwargs)


def is_view(node: Node) -> bool:
    return getattr(node.target, "is_view", False) is True


def is_elementwise(node: Node) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ()) or node.target in (
        ops._masked.default,
        torch.ops.aten.copy.default,
        TRACING.to_copy.default,
        torch.ops.prims.convert_element_type.default,
    )
