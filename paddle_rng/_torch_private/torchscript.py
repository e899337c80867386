"""All that concerns TorchScript. torch 2.16 no longer has ``script`` and ``trace``."""

from collections.abc import Callable
from typing import Any

import torch

from .names import SCRIPT

_HAS_TORCHSCRIPT = hasattr(torch.jit, "script")
_jit: Any = torch.jit

is_tracing: Callable[[], bool] = _jit.is_tracing if _HAS_TORCHSCRIPT else lambda: False
not_scripted: Callable[[Any], Any] = _jit.unused if _HAS_TORCHSCRIPT else lambda same: same


def compile_as(function: Any, operator: str) -> None:
    """Makes TorchScript compile a call of the function as one of the operator."""
    if _HAS_TORCHSCRIPT and SCRIPT.problem:
        function.__prepare_scriptable__ = SCRIPT.check
    elif _HAS_TORCHSCRIPT:
        SCRIPT.compile_as(function, operator)
