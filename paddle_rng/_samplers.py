"""The samplers that return a new tensor. docs/api.md describes their keyword arguments."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from typing_extensions import Unpack

from . import _sharded
from ._arguments import INT64_MAX, Device, Integer, Real, Shape, dropout_axes, integer, sizes, word
from ._call import call, is_dtensor
from ._library import ops
from ._options import DropoutOptions, FactoryOptions, InputOptions, LikeOptions, MaskOptions


def _with_seed_tensor(options: Any) -> Any:
    is_tensor = isinstance(options["seed"], Tensor)
    return {**options, "seed": None, "seed_tensor": options["seed"]} if is_tensor else options


def multinomial(
    weights: Tensor, num_samples: int, replacement: bool = False, **options: Unpack[InputOptions]
) -> Tensor:
    """``num_samples`` int64 indices along the last axis, in proportion to ``weights``.

    Without ``replacement`` they are distinct, and come in the order in which they were drawn.
    ``paddle_cpu`` can repeat one, as Paddle does.
    """
    return call(ops.multinomial, (weights, num_samples, replacement), options)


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


def randint(low: Integer, high: Integer, shape: Shape, **options: Unpack[FactoryOptions]) -> Tensor:
    """Integers in [low, high), as int64 or any dtype that holds them all."""
    shape = sizes(shape)
    if not isinstance(high, Tensor) and integer("high", high) == INT64_MAX + 1:
        return call(ops.randint, (low, INT64_MAX, shape), {**options, "endpoint": True}, shape)
    return call(ops.randint, (low, high, shape), options, shape)


def randperm(n: int, *, batch: Shape | None = None, **options: Unpack[FactoryOptions]) -> Tensor:
    """A permutation of 0 to n - 1. With ``batch``, independent ones of shape (*batch, n)."""
    if batch is None:
        keys = options.get("key")
        return call(ops.randperm, (n,), options, (*getattr(keys, "shape", ())[:-1], n))
    batch = sizes(batch)
    return call(ops.randperm, (n,), {**options, "batch": batch}, (*batch, n))


def gaussian(
    shape: Shape, mean: Real = 0.0, std: Real = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Normal values."""
    shape = sizes(shape)
    return call(ops.gaussian, (shape, mean, std), options, shape)


def gaussian_like(
    x: Tensor, mean: Real = 0.0, std: Real = 1.0, **options: Unpack[LikeOptions]
) -> Tensor:
    """``gaussian`` with the shape, dtype, device and memory format of ``x``."""
    return _sharded.of_tensor(ops.gaussian_like, x, (mean, std), options)


def uniform(
    shape: Shape, min: Real = 0.0, max: Real = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Uniform values in [min, max). Paddle's streams can round up to ``max``."""
    shape = sizes(shape)
    return call(ops.uniform, (shape, min, max), options, shape)


def uniform_like(
    x: Tensor, min: Real = 0.0, max: Real = 1.0, **options: Unpack[LikeOptions]
) -> Tensor:
    """``uniform`` with the shape, dtype, device and memory format of ``x``."""
    return _sharded.of_tensor(ops.uniform_like, x, (min, max), options)


def truncated_normal(
    shape: Shape,
    mean: Real = 0.0,
    std: Real = 1.0,
    a: Real = -2.0,
    b: Real = 2.0,
    **options: Unpack[FactoryOptions],
) -> Tensor:
    """Normal values within [a, b]. The bounds are absolute, not multiples of ``std``."""
    shape = sizes(shape)
    return call(ops.truncated_normal, (shape, mean, std, a, b), options, shape)


def exponential(shape: Shape, lam: Real = 1.0, **options: Unpack[FactoryOptions]) -> Tensor:
    """Exponential values of rate ``lam``."""
    shape = sizes(shape)
    return call(ops.exponential, (shape, lam), options, shape)


def poisson(x: Tensor, grad: str = "zero", **options: Unpack[InputOptions]) -> Tensor:
    """Poisson counts at the rates ``x``, in its dtype.

    The gradient is zero. ``grad="straight_through"`` makes it one, the gradient of the mean.
    """
    if type(x) is Tensor:
        return call(ops.poisson, (x, grad), options)
    return _sharded.of_tensor(ops.poisson, x, (grad,), options)


def bernoulli(x: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """1 with the probabilities ``x``, else 0, in its dtype. The result has no gradient."""
    if type(x) is Tensor:
        return call(ops.bernoulli, (x,), options)
    return _sharded.of_tensor(ops.bernoulli, x, (), options)


def dropout(
    x: Tensor,
    p: Real = 0.5,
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
    arguments = (x, p, None if axis is None else dropout_axes(axis), training, mode)
    given = _with_seed_tensor(options) if "seed" in options else options
    if type(x) is not Tensor and is_dtensor(x):
        draws = bool(training) and ((isinstance(p, Tensor) and p.numel() != 1) or 0 < float(p) < 1)
        return _sharded.apply(ops.dropout, x, arguments[1:], given, draws)
    return call(ops.dropout, arguments, given)


def dropout_mask(shape: Shape, p: Real = 0.5, **options: Unpack[MaskOptions]) -> Tensor:
    """True where ``dropout`` would keep an element of a tensor of this shape.

    It moves its source as that call would.
    """
    shape = sizes(shape)
    given = _with_seed_tensor(options) if "seed" in options else options
    return call(ops.dropout_mask, (shape, p), given, shape)
