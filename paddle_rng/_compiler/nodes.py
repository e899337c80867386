"""Questions about the nodes of a graph that has been traced for a compiler."""

from typing import Any

import torch
from torch.fx import Node

from .._extension.library import ops

_WRAPPERS = "with_effects", "auto_functionalized", "auto_functionalized_v2"


def operator_of(node: Node) -> Any:
    """An operator with an effect or a mutation is an argument of the node's own."""
    if getattr(node.target, "__name__", "") in _WRAPPERS:
        return next(each for each in node.args if not isinstance(each, Node))
    return node.target


def is_view(node: Node) -> bool:
    return getattr(node.target, "is_view", False) is True


def is_elementwise(node: Node) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ()) or node.target in (
        ops._masked.default,
        torch.ops.aten.copy.default,
        torch.ops.aten._to_copy.default,
        torch.ops.prims.convert_element_type.default,
    )
