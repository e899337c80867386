"""Loaders and samplers whose numbers are the same everywhere, or are Paddle's."""

from ._paddle import PaddleRandomSampler
from ._paddle_batches import PaddleDistributedBatchSampler
from ._paddle_loader import PaddleDataLoader
from ._portable import PortableSampler
from ._portable_loader import PortableDataLoader

__all__ = [
    "PaddleDataLoader",
    "PaddleDistributedBatchSampler",
    "PaddleRandomSampler",
    "PortableDataLoader",
    "PortableSampler",
]
