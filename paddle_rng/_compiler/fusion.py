"""Brings in the Inductor lowering once Inductor is in use, and names its version."""

import warnings
import zlib
from functools import cache
from pathlib import Path

from .._torch_private.eager import is_loaded


@cache
def version() -> int:
    """A checksum of our source for the compile caches' keys, which do not cover a lowering."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


@cache
def _register() -> None:
    try:
        from . import lowering

        lowering.register()
    except RuntimeError as error:  # From the check of Inductor's private names.
        warnings.warn(f"{error}. Each draw keeps its own kernel, and its numbers", stacklevel=1)


def prepare_inductor() -> None:
    """Importing Inductor takes seconds. A program that compiles with it has imported it by now."""
    if is_loaded("inductor.lowering"):
        _register()
