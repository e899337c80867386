"""Attention with its weights in memory, for second derivatives and for DTensors."""

import math
from typing import Any

import torch
from torch import Tensor

from .._extension.library import ops
from .._samplers.sharded import without_partial
from .._torch_private.checked import locate
from .._torch_private.names import DTENSOR
from .._torch_private.operators import argument_names


def _as_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """What the mask adds to the scores."""
    if mask.dtype != torch.bool:
        return mask
    return torch.full_like(mask, -math.inf, dtype=dtype).masked_fill_(mask, 0)


def _causal_mask(query: Tensor, key: Tensor) -> Tensor:
    return torch.ones(query.shape[2], key.shape[2], dtype=torch.bool, device=query.device).tril()


def _weights_and_values(
    query: Tensor, key: Tensor, value: Tensor, masks: list[Tensor], scale: float
) -> tuple[Tensor, Tensor]:
    """For each head of the query, and in float32 unless torch's own form would keep the dtype."""
    if not torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed():
        wide = torch.promote_types(query.dtype, torch.float32)
        query, key, value = (each.to(wide) for each in (query, key, value))
    if query.shape[1] != key.shape[1]:
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = (query * scale) @ key.mT
    for mask in masks:
        scores = scores + _as_bias(mask, query.dtype)
    sees_nothing = scores.isneginf().all(-1, keepdim=True)  # As in torch, such a row gives 0.
    weights = scores.masked_fill(sees_nothing, 0).softmax(-1).masked_fill(sees_nothing, 0)
    return weights.to(value.dtype), value


def second_derivative(*arguments: Any) -> tuple[Tensor, ...]:
    """The derivative of ``_attention_backward`` by its ``grad``, query, key, value and bias.

    The last is empty if there is no bias.
    """
    d_gradients = [each for each in arguments[:4] if each is not None]
    *given, keys, samples, shifts, p, is_causal, scale = arguments[4:]
    has_third = torch.is_grad_enabled()
    with torch.enable_grad():
        # One tensor may be passed twice, as key and value. Each use needs its own gradient.
        d_output, query, key, value, *masks = (
            x.view_as(x) if has_third and x.requires_grad else x.detach().requires_grad_()
            for x in given
            if x is not None
        )
        inputs = d_output, query, key, value, *masks
        masks += [_causal_mask(query, key)] if is_causal else []
        weights, values = _weights_and_values(query, key, value, masks, scale)
        request = "dropout_mask", weights.shape, None, [p], 0, 0, keys, *[None] * 5
        kept = ops._sample(weights.new_empty(0, dtype=torch.uint8), *request, 0, samples, shifts)
        output = (ops._masked(weights, kept, p, False) @ values).to(query.dtype)
        wanted = inputs[1 : 1 + len(d_gradients)]
        gradients = torch.autograd.grad(output, wanted, d_output, create_graph=True)
    found = torch.autograd.grad(gradients, inputs, d_gradients, create_graph=has_third)
    return (*found, query.new_empty(0))[:5]


def refuse_context_parallelism(query: Any) -> None:
    """Context parallelism shows in DTensor's handlers for fused attention. torch replaces their
    table to add those, so it is looked up anew."""
    handlers = getattr(*locate(DTENSOR.paths["handlers"]))
    routed = torch.ops.aten.scaled_dot_product_attention.default
    has_ring = any("dropout_p" in argument_names(op) for op in handlers if op is not routed)
    if has_ring and any(getattr(each, "dim", None) == 2 for each in query.placements):
        raise RuntimeError(
            "paddle_rng cannot apply dropout to causal or masked attention under context "
            "parallelism, which may have reordered the tokens. Call "
            'pr.take_over_torch(attention="torch"), which keeps the ring attention of torch'
        )


# torch 2.11's own steps between a DTensor and its shard would lose a second derivative in silence.
# These two are each other's derivatives. `own` is a shard's placements, `d_own` its gradient's.
class _ToShard(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, own: Any, d_own: Any) -> Any:
        context.way_back = x.device_mesh, d_own, own, without_partial(x)
        shard = x.detach().redistribute(x.device_mesh, own).to_local()
        return shard.view_as(shard)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return _FromShard.apply(gradient, *context.way_back), None, None


class _FromShard(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, shard: Tensor, mesh: Any, own: Any, d_own: Any, result: Any) -> Any:
        from torch.distributed.tensor import DTensor

        context.way_back = d_own, own
        return DTensor.from_local(shard.detach().contiguous(), mesh, own).redistribute(mesh, result)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return _ToShard.apply(gradient, *context.way_back), None, None, None, None


def on_dtensors(
    query: Any,
    key: Any,
    value: Any,
    mask: Any,
    is_causal: bool,
    p: float,
    scale: float | None,
    layout: list[int],
) -> Tensor:
    """Each rank makes the weights of its own queries. torch's form would mix a plain causal mask
    with DTensors, and merge the batch with sharded heads."""
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    mesh = query.device_mesh
    cuts = [c if type(c) is Shard and c.dim < 3 else Replicate() for c in query.placements]
    for dim in range(3):
        shards = math.prod(mesh.size(axis) for axis, cut in enumerate(cuts) if cut == Shard(dim))
        # Only an even cut lets a shard tell the whole's size. The keys' heads are the groups.
        if (key if dim == 1 else query).shape[dim] % shards:
            cuts = [Replicate() if cut == Shard(dim) else cut for cut in cuts]

    def part(x: Any, shared_axes: list[int]) -> Any:
        """What this rank's queries need of ``x``. Along the shared axes that is all of it."""
        own = [Replicate() if any(map(cut.is_shard, shared_axes)) else cut for cut in cuts]
        d_own = [mine if mine == cut else Partial() for mine, cut in zip(own, cuts, strict=True)]
        return _ToShard.apply(x, own, d_own)

    def whole(local: Tensor) -> Any:
        return _FromShard.apply(local, mesh, cuts, cuts, cuts)

    masks = [] if mask is None else [mask]
    masks += [DTensor.from_local(_causal_mask(query, key), mesh)] if is_causal else []
    masks = [each[(None,) * (4 - each.dim())] for each in masks]
    masks = [
        part(x, [axis for axis in range(3) if x.shape[axis] < query.shape[axis]]) for x in masks
    ]
    inputs = part(query, []), part(key, [2]), part(value, [2])
    scale = 1 / math.sqrt(int(query.shape[3])) if scale is None else scale
    weights, values = _weights_and_values(*inputs, masks, scale)
    kept = part(torch.dropout(whole(weights), p, True), [])
    output: Tensor = whole((kept @ values).to(query.dtype))
    return output.permute(layout).contiguous().permute([layout.index(axis) for axis in range(4)])
