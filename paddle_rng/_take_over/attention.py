"""Attention with the portable stream's dropout, by Triton's kernels.

csrc/torch/operators/attention.cpp defines the operators, and ties each to its derivative.
"""

import math
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._compiler.guards import source_in_force
from .._extension.library import control, ops
from .._samplers.call import is_dtensor
from .._samplers.keys import next_key
from .._sources.records import recorded_as
from .._torch_private.eager import not_compiled
from .._torch_private.names import TAKE_OVER
from .attention_weights import (
    as_bias,
    on_dtensors,
    refuse_context_parallelism,
    scale_or_default,
    second_derivative,
)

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
    has_samples: bool  # These two are of per_sample.
    has_positions: bool
    rows_start_blocks: bool  # If a row does not start a Philox block, its mask costs double.


@cache
def _kernel(name: str) -> Any:
    from . import attention_kernels

    return getattr(attention_kernels, name)


class _Launches:
    def __init__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        bias: Tensor | None,
        keys: Tensor,
        samples: Tensor | None,
        shifts: Tensor | None,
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
            has_samples=samples is not None,
            has_positions=shifts is not None,
            rows_start_blocks=length % 4 == 0 or samples is not None,
        )
        bias = query if bias is None else bias.expand(batch, heads, queries, length)
        self.inputs = query, key, value, bias
        sizes = heads, heads // key.shape[1], queries, length
        words = ((keys if each is None else each).contiguous() for each in (keys, samples, shifts))
        self.numbers = (*words, int(p * 2**32)), sizes, scale, 1 / (1 - p)

    def run(
        self, name: str, owned: Tensor, matrices: list[Tensor], per_row: Sequence[Tensor]
    ) -> None:
        """Launches the named kernel, with a Triton program for each tile of ``owned``."""
        batch, heads, length, _ = owned.shape
        programs = batch * heads * math.ceil(length / self.plan.rows)
        with_strides = [(each, each.stride()) for each in (*self.inputs, *matrices)]
        with torch.cuda.device_of(owned):
            _kernel(name)[(programs,)](
                *with_strides, *per_row, *self.numbers, self.plan, **_TRITON_OPTIONS
            )


def _new_results(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    keys: Tensor,
    samples: Tensor | None,
    shifts: Tensor | None,
    p: float,
    is_causal: bool,
    scale: float,
    layout: list[int] | tuple[int, ...] = (0, 1, 2, 3),
) -> tuple[Tensor, Tensor]:
    batch, heads, queries, _ = shape = query.shape
    output = torch.empty_permuted(shape, layout, dtype=query.dtype, device=query.device)
    return output, query.new_empty(2, batch, heads, queries, dtype=torch.float32)


def _new_gradients(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The efficient kernel of torch lays them out as its output, and the others as the inputs."""
    output, inputs = arguments[1], arguments[3:6]
    is_efficient = inputs[0].is_contiguous() and not output.is_contiguous()
    query, key, value = (
        x.new_empty(x.transpose(1, 2).shape).transpose(1, 2)
        if is_efficient
        else torch.empty_like(x)
        for x in inputs
    )
    return query, key, value


@not_compiled
def _forward(query: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    """The result, and the two numbers for each row from which backward gets its weights."""
    output, rows = _new_results(query, *rest)
    _Launches(query, *rest[:9]).run("attend", query, [output], rows.unbind())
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
torch.library.impl(
    "paddle_rng::_attention_double_backward", "CompositeImplicitAutograd", second_derivative
)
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


def _has_usual_shapes(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_grouped: bool
) -> bool:
    """Four axes that agree, but that heads may share keys and the mask may broadcast."""
    if not query.dim() == key.dim() == value.dim() == 4:
        return False
    (batch, heads, queries, width), (_, key_heads, length, value_width) = query.shape, value.shape
    whole = batch, heads, queries, length
    return (
        key.shape == (batch, key_heads, length, width)
        and value.shape == (batch, key_heads, length, value_width)
        and (heads % key_heads == 0 if is_grouped else key_heads in (1, heads))
        and (
            mask is None
            or (
                mask.device == query.device
                and 2 <= mask.dim() <= 4
                and all(a in (1, b) for a, b in zip(mask.shape[::-1], whole[::-1], strict=False))
            )
        )
    )


def _is_ordinary(tensor: Tensor | None) -> bool:
    """Not a DTensor or the like, and with no derivative in forward mode."""
    return tensor is None or not (
        hasattr(tensor, "__tensor_flatten__") or unpack_dual(tensor).tangent is not None
    )


def _unexpanded(mask: Tensor) -> Tensor:
    """With size 1 along each axis that repeats one element."""
    if 0 not in mask.stride():
        return mask
    return mask[tuple(slice(1 if stride == 0 else None) for stride in mask.stride())]


def _sample_tables(like: Tensor, shape: Sequence[int]) -> tuple[Tensor | None, Tensor | None]:
    """See SampleTables in csrc/torch/placement.h. The same ones serve every head."""

    def table(axes: int) -> Any:
        return ops._sample_table(like, shape, None, axes, control.attention_hint, None, 0, None)

    source = source_in_force()
    if source.has_positions:
        return table(axes=3), table(axes=0)
    return table(axes=1) if source.is_per_sample else None, None


@not_compiled
def fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    p: float,
    is_causal: bool,
    scale: float | None,
    is_grouped: bool,
    layout: list[int],
    may_fuse: bool,
) -> Tensor | None:
    """None leaves the call to torch's written-out form, which also raises torch's errors."""
    if is_dtensor(query):
        if is_causal or mask is not None:
            refuse_context_parallelism(query)
        are_all = all(is_dtensor(each) for each in (key, value, mask) if each is not None)
        if are_all and _has_usual_shapes(query, key, value, mask, is_grouped):
            return on_dtensors(query, key, value, mask, p, is_causal, scale, layout)
    can_fuse = (
        may_fuse
        and has_kernels(query.device)
        and not (torch.compiler.is_exporting() or TAKE_OVER.is_transformed())
        and p < 1
        and query.dtype in (torch.float16, torch.bfloat16, torch.float32)
        and (mask is None or not mask.requires_grad)
        and all(map(_is_ordinary, (query, key, value, mask)))
        and _has_usual_shapes(query, key, value, mask, is_grouped)
        and value.shape[3] == query.shape[3] <= _WIDEST_HEAD
    )
    if not can_fuse:
        return None
    bias = None if mask is None else as_bias(_unexpanded(mask), query.dtype)
    batch, heads, queries, _ = query.shape
    scale = scale_or_default(scale, query)
    # The record is that of the written-out form.
    with recorded_as("dropout", (batch, heads, queries, key.shape[2]), torch.float32):
        keys = next_key(query.device)
    tables = _sample_tables(keys, (batch, 1, queries, key.shape[2]))
    output, _ = ops._attention(query, key, value, bias, keys, *tables, p, is_causal, scale, layout)
    return output  # type: ignore[no-any-return]
