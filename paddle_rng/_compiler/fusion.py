"""Brings in the Inductor lowering once Inductor is in use, and names its version."""

import sys
import warnings
import zlib
from functools import cache
from pathlib import Path

import torch


@cache
def version() -> int:
    """The compile caches do not see a lowering, so this has to be in their keys."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


@cache
def _register() -> None:
    try:
        from . import lowering

        lowering.register()
    except (AttributeError, ImportError, TypeError) as error:
        warnings.warn(
            f"paddle_rng cannot fuse draws on torch {torch.__version__}, so each has a kernel of "
            f"its own. The numbers are the same. The cause: {error!r}",
            stacklevel=1,
        )


def prepare_inductor() -> None:
    """Importing Inductor takes seconds, and whoever compiles with it has done so by now."""
    if "torch._inductor.lowering" in sys.modules:
        _register()
