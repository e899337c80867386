"""Loads the compiled library, which must have been built for the torch in use."""

import re
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch


def _load() -> tuple[Any, str]:
    """The library, and the torch version in its name. setup.py chooses the names."""
    release = torch.__version__.partition("+")[0]
    for version, suffix in (str(torch.__version__), "_cuda"), (release, ""):
        # A top-level module, so that it is found from the checkout's root too.
        name = "_paddle_rng_" + re.sub(r"\W", "_", version) + suffix
        if find_spec(name):
            return import_module(name), version
    raise ImportError(
        f"paddle_rng has no library built for torch {torch.__version__}: it was built for another "
        "torch, or not at all. Rebuild it with\n"
        "    pip install --no-cache-dir --force-reinstall --no-deps <its folder, sdist or git URL>"
    )


control, _built_for = _load()
ops: Any = torch.ops.paddle_rng
# Also refuses a bad PADDLE_RNG_CPU_ISA now, rather than in the middle of a draw.
_isa = control.isa()


def build_info() -> dict[str, Any]:
    """The torch and CUDA built against, whether there are CUDA kernels, and the instruction set."""
    return {
        "torch": _built_for,
        "cuda": torch.version.cuda if control.has_cuda else None,
        "cuda_kernels": control.has_cuda,
        "cpu_isa": _isa,
    }
