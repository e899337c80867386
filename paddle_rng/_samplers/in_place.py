"""The samplers that overwrite a tensor, which may be a DTensor. Values follow the logical index."""

from torch import Tensor
from typing_extensions import Unpack

from .._extension.arguments import Real
from .._extension.library import ops
from .options import InPlaceOptions, with_keywords_described
from .sharded import fill


@with_keywords_described
def uniform_(
    x: Tensor, min: Real = 0.0, max: Real = 1.0, **options: Unpack[InPlaceOptions]
) -> Tensor:
    """Fill a tensor with what ``uniform`` gives for its shape and dtype, and return it.

    Args:
        x: The tensor to fill, which may be a DTensor. A leaf that requires grad needs ``no_grad``.
        min: The least value.
        max: The bound above.

    >>> key = pr.key(0)
    >>> torch.equal(pr.uniform_(torch.empty(5), key=key), pr.uniform(5, key=key))
    True
    """
    return fill(ops.uniform_, x, (min, max), options)


@with_keywords_described
def normal_(
    x: Tensor, mean: Real = 0.0, std: Real = 1.0, **options: Unpack[InPlaceOptions]
) -> Tensor:
    """Fill a tensor with what ``gaussian`` gives for its shape and dtype, and return it.

    Args:
        x: The tensor to fill, which may be a DTensor. A leaf that requires grad needs ``no_grad``.
        mean: The mean.
        std: The standard deviation.

    >>> key = pr.key(0)
    >>> torch.equal(pr.normal_(torch.empty(5), key=key), pr.gaussian(5, key=key))
    True
    """
    return fill(ops.normal_, x, (mean, std), options)


@with_keywords_described
def truncated_normal_(
    x: Tensor,
    mean: Real = 0.0,
    std: Real = 1.0,
    a: Real = -2.0,
    b: Real = 2.0,
    **options: Unpack[InPlaceOptions],
) -> Tensor:
    """Fill a tensor with what ``truncated_normal`` gives for its shape and dtype, and return it.

    Args:
        x: The tensor to fill, which may be a DTensor. A leaf that requires grad needs ``no_grad``.
        mean: The mean before truncation.
        std: The standard deviation before truncation.
        a: The least value. The bounds are absolute, and not multiples of ``std``.
        b: The greatest value.

    >>> key = pr.key(0)
    >>> torch.equal(pr.truncated_normal_(torch.empty(5), key=key), pr.truncated_normal(5, key=key))
    True
    """
    return fill(ops.truncated_normal_, x, (mean, std, a, b), options)


@with_keywords_described
def exponential_(x: Tensor, lam: Real = 1.0, **options: Unpack[InPlaceOptions]) -> Tensor:
    """Fill a tensor with what ``exponential`` gives for its shape and dtype, and return it.

    Args:
        x: The tensor to fill, which may be a DTensor. A leaf that requires grad needs ``no_grad``.
        lam: The rate.

    >>> key = pr.key(0)
    >>> torch.equal(pr.exponential_(torch.empty(5), key=key), pr.exponential(5, key=key))
    True
    """
    return fill(ops.exponential_, x, (lam,), options)


@with_keywords_described
def bernoulli_(x: Tensor, p: Real = 0.5, **options: Unpack[InPlaceOptions]) -> Tensor:
    """Fill a tensor with ones and zeros, and return it.

    Paddle's streams derive the values from ``uniform_``, as Paddle does, and need a floating dtype.
    The portable stream takes any.

    Args:
        x: The tensor to fill, which may be a DTensor. A leaf that requires grad needs ``no_grad``.
        p: The probability of a 1, in [0, 1]. In the portable stream it may be a tensor that
            broadcasts to ``x``.

    >>> pr.bernoulli_(torch.empty(2, dtype=torch.bool), 1.0)
    tensor([True, True])
    """
    return fill(ops.bernoulli_, x, (p,), options)
