"""Loads the compiled library, which must have been built for the torch in use."""

import platform
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from .rebuild import misfit_message

# What csrc/core/portable/fingerprint.h must give. The tests' model of the stream gives it too.
PORTABLE_FINGERPRINT = 0xD6A3C16123509B67


def _load() -> tuple[Any, str]:
    """The extension module, and the version of torch in its name. setup.py chooses that name."""
    release = torch.__version__.partition("+")[0]
    for version, suffix in (str(torch.__version__), "_cuda"), (release, ""):
        # A top-level module, so that it is found from the checkout's root too.
        name = "_paddle_rng_" + re.sub(r"\W", "_", version) + suffix
        if find_spec(name):
            return import_module(name), version
    raise ImportError(misfit_message())


control, _built_for = _load()
ops: Any = torch.ops.paddle_rng
# Holds what Python registers for the operators.
registrations = torch.library.Library("paddle_rng", "FRAGMENT")
# Also refuses a bad PADDLE_RNG_CPU_ISA now, rather than in the middle of a draw.
_isa = control.isa()
if control.portable_fingerprint() != PORTABLE_FINGERPRINT:
    raise ImportError(
        f"paddle_rng would give wrong numbers here ({platform.platform()}, {_isa}): its portable "
        "stream fails a known-answer check. It needs a C library whose fma and fmaf round "
        "correctly, and a build without flags such as -ffast-math"
    )


def build_info() -> dict[str, Any]:
    """Describe this build, as a dict.

    "torch" and "cuda" are the versions that it was built against, and "cuda_kernels" says whether
    it has kernels for NVIDIA cards. "cpu_isa" is the instruction set in use. The environment
    variable ``PADDLE_RNG_CPU_ISA`` caps that at ``scalar``, ``avx2`` or ``avx512``.

    For a C++ program, "library" is the path of the shared library with the operators, which needs
    no Python, and "include" is the folder of its header.

    >>> sorted(pr.build_info())
    ['cpu_isa', 'cuda', 'cuda_kernels', 'include', 'library', 'torch']
    """
    return {
        "torch": _built_for,
        "cuda": torch.version.cuda if control.has_cuda else None,
        "cuda_kernels": control.has_cuda,
        "cpu_isa": _isa,
        "library": str(Path(control.__file__).with_name(f"lib{control.__name__.lstrip('_')}.so")),
        "include": str(Path(__file__).parents[1] / "include"),
    }
