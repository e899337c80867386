"""Paddle's initialisers, in place, and the initial weights of its layers.

A tensor is taken to be in Paddle's layout, in which a matrix is (fan_in, fan_out). The weight of
``torch.nn.Linear`` is the other way round: pass ``transposed=True`` for it.

A *fan* counts the inputs or the outputs of a unit. Unless it is given, it comes from the shape:
a tensor of shape (out, in, *kernel) has ``in`` and ``out`` times the size of the kernel.

A fan that is not positive, or ``transposed=True`` for anything but a matrix, is a ValueError.
"""

from ._initializers import (
    kaiming_normal_,
    kaiming_uniform_,
    normal_,
    orthogonal_,
    truncated_normal_,
    uniform_,
    xavier_normal_,
    xavier_uniform_,
)
from ._model import like_paddle
from ._recipes import vision_recipe

__all__ = [
    "kaiming_normal_",
    "kaiming_uniform_",
    "like_paddle",
    "normal_",
    "orthogonal_",
    "truncated_normal_",
    "uniform_",
    "vision_recipe",
    "xavier_normal_",
    "xavier_uniform_",
]
