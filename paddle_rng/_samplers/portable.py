"""The samplers that only the portable stream has. Under a Paddle stream they are refused."""

import torch
from torch import Tensor
from typing_extensions import Unpack

from .._extension.arguments import Integer, Real, Shape, dtype_named, sizes
from .._extension.library import ops
from .call import call
from .options import FactoryOptions, InputOptions, with_keywords_described
from .sharded import of_tensor


@with_keywords_described
def gumbel(shape: Shape, **options: Unpack[FactoryOptions]) -> Tensor:
    """Draw floating values from the Gumbel distribution of location 0 and scale 1.

    The argmax of logits plus these values is a sample of their softmax.
    Only the portable stream has it.

    Args:
        shape: The result's shape, or its length.

    >>> round(pr.gumbel(100_000, key=pr.key(0)).mean().item(), 1)  # Euler's constant.
    0.6
    """
    shape = sizes(shape)
    return call(ops.gumbel, (shape,), options, shape)


@with_keywords_described
def cauchy(
    shape: Shape, median: Real = 0.0, sigma: Real = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Draw floating values from a Cauchy distribution.

    Each parameter may be a tensor that broadcasts to the result, and the result is differentiable
    in it. Only the portable stream has it.

    Args:
        shape: The result's shape, or its length.
        median: The centre.
        sigma: Half of the values lie this close to ``median``. It must not be negative.

    >>> round(pr.cauchy(100_000, median=5, key=pr.key(0)).median().item(), 1)
    5.0
    """
    shape = sizes(shape)
    return call(ops.cauchy, (shape, median, sigma), options, shape)


@with_keywords_described
def geometric(shape: Shape, p: Real, **options: Unpack[FactoryOptions]) -> Tensor:
    """Draw the number of trials, counted from 1, up to the first success.

    The dtype is floating by default. An integer one stops at its greatest value.
    Only the portable stream has it.

    Args:
        shape: The result's shape, or its length.
        p: The probability that a trial succeeds, in (0, 1]. It may be a tensor that broadcasts to
            the result.

    >>> round(pr.geometric(100_000, 0.25, key=pr.key(0)).mean().item(), 1)
    4.0
    """
    shape = sizes(shape)
    return call(ops.geometric, (shape, p), options, shape)


@with_keywords_described
def gamma(concentration: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """Draw from a gamma distribution of rate 1 for each concentration. Divide for another rate.

    The result has the input's shape and dtype, and a first derivative. Only the portable stream has
    it.

    Args:
        concentration: Floating values, which must be positive and finite. Each is also the mean.

    >>> round(pr.gamma(torch.full((100_000,), 3.0), key=pr.key(0)).mean().item(), 1)
    3.0
    """
    return of_tensor(ops.gamma, concentration, (), options)


@with_keywords_described
def beta(a: Tensor, b: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """Draw from a beta distribution, whose mean is a / (a + b), for each pair of parameters.

    The two broadcast together. The result has the wider of their dtypes, and a first derivative in
    both. Only the portable stream has it.

    Args:
        a: The floating concentrations at 1, which must be positive and finite.
        b: The same at 0.

    >>> a, b = torch.ones(100_000), torch.tensor(3.0)
    >>> round(pr.beta(a, b, key=pr.key(0)).mean().item(), 2)
    0.25
    """
    return call(ops.beta, (a, b), options)


@with_keywords_described
def dirichlet(concentration: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """Draw shares that sum to 1 along the last axis, from a Dirichlet distribution for each row.

    The result has the input's shape and dtype, and a first derivative. A ``region`` cannot cut the
    last axis. Only the portable stream has it.

    Args:
        concentration: Floating values, which must be positive and finite.

    >>> torch.allclose(pr.dirichlet(torch.ones(2, 5)).sum(-1), torch.ones(2))
    True
    """
    return call(ops.dirichlet, (concentration,), options)


@with_keywords_described
def binomial(count: Tensor, prob: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """Draw the number of successes in some trials, for each pair of parameters.

    The two broadcast together. The result has the wider of their dtypes, or float64 if ``count`` is
    an integer tensor, and no gradient. Only the portable stream has it.

    Args:
        count: The numbers of trials, which must be whole and not negative. In an integer tensor
            they are at most 2**53.
        prob: The probabilities that a trial succeeds, in [0, 1].

    >>> pr.binomial(torch.tensor(10.0), torch.tensor([0.0, 1.0]))
    tensor([ 0., 10.])
    """
    return call(ops.binomial, (count, prob), options)


@with_keywords_described
def categorical(
    logits: Tensor,
    temperature: Real = 1.0,
    top_k: Integer | None = None,
    top_p: Real | None = None,
    min_p: Real | None = None,
    **options: Unpack[InputOptions],
) -> Tensor:
    """Draw a token, which is an int64 index along the last axis, from the softmax of each row.

    The settings apply in the order below, and each may be a tensor with a value for each row. Equal
    logits are kept or dropped together. With a key for each row, a row's token does not depend on
    the other rows. Only the portable stream has it.

    Args:
        logits: Log probabilities, up to a constant. A row must have no NaN, and not only -inf.
        temperature: What the logits are divided by. It must not be negative, and 0 gives the
            argmax.
        top_k: Keep this many of the likeliest tokens. None and 0 keep all.
        top_p: Of those, keep the fewest that have this share, in [0, 1], of their probability.
        min_p: Keep the tokens that have this share, in [0, 1], of the likeliest one's probability.

    >>> logits = torch.tensor([[0.0, 3.0, 1.0], [2.0, 0.0, 1.0]])
    >>> pr.categorical(logits, top_k=1, key=pr.key([11, 22]))
    tensor([1, 0])
    """
    return call(ops.categorical, (logits, temperature, top_k, top_p, min_p), options)


@with_keywords_described
def stochastic_round(
    x: Tensor, dtype: torch.dtype | str, **options: Unpack[InputOptions]
) -> Tensor:
    """Round up or down at random, so that on average the result equals the input.

    The gradient passes through, as it does for ``x.to(dtype)``. Only the portable stream has it.

    Args:
        x: A float32 tensor.
        dtype: bfloat16 or float16, or its name.

    >>> x = torch.full((100_000,), 1.002)  # The nearest bfloat16 is 1.
    >>> round(pr.stochastic_round(x, torch.bfloat16, key=pr.key(0)).float().mean().item(), 3)
    1.002
    """
    dtype = dtype if isinstance(dtype, torch.dtype) else dtype_named(dtype)
    return of_tensor(ops.stochastic_round, x, (dtype,), options)
