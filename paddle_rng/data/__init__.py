"""Samplers for ``torch.utils.data.DataLoader``."""

from ._paddle import PaddleRandomSampler
from ._portable import PortableSampler

__all__ = ["PaddleRandomSampler", "PortableSampler"]
