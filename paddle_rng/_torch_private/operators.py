"""Tells torch what operator schemas cannot."""

from typing import Any

import torch

from . import binding, compiler, partitioner, vmap

_library = torch.library.Library("paddle_rng", "FRAGMENT")


def register(public: dict[str, Any]) -> None:
    """``public`` is the package's namespace."""
    binding.register(public)
    partitioner.register(_library)
    compiler.register(_library)
    vmap.register(_library)
