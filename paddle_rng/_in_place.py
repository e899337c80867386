"""The samplers that overwrite a tensor, which may be a DTensor. Values follow the logical index."""

from torch import Tensor
from typing_extensions import Unpack

from ._arguments import Real
from ._library import ops
from ._options import InPlaceOptions
from ._sharded import fill


def uniform_(
    x: Tensor, min: Real = 0.0, max: Real = 1.0, **options: Unpack[InPlaceOptions]
) -> Tensor:
    """Fill ``x`` as ``uniform`` would."""
    return fill(ops.uniform_, x, (min, max), options)


def normal_(
    x: Tensor, mean: Real = 0.0, std: Real = 1.0, **options: Unpack[InPlaceOptions]
) -> Tensor:
    """Fill ``x`` as ``gaussian`` would."""
    return fill(ops.normal_, x, (mean, std), options)


def truncated_normal_(
    x: Tensor,
    mean: Real = 0.0,
    std: Real = 1.0,
    a: Real = -2.0,
    b: Real = 2.0,
    **options: Unpack[InPlaceOptions],
) -> Tensor:
    """Fill ``x`` as ``truncated_normal`` would."""
    return fill(ops.truncated_normal_, x, (mean, std, a, b), options)


def exponential_(x: Tensor, lam: Real = 1.0, **options: Unpack[InPlaceOptions]) -> Tensor:
    """Fill ``x`` as ``exponential`` would."""
    return fill(ops.exponential_, x, (lam,), options)


def bernoulli_(x: Tensor, p: Real = 0.5, **options: Unpack[InPlaceOptions]) -> Tensor:
    """Fill ``x`` with 1 at probability ``p``, else 0. Paddle derives it from ``uniform_``."""
    return fill(ops.bernoulli_, x, (p,), options)
