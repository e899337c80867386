"""Attention with the portable stream's dropout, by Triton's kernels.

csrc/torch/operators/attention.cpp defines the two operators, and ties one to the other.
"""

import math
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._extension.library import control, ops
from .._samplers.keys import keys_of_next_draw
from .._sources.records import recorded_as
from .._torch_private.eager import not_compiled
from .._torch_private.names import TAKE_OVER

_WIDEST_HEAD = 256
# Triton 3.9 warns unless it is told whether to fuse multiplications with additions.
_TRITON_OPTIONS = {"num_warps": 4, "num_stages": 2, "enable_fp_fusion": True}


class _Plan(NamedTuple):
    """What a kernel is compiled for."""

    rows: int  # A tile's queries.
    columns: int  # Its keys.
    width: int
    is_causal: bool
    has_bias: bool
    has_many_keys: bool
    rows_start_blocks: bool  # If a row does not start a Philox block, its mask costs double.


class _Launches:
    def __init__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        bias: Tensor | None,
        keys: Tensor,
        p: float,
        is_causal: bool,
        scale: float,
    ) -> None:
        (batch, heads, queries, width), length = query.shape, key.shape[2]
        # A tile must fit in 99 KiB of shared memory, the least of any card from Ampere on.
        # Products in float32 need more of it.
        load = width * (4 if query.dtype == torch.float32 else 1)
        tile = 64 if load <= 128 else 32 if load <= 256 else 16
        self.plan = _Plan(
            rows=tile,
            columns=tile,
            width=width,
            is_causal=is_causal,
            has_bias=bias is not None,
            has_many_keys=keys.dim() > 1,
            rows_start_blocks=length % 4 == 0,
        )
        bias = query if bias is None else bias.expand(batch, heads, queries, length)
        self.inputs = query, key, value, bias
        sizes = heads, heads // key.shape[1], queries, length
        self.numbers = (keys.contiguous(), int(p * 2**32)), sizes, scale, 1 / (1 - p)

    def run(
        self, name: str, owned: Tensor, matrices: list[Tensor], per_row: Sequence[Tensor]
    ) -> None:
        """Launches the named kernel, with a Triton program for each tile of ``owned``."""
        from . import attention_kernels

        programs = owned.shape[0] * owned.shape[1] * math.ceil(owned.shape[2] / self.plan.rows)
        with_strides = [(each, each.stride()) for each in (*self.inputs, *matrices)]
        with torch.cuda.device_of(owned):
            getattr(attention_kernels, name)[(programs,)](
                *with_strides, *per_row, *self.numbers, self.plan, **_TRITON_OPTIONS
            )


def _new_results(query: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    """As in torch, the output has the query's layout if the query's last axis is contiguous."""
    output = torch.empty_like(query) if query.stride(3) == 1 else query.new_empty(query.shape)
    return output, query.new_empty((2, *query.shape[:3]), dtype=torch.float32)


def _new_gradients(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    query, key, value = map(torch.empty_like, arguments[3:6])
    return query, key, value


@not_compiled
def _forward(query: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    """The result, and the two numbers for each row from which backward gets its weights."""
    output, rows = _new_results(query)
    _Launches(query, *rest).run("attend", query, [output], rows.unbind())
    return output, rows


@not_compiled
def _backward(
    d_output: Tensor, output: Tensor, rows: Tensor, *inputs: Any
) -> tuple[Tensor, Tensor, Tensor]:
    d_query, d_key, d_value = _new_gradients(d_output, output, rows, *inputs)
    tops, inverses = rows.unbind()
    launches, per_row = _Launches(*inputs), (tops, inverses, torch.empty_like(tops))
    launches.run("query_gradient", d_query, [output, d_output, d_query], per_row)
    launches.run("key_and_value_gradients", d_key, [d_output, d_key, d_value], per_row)
    return d_query, d_key, d_value


torch.library.impl("paddle_rng::_attention", "default", _forward)
torch.library.impl("paddle_rng::_attention_backward", "default", _backward)
torch.library.register_fake("paddle_rng::_attention", _new_results)
torch.library.register_fake("paddle_rng::_attention_backward", _new_gradients)


@cache
def has_kernels(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and control.has_cuda
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and find_spec("triton") is not None
    )


def _fits(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, is_grouped: bool) -> bool:
    if query.dim() != 4 or key.dim() != 4 or key.shape != value.shape:
        return False
    (batch, heads, queries, width), (_, key_heads, length, _) = query.shape, key.shape
    whole = batch, heads, queries, length
    return (
        query.dtype in (torch.float16, torch.bfloat16, torch.float32)
        and (key.shape[0], key.shape[3]) == (batch, width)
        and width <= _WIDEST_HEAD
        and (heads % key_heads == 0 if is_grouped else heads == key_heads)
        and (
            bias is None
            or (
                bias.device == query.device
                and not bias.requires_grad
                and 2 <= bias.dim() <= 4
                and all(a in (1, b) for a, b in zip(bias.shape[::-1], whole[::-1], strict=False))
            )
        )
    )


def _is_ordinary(tensor: Tensor | None) -> bool:
    """Not a DTensor or the like, and with no derivative in forward mode."""
    return tensor is None or not (
        hasattr(tensor, "__tensor_flatten__") or unpack_dual(tensor).tangent is not None
    )


@not_compiled
def fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    p: float,
    is_causal: bool,
    scale: float | None,
    is_grouped: bool,
) -> Tensor | None:
    """None leaves the call to the written-out form, which also raises torch's errors."""
    backends = torch.backends.cuda
    can_fuse = (
        has_kernels(query.device)
        and (backends.flash_sdp_enabled() or backends.mem_efficient_sdp_enabled())
        and not (torch.compiler.is_exporting() or TAKE_OVER.is_transformed())
        and p < 1
        and all(map(_is_ordinary, (query, key, value, bias)))
        and _fits(query, key, value, bias, is_grouped)
    )
    if not can_fuse:
        return None
    scale = 1 / math.sqrt(int(query.shape[3])) if scale is None else scale
    with recorded_as(
        "dropout", (*query.shape[:3], key.shape[2]), torch.float32
    ):  # As if written out.
        keys = keys_of_next_draw(query.device, query.shape[0])
    output: Tensor = ops._attention(query, key, value, bias, keys, p, is_causal, scale)[0]
    return output
