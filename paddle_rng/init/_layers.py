"""The weights that Paddle's layers start with."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .._call import is_dtensor
from .._generator import Generator
from ._initializers import normal_, xavier_uniform_

_Model = TypeVar("_Model", bound=nn.Module)
_Rules = dict[str, Callable[[Tensor], object]]  # By parameter name, in the order of the draws.

_NORMS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.SyncBatchNorm,
    nn.InstanceNorm1d,
    nn.InstanceNorm2d,
    nn.InstanceNorm3d,
    nn.GroupNorm,
    nn.LayerNorm,
    nn.RMSNorm,
)


def _rewrite_whole(weight: Any, write: Callable[[Tensor], object]) -> None:
    """For a write to some rows. A DTensor's rows lie on several ranks, so it is gathered."""
    if not is_dtensor(weight):
        write(weight)
        return
    from torch.distributed.tensor import distribute_tensor

    # An offloaded shard is not where the mesh communicates.
    mesh, local = weight.device_mesh, weight.to_local()
    whole = weight.to(mesh.device_type).full_tensor().to(local.device)
    write(whole)
    local.copy_(distribute_tensor(whole, mesh, weight.placements).to_local())
    torch.autograd.graph.increment_version(weight)


def _rules_for(module: nn.Module, generator: Generator | torch.Generator | None) -> _Rules:
    xavier = partial(xavier_uniform_, generator=generator)
    linear = partial(xavier, transposed=True)
    zero = nn.init.zeros_
    if isinstance(module, nn.Linear):
        return {"weight": linear, "bias": zero}
    if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Conv3d):
        # Paddle does not divide the channels by the groups.
        std = math.sqrt(2 / max(1, module.in_channels * math.prod(module.kernel_size)))
        return {"weight": partial(normal_, std=std, generator=generator), "bias": zero}
    if isinstance(module, nn.ConvTranspose1d | nn.ConvTranspose2d | nn.ConvTranspose3d):
        return {"weight": xavier, "bias": zero}
    if isinstance(module, _NORMS):
        return {"weight": nn.init.ones_, "bias": zero}
    if isinstance(module, nn.Embedding):

        def embedding(weight: Tensor) -> None:
            xavier(weight)
            if module.padding_idx is not None:
                _rewrite_whole(weight, lambda whole: whole[module.padding_idx].zero_())

        return {"weight": embedding}
    if isinstance(module, nn.MultiheadAttention):
        # Paddle has three Linear layers where torch may have one matrix.
        return {
            "in_proj_weight": partial(
                _rewrite_whole, write=lambda w: list(map(linear, w.chunk(3)))
            ),
            **{f"{name}_proj_weight": linear for name in "qkv"},
            "in_proj_bias": zero,
        }
    return {}


@torch.no_grad()
def like_paddle(
    model: _Model, *, generator: Generator | torch.Generator | None = None, strict: bool = False
) -> _Model:
    """Give ``model`` the weights that the same layers start with in Paddle, and return it.

    Layers draw in the order in which they were registered, which must be the order in which the
    Paddle model creates them. A parameter with no rule is left as it is, and named in a warning;
    with ``strict``, in a ValueError before anything is drawn.
    """
    plan: dict[Tensor, Callable[[Tensor], object]] = {}
    for module in model.modules():
        own = dict(module.named_parameters(recurse=False))
        for name, rule in _rules_for(module, generator).items():
            if name in own:
                plan.setdefault(own[name], rule)  # A tied weight is drawn once.

    parameters = dict(model.named_parameters())
    if lazy := [name for name, p in parameters.items() if nn.parameter.is_lazy(p)]:
        raise ValueError(f"{', '.join(lazy)} have no shape yet: run the model once first")
    if unknown := [name for name, p in parameters.items() if p not in plan]:
        message = (
            f"like_paddle has no rule for {', '.join(unknown)}. If Paddle draws them, the layers "
            "after them differ too: initialise the parts in order, these with paddle_rng.init"
        )
        if strict:
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)

    for parameter, rule in plan.items():
        rule(parameter)
    for module in model.modules():
        if isinstance(module, _NORMS) and hasattr(module, "reset_running_stats"):
            module.reset_running_stats()  # type: ignore[operator]
    return model
