"""Each is one draw over the whole tensor, with arguments computed as Paddle computes them."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn
from typing_extensions import Unpack

from .._samplers import in_place
from .._samplers.call import is_dtensor
from .._samplers.every_stream import gaussian
from .._samplers.options import SeedOptions, with_keywords_described


def rewrite_whole(weight: Any, write: Callable[[Tensor], object]) -> None:
    """For a write that is not one draw. A DTensor lies on several ranks, so it is gathered."""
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
    name = "linear" if nonlinearity.endswith("_transpose") else nonlinearity
    return nn.init.calculate_gain(name, float(negative_slope))  # type: ignore[arg-type]


@with_keywords_described
def uniform_(
    tensor: Tensor,
    low: float = -1.0,
    high: float = 1.0,
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """Fill a tensor as Paddle's ``Uniform`` initialiser does, and return it.

    Args:
        tensor: The tensor to fill.
        low: The least value.
        high: The bound above.
        transposed: Whether it is a matrix that is stored as ``torch.nn.Linear`` stores its weight.
            That is the transpose of Paddle's.

    >>> weight = pr.init.uniform_(torch.nn.Linear(4, 8).weight, -0.1, 0.1, transposed=True)
    >>> bool(weight.abs().max() <= 0.1)
    True
    """
    return _fill(in_place.uniform_, tensor, (low, high), transposed, options)


@with_keywords_described
def normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """Fill a tensor as Paddle's ``Normal`` initialiser does, and return it.

    Args:
        tensor: The tensor to fill.
        mean: The mean.
        std: The standard deviation.
        transposed: Whether it is a matrix that is stored as ``torch.nn.Linear`` stores its weight.
            That is the transpose of Paddle's.

    >>> round(pr.init.normal_(torch.empty(300, 300), std=0.02).std().item(), 3)
    0.02
    """
    return _fill(in_place.normal_, tensor, (mean, std), transposed, options)


@with_keywords_described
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
    """Fill a tensor as Paddle's ``TruncatedNormal`` initialiser does, and return it.

    Args:
        tensor: The tensor to fill.
        mean: The mean before truncation.
        std: The standard deviation before truncation.
        a: The least value. The bounds are absolute, and not multiples of ``std``.
        b: The greatest value.
        transposed: Whether it is a matrix that is stored as ``torch.nn.Linear`` stores its weight.
            That is the transpose of Paddle's.

    >>> bool(pr.init.truncated_normal_(torch.empty(1000)).abs().max() <= 2)
    True
    """
    return _fill(in_place.truncated_normal_, tensor, (mean, std, a, b), transposed, options)


@with_keywords_described
def xavier_uniform_(
    tensor: Tensor,
    fan_in: float | None = None,
    fan_out: float | None = None,
    gain: float = 1.0,
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """Fill a tensor as Paddle's ``XavierUniform`` initialiser does, and return it.

    The values are uniform within ``gain * sqrt(6 / (fan_in + fan_out))`` of zero.

    Args:
        tensor: The tensor to fill.
        fan_in: The number of inputs of a unit. ``help(pr.init)`` gives the default.
        fan_out: The same for its outputs. Both must be positive.
        gain: A factor for all values.
        transposed: Whether it is a matrix that is stored as ``torch.nn.Linear`` stores its weight.
            That is the transpose of Paddle's.

    >>> round(pr.init.xavier_uniform_(torch.empty(200, 400)).max().item(), 2)
    0.1
    """
    limit = gain * math.sqrt(6 / _fan_sum(tensor, fan_in, fan_out, transposed))
    return uniform_(tensor, -limit, limit, transposed=transposed, **options)


@with_keywords_described
def xavier_normal_(
    tensor: Tensor,
    fan_in: float | None = None,
    fan_out: float | None = None,
    gain: float = 1.0,
    *,
    transposed: bool = False,
    **options: Unpack[SeedOptions],
) -> Tensor:
    """Fill a tensor as Paddle's ``XavierNormal`` initialiser does, and return it.

    The values are normal, with a deviation of ``gain * sqrt(2 / (fan_in + fan_out))``.

    Args:
        tensor: The tensor to fill.
        fan_in: The number of inputs of a unit. ``help(pr.init)`` gives the default.
        fan_out: The same for its outputs. Both must be positive.
        gain: A factor for all values.
        transposed: Whether it is a matrix that is stored as ``torch.nn.Linear`` stores its weight.
            That is the transpose of Paddle's.

    >>> round(pr.init.xavier_normal_(torch.empty(100, 100)).std().item(), 2)
    0.1
    """
    std = gain * math.sqrt(2 / _fan_sum(tensor, fan_in, fan_out, transposed))
    return normal_(tensor, 0.0, std, transposed=transposed, **options)


@with_keywords_described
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
    """Fill a tensor as Paddle's ``KaimingUniform`` initialiser does, and return it.

    The values are uniform within ``gain * sqrt(3 / fan)`` of zero.

    Args:
        tensor: The tensor to fill.
        fan_in: The number of inputs of a unit. ``help(pr.init)`` gives the default.
        negative_slope: That of a leaky ReLU.
        nonlinearity: The gain is ``torch.nn.init.calculate_gain(nonlinearity, negative_slope)``.
        mode: Which fan counts: "fan_in" or "fan_out".
        transposed: Whether it is a matrix that is stored as ``torch.nn.Linear`` stores its weight.
            That is the transpose of Paddle's.

    >>> round(pr.init.kaiming_uniform_(torch.empty(600, 100)).max().item(), 2)
    0.1
    """
    fan = _kaiming_fan(tensor, fan_in, mode, transposed)
    limit = _gain(nonlinearity, negative_slope) * math.sqrt(3 / fan)
    return uniform_(tensor, -limit, limit, transposed=transposed, **options)


@with_keywords_described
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
    """Fill a tensor as Paddle's ``KaimingNormal`` initialiser does, and return it.

    The values are normal, with a deviation of ``gain / sqrt(fan)``.

    Args:
        tensor: The tensor to fill.
        fan_in: The number of inputs of a unit. ``help(pr.init)`` gives the default.
        negative_slope: That of a leaky ReLU.
        nonlinearity: The gain is ``torch.nn.init.calculate_gain(nonlinearity, negative_slope)``.
        mode: Which fan counts: "fan_in" or "fan_out".
        transposed: Whether it is a matrix that is stored as ``torch.nn.Linear`` stores its weight.
            That is the transpose of Paddle's.

    >>> round(pr.init.kaiming_normal_(torch.empty(200, 100)).std().item(), 2)
    0.1
    """
    fan = _kaiming_fan(tensor, fan_in, mode, transposed)
    std = _gain(nonlinearity, negative_slope) / math.sqrt(fan)
    return normal_(tensor, 0.0, std, transposed=transposed, **options)


@with_keywords_described
@torch.no_grad()
def orthogonal_(
    tensor: Tensor, gain: float = 1.0, *, transposed: bool = False, **options: Unpack[SeedOptions]
) -> Tensor:
    """Fill a tensor as Paddle's ``Orthogonal`` initialiser does, and return it.

    The tensor must be floating, and have at least two axes. Seen as a matrix with one row for each
    entry of its first axis, it gets orthogonal rows or columns, whichever are fewer. The draw is
    exact, but the QR decomposition that follows rounds differently in each library and on each
    device.

    Args:
        tensor: The tensor to fill.
        gain: The length of those rows or columns.
        transposed: Whether it is a matrix that is stored as ``torch.nn.Linear`` stores its weight.
            That is the transpose of Paddle's.

    >>> weight = pr.init.orthogonal_(torch.empty(3, 8))
    >>> torch.allclose(weight @ weight.T, torch.eye(3), atol=1e-5)
    True
    """
    shape = _paddle_layout(tensor, transposed).shape
    if len(shape) < 2:
        raise ValueError(f"tensor must have at least two axes, got shape {tuple(shape)}")
    if not tensor.is_floating_point():
        raise TypeError(f"tensor must be floating, got {tensor.dtype}")
    if not isinstance(gain, Real):
        raise TypeError(f"gain must be a number, got {gain!r}")
    if not math.isfinite(gain):
        raise ValueError(f"gain must be finite, got {gain}")
    rows, columns = shape[0], math.prod(shape[1:])
    tall = max(rows, columns), min(rows, columns)
    dtype = torch.promote_types(tensor.dtype, torch.float32)  # QR has no half types.

    def write(whole: Tensor) -> None:
        q, r = torch.linalg.qr(gaussian(tall, dtype=dtype, device=whole.device, **options))
        q = q * r.diagonal().sign() * float(gain)
        _paddle_layout(whole, transposed).copy_((q.T if rows < columns else q).reshape(shape))

    rewrite_whole(tensor, write)
    return tensor
