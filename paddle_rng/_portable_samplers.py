"""The samplers that only the portable stream has. Under a Paddle stream they are refused."""

import torch
from torch import Tensor
from typing_extensions import Unpack

from ._arguments import Integer, Real, Shape, dtype_named, sizes
from ._call import call
from ._library import ops
from ._options import FactoryOptions, InputOptions
from ._sharded import of_tensor


def gumbel(shape: Shape, **options: Unpack[FactoryOptions]) -> Tensor:
    """Standard Gumbel values. The argmax of logits plus these is a sample of their softmax."""
    shape = sizes(shape)
    return call(ops.gumbel, (shape,), options, shape)


def cauchy(
    shape: Shape, median: Real = 0.0, sigma: Real = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Cauchy values, half of which lie within ``sigma`` of ``median``."""
    shape = sizes(shape)
    return call(ops.cauchy, (shape, median, sigma), options, shape)


def log_normal(
    shape: Shape, mean: Real = 0.0, std: Real = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Values whose logarithm is normal, with this ``mean`` and ``std``."""
    shape = sizes(shape)
    return call(ops.log_normal, (shape, mean, std), options, shape)


def geometric(shape: Shape, p: Real, **options: Unpack[FactoryOptions]) -> Tensor:
    """The number of trials, from 1, up to the first success, when each succeeds with ``p``."""
    shape = sizes(shape)
    return call(ops.geometric, (shape, p), options, shape)


def gamma(concentration: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """Gamma values of rate 1, differentiable in ``concentration``. Divide for another rate."""
    return of_tensor(ops.gamma, concentration, (), options)


def beta(a: Tensor, b: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """Beta values of mean a / (a + b), differentiable in both. The two broadcast together."""
    return call(ops.beta, (a, b), options)


def dirichlet(concentration: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """Shares that sum to 1 along the last axis, differentiable in ``concentration``."""
    return call(ops.dirichlet, (concentration,), options)


def binomial(count: Tensor, prob: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """The number of successes in ``count`` trials. The two broadcast together.

    The result has the wider of their dtypes, or float64 if ``count`` is an integer tensor.
    """
    return call(ops.binomial, (count, prob), options)


def categorical(
    logits: Tensor,
    temperature: Real = 1.0,
    top_k: Integer | None = None,
    top_p: Real | None = None,
    min_p: Real | None = None,
    **options: Unpack[InputOptions],
) -> Tensor:
    """For each row of ``logits`` a token, an int64 index along the last axis, from the softmax.

    The logits are divided by ``temperature``, and 0 gives the argmax. Then ``top_k`` keeps that
    many of the likeliest tokens, ``top_p`` the fewest of those that have this share of their
    probability, and ``min_p`` those that have this share of the likeliest one's. Equal logits are
    kept or dropped together. Each setting may be a tensor, with a value for each row.

    With a key for each row, a row's token does not depend on the other rows.
    """
    return call(ops.categorical, (logits, temperature, top_k, top_p, min_p), options)


def stochastic_round(
    x: Tensor, dtype: torch.dtype | str, **options: Unpack[InputOptions]
) -> Tensor:
    """The float32 ``x`` in bfloat16 or float16, rounded up or down at random so as to be unbiased.

    The gradient passes through, as it does for ``x.to(dtype)``.
    """
    dtype = dtype if isinstance(dtype, torch.dtype) else dtype_named(dtype)
    return of_tensor(ops.stochastic_round, x, (dtype,), options)
