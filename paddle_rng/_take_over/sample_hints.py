"""Tells pr.per_sample where the samples are, for the calls whose draws' shapes do not show it.

torch draws on the values of a jagged tensor, and its MultiheadAttention joins batch and heads.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._compiler.guards import fact_of_source
from .._extension.library import control
from .._torch_private.functions import standing_in
from .._torch_private.names import JAGGED
from .._torch_private.operators import ragged_axis_of


def _with_offsets(kind: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    draw = partial(kind.__torch_dispatch__, op, types, args, kwargs)
    if not fact_of_source("is_per_sample"):
        return draw()
    x = next(each for each in (*args, *kwargs.values()) if isinstance(each, kind))
    ragged_axis = ragged_axis_of(x) - 1  # Among the axes of its values.
    return control.call_with_hint(draw, 0, x.offsets(), ragged_axis)


def _as_attention(function: Any, *args: Any, **kwargs: Any) -> Any:
    if not fact_of_source("is_per_sample"):
        return function(*args, **kwargs)
    attend = partial(function, *args, **kwargs)
    return control.call_with_hint(attend, control.attention_hint, None, 0)


def _padded(x: Any) -> tuple[Tensor, Tensor]:
    """Attention's input with zeros after each sample, and which of its tokens are real."""
    by_tokens = x.transpose(1, 2).contiguous()
    padded = by_tokens.to_padded_tensor(0)
    lengths = by_tokens.offsets().diff()
    return padded.transpose(1, 2), torch.arange(padded.shape[1], device=x.device) < lengths[:, None]


def _jagged_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    inputs = query, key, value
    options: dict[str, Any] = {"scale": scale, "enable_gqa": enable_gqa}
    is_usual = attn_mask is None and all(x.is_nested and x.dim() == 4 for x in inputs)
    if not (dropout_p and is_usual and fact_of_source("is_per_sample")):
        return JAGGED.attention(*inputs, attn_mask, dropout_p, is_causal, **options)
    if query.lengths() is not None:
        raise ValueError("pr.per_sample needs a query without holes: call contiguous() on it")
    (queries, _), (keys, is_real), (values, _) = map(_padded, inputs)
    mask = is_real[:, None, None]
    if is_causal:
        mask = mask & mask.new_ones(queries.shape[2], keys.shape[2]).tril()
    padded = F.scaled_dot_product_attention(queries, keys, values, mask, dropout_p, **options)
    sizes = {"max_seqlen": queries.shape[2], "sum_S": query.transpose(1, 2).values().shape[0]}
    return JAGGED.from_padded(padded.transpose(1, 2), query.offsets(), **sizes).transpose(1, 2)


@contextmanager
def following_samples(operators: Iterable[Any], library: torch.library.Library) -> Iterator[None]:
    for op in operators:
        torch.library.register_torch_dispatch(op, JAGGED.NestedTensor, _with_offsets, lib=library)
    with (
        JAGGED.replaced("attention", _jagged_attention),
        standing_in(F, "multi_head_attention_forward", _as_attention),
    ):
        yield
