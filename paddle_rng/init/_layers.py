"""The weights that each of Paddle's layers starts with."""

import math
import re
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from .._sources.generator import Generator
from ._initializers import normal_, rewrite_whole, uniform_, xavier_uniform_

Rule = Callable[[Tensor], object]  # Fills a parameter.
Source = Generator | torch.Generator | None

_RECURRENT = re.compile(r"(weight|bias)_(ih|hh|hr)(_l\d+(_reverse)?)?")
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


def is_a(module: nn.Module, library: str, name: str) -> bool:
    """``isinstance`` for a class of a library that need not be installed."""
    return any(
        kind.__name__ == name and kind.__module__.partition(".")[0] == library
        for kind in type(module).__mro__
    )


def default_rules(module: nn.Module, generator: Source) -> dict[str, Rule]:
    """For the parameters of ``module`` itself, by name, in the order of Paddle's draws."""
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
    # transformers' Conv1D is a Linear that is stored as Paddle stores it.
    if isinstance(module, nn.Embedding | nn.Bilinear) or is_a(module, "transformers", "Conv1D"):
        return {"weight": xavier, "bias": zero}
    if isinstance(module, _NORMS):
        return {"weight": nn.init.ones_, "bias": zero}
    if isinstance(module, nn.PReLU):
        return {"weight": partial(nn.init.constant_, val=0.25)}
    if isinstance(module, nn.RNNBase | nn.RNNCellBase):
        bound = 1 / math.sqrt(max(1, module.hidden_size))
        within = partial(uniform_, low=-bound, high=bound, generator=generator)
        # Order and layout are torch's, but for an LSTM's projection. A parameter that pruning or
        # a subclass has added is not Paddle's.
        return {
            name: partial(within, transposed=name.startswith("weight_hr"))
            for name, _ in module.named_parameters(recurse=False)
            if _RECURRENT.fullmatch(name)
        }
    if isinstance(module, nn.MultiheadAttention):
        # Paddle has three Linear layers where torch may have one matrix.
        return {
            "in_proj_weight": partial(rewrite_whole, write=lambda w: list(map(linear, w.chunk(3)))),
            **{f"{name}_proj_weight": linear for name in "qkv"},
            "in_proj_bias": zero,
        }
    return {}


def zero_padding_row(module: nn.Module, weight: Tensor) -> None:
    """Paddle's Embedding does this after any initialiser."""
    row = module.padding_idx if isinstance(module, nn.Embedding) else None
    if row is not None and weight is module.weight:
        rewrite_whole(weight, lambda whole: whole[row].zero_())


def reset_statistics(module: nn.Module) -> None:
    if isinstance(module, _NORMS) and hasattr(module, "reset_running_stats"):
        module.reset_running_stats()  # type: ignore[operator]
