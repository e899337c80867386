"""Each is one draw over the whole tensor, with arguments computed as Paddle computes them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from typing_extensions import Unpack

from .. import _in_place
from .._options import SeedOptions


def _paddle_layout(tensor: Tensor, transposed: bool) -> Tensor:
    if transposed and tensor.dim() != 2:
        raise ValueError(f"transposed=True needs a matrix, got shape {tuple(tensor.shape)}")
    # In torch 2.11, t() would leave a DTensor's strided shards on the wrong axis.
    return tensor.transpose(0, 1) if transposed else tensor


@torch.no_grad()
def _fill(
    sampler: Callable[..., Tensor],
    tensor: Tensor,
    parameters: tuple[float, ...],
    transposed: bool,
    options: SeedOptions,
) -> Tensor:
    sampler(_paddle_layout(tensor, transposed), *parameters, **options)
    return tensor


def _fans(tensor: Tensor, transposed: bool) -> tuple[int, int]:
    # A size of zero counts as one: there is nothing to scale then.
    shape = [max(size, 1) for size in _paddle_layout(tensor, transposed).shape] or [1]
    if len(shape) <= 2:
        return shape[0], shape[-1]
    return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])


def _fan(name: str, given: float | None, inferred: int) -> float:
    if given is not None and not given > 0:
        raise ValueError(f"{name} must be positive, got {given}")
    return inferred if given is None else given


def _fan_sum(
    tensor: Tensor, fan_in: float | None, fan_out: float | None, transposed: bool
) -> float:
    inferred_in, inferred_out = _fans(tensor, transposed)
    return _fan("fan_in", fan_in, inferred_in) + _fan("fan_out", fan_out, inferred_out)


def _kaiming_fan(tensor: Tensor, fan_in: float | None, mode: str, transposed: bool) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    if mode == "fan_out" and fan_in is not None:
        raise ValueError(f"fan_in={fan_in} has no use with mode='fan_out'")
    return _fan("fan_in", fan_in, _fans(tensor, transposed)[mode == "fan_out"])


def _gain(nonlinearity: str, negative_slope: float) -> float:
    # Paddle's gains are torch's, under a few more names.
    name = "linear" if nonlinearity.removesuffix("_transpose") != nonlinearity else nonlinearity
    return nn.init.calculate_gain(name, float(negative_slope))  # type: ignore[arg-type]


def uniform_(
    tensor: Tensor,
    low: float = -1.0,
    high: float = 1.0,
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """``paddle.nn.initializer.Uniform``."""
    return _fill(_in_place.uniform_, tensor, (low, high), transposed, options)


def normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """``paddle.nn.initializer.Normal``."""
    return _fill(_in_place.normal_, tensor, (mean, std), transposed, options)


def truncated_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """``paddle.nn.initializer.TruncatedNormal``. The bounds are absolute."""
    return _fill(_in_place.truncated_normal_, tensor, (mean, std, a, b), transposed, options)


def xavier_uniform_(
    tensor: Tensor,
    fan_in: float | None = None,
    fan_out: float | None = None,
    gain: float = 1.0,
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """``paddle.nn.initializer.XavierUniform``."""
    limit = gain * math.sqrt(6 / _fan_sum(tensor, fan_in, fan_out, transposed))
    return uniform_(tensor, -limit, limit, transposed=transposed, **options)


def xavier_normal_(
    tensor: Tensor,
    fan_in: float | None = None,
    fan_out: float | None = None,
    gain: float = 1.0,
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """``paddle.nn.initializer.XavierNormal``."""
    std = gain * math.sqrt(2 / _fan_sum(tensor, fan_in, fan_out, transposed))
    return normal_(tensor, 0.0, std, transposed=transposed, **options)


def kaiming_uniform_(
    tensor: Tensor,
    fan_in: float | None = None,
    negative_slope: float = 0.0,
    nonlinearity: str = "relu",
    mode: str = "fan_in",
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """``paddle.nn.initializer.KaimingUniform``."""
    fan = _kaiming_fan(tensor, fan_in, mode, transposed)
    limit = _gain(nonlinearity, negative_slope) * math.sqrt(3 / fan)
    return uniform_(tensor, -limit, limit, transposed=transposed, **options)


def kaiming_normal_(
    tensor: Tensor,
    fan_in: float | None = None,
    negative_slope: float = 0.0,
    nonlinearity: str = "relu",
    mode: str = "fan_in",
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """``paddle.nn.initializer.KaimingNormal``."""
    fan = _kaiming_fan(tensor, fan_in, mode, transposed)
    std = _gain(nonlinearity, negative_slope) / math.sqrt(fan)
    return normal_(tensor, 0.0, std, transposed=transposed, **options)
