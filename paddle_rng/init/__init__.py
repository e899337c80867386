"""Paddle's initialisers, in place, and the initial weights of its layers.

A tensor is taken to be in Paddle's layout, in which a matrix is (fan_in, fan_out). The weight of
``torch.nn.Linear`` is the other way round: pass ``transposed=True`` for it.
"""

from ._initializers import (
    kaiming_normal_,
    kaiming_uniform_,
    normal_,
    truncated_normal_,
    uniform_,
    xavier_normal_,
    xavier_uniform_,
)
from ._layers import like_paddle

__all__ = [
    "kaiming_normal_",
    "kaiming_uniform_",
    "like_paddle",
    "normal_",
    "truncated_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
]
