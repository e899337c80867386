"""Samplers for ``torch.utils.data.DataLoader``, and a loader that draws as Paddle's does."""

from ._paddle import PaddleRandomSampler
from ._paddle_batches import PaddleDistributedBatchSampler
from ._paddle_loader import PaddleDataLoader
from ._portable import PortableSampler

__all__ = [
    "PaddleDataLoader",
    "PaddleDistributedBatchSampler",
    "PaddleRandomSampler",
    "PortableSampler",
]
