"""The samplers that return a new tensor. docs/api.md describes their keyword arguments."""

from collections.abc import Sequence

from torch import Tensor
from typing_extensions import Unpack

from ._arguments import INT64_MAX, Device, Shape, dropout_axes, integer, sizes, word
from ._call import DropoutOptions, FactoryOptions, InputOptions, call, refuse_dtensor
from ._library import ops


def seed_tensor(
    seed: int = 0,
    deterministic: bool = False,
    rng_name: str = "",
    force_cpu: bool = False,
    device: Device | None = None,
) -> Tensor:
    """Paddle's seed operator: an int32 tensor of shape (1,), never zero.

    With ``deterministic`` it holds the next value of the generator ``rng_name``; otherwise a
    non-zero ``seed`` itself; otherwise entropy from the operating system.
    """
    arguments = (word("seed", seed), deterministic, rng_name, force_cpu)
    return call(ops.seed, arguments, {"device": device})


def randint(low: int, high: int, shape: Shape, **options: Unpack[FactoryOptions]) -> Tensor:
    """Integers in [low, high), as int64 or int32."""
    shape = sizes(shape)
    if integer("high", high) == INT64_MAX + 1:
        return call(ops.randint, (low, INT64_MAX, shape), {**options, "endpoint": True}, shape)
    return call(ops.randint, (low, high, shape), options, shape)


def randperm(n: int, *, batch: Shape | None = None, **options: Unpack[FactoryOptions]) -> Tensor:
    """A permutation of 0 to n - 1. With ``batch``, independent ones of shape (*batch, n)."""
    if batch is None:
        return call(ops.randperm, (n,), options, (n,))
    batch = sizes(batch)
    return call(ops.randperm, (n,), {**options, "batch": batch}, (*batch, n))


def gaussian(
    shape: Shape, mean: float = 0.0, std: float = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Normal values."""
    shape = sizes(shape)
    return call(ops.gaussian, (shape, mean, std), options, shape)


def uniform(
    shape: Shape, min: float = 0.0, max: float = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Uniform values in [min, max). Paddle's streams can round up to ``max``."""
    shape = sizes(shape)
    return call(ops.uniform, (shape, min, max), options, shape)


def truncated_normal(
    shape: Shape,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    **options: Unpack[FactoryOptions],
) -> Tensor:
    """Normal values within [a, b]. The bounds are absolute, not multiples of ``std``."""
    shape = sizes(shape)
    return call(ops.truncated_normal, (shape, mean, std, a, b), options, shape)


def exponential(shape: Shape, lam: float = 1.0, **options: Unpack[FactoryOptions]) -> Tensor:
    """Exponential values of rate ``lam``."""
    shape = sizes(shape)
    return call(ops.exponential, (shape, lam), options, shape)


def poisson(x: Tensor, grad: str = "zero", **options: Unpack[InputOptions]) -> Tensor:
    """Poisson counts at the rates ``x``, in its dtype.

    The gradient is zero. ``grad="straight_through"`` makes it one, the gradient of the mean.
    """
    refuse_dtensor("x", x)
    return call(ops.poisson, (x, grad), options)


def bernoulli(x: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """1 with the probabilities ``x``, else 0, in its dtype. The result has no gradient."""
    refuse_dtensor("x", x)
    return call(ops.bernoulli, (x,), options)


def dropout(
    x: Tensor,
    p: float = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    mode: str = "upscale_in_train",
    **options: Unpack[DropoutOptions],
) -> Tensor:
    """Zero elements of ``x`` with probability ``p``.

    With ``axis``, the mask varies only along those axes. ``"upscale_in_train"`` divides kept
    elements by 1 - p; ``"downscale_in_infer"`` multiplies by 1 - p outside training instead.
    ``seed`` may be the tensor that ``seed_tensor`` gives.
    """
    refuse_dtensor("x", x)
    arguments = (x, p, None if axis is None else dropout_axes(axis), training, mode)
    if "seed" in options and isinstance(seed := options["seed"], Tensor):
        return call(ops.dropout, arguments, {**options, "seed": None, "seed_tensor": seed})
    return call(ops.dropout, arguments, options)
