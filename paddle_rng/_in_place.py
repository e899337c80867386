"""The samplers that overwrite a tensor, which may be a DTensor. Values follow the logical index."""

from typing import Any

from torch import Tensor
from typing_extensions import Unpack

from ._call import InPlaceOptions, call, is_dtensor
from ._library import ops
from ._sharded import fill_sharded


def _fill(op: Any, x: Tensor, parameters: tuple[float, ...], options: InPlaceOptions) -> Tensor:
    if is_dtensor(x):
        fill_sharded(op, x, parameters, options)
    else:
        call(op, (x, *parameters), options)
    return x


def uniform_(
    x: Tensor, min: float = 0.0, max: float = 1.0, **options: Unpack[InPlaceOptions]
) -> Tensor:
    """Fill ``x`` as ``uniform`` would."""
    return _fill(ops.uniform_, x, (min, max), options)


def normal_(
    x: Tensor, mean: float = 0.0, std: float = 1.0, **options: Unpack[InPlaceOptions]
) -> Tensor:
    """Fill ``x`` as ``gaussian`` would."""
    return _fill(ops.normal_, x, (mean, std), options)


def truncated_normal_(
    x: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    **options: Unpack[InPlaceOptions],
) -> Tensor:
    """Fill ``x`` as ``truncated_normal`` would."""
    return _fill(ops.truncated_normal_, x, (mean, std, a, b), options)


def exponential_(x: Tensor, lam: float = 1.0, **options: Unpack[InPlaceOptions]) -> Tensor:
    """Fill ``x`` as ``exponential`` would."""
    return _fill(ops.exponential_, x, (lam,), options)


def bernoulli_(x: Tensor, p: float = 0.5, **options: Unpack[InPlaceOptions]) -> Tensor:
    """Fill ``x`` with 1 at probability ``p``, else 0. Paddle derives it from ``uniform_``."""
    return _fill(ops.bernoulli_, x, (p,), options)
