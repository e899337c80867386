"""All that concerns TorchScript. torch 2.16 no longer has ``script`` and ``trace``."""

from collections.abc import Callable
from typing import Any

import torch

is_tracing: Callable[[], bool]
not_scripted: Callable[[Any], Any]
compile_as: Callable[[Any, str], None]  # Scripts a call of the function as the named operator.

if hasattr(torch.jit, "script"):
    from torch.jit._builtins import _register_builtin as compile_as

    is_tracing, not_scripted = torch.jit.is_tracing, torch.jit.unused  # type: ignore[attr-defined]
else:
    is_tracing, not_scripted, compile_as = lambda: False, lambda same: same, lambda *_: None


def refusing_traced_sizes(factory: Callable[..., Any]) -> Callable[..., Any]:
    """torch.jit.trace would make constants of them, and broadcasting could hide that."""

    def checked(*args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            sizes = [*args, *(kwargs.get(name) for name in ("shape", "n", "batch"))]
            sizes += [size for part in sizes if isinstance(part, tuple | list) for size in part]
            if any(isinstance(size, torch.Tensor) for size in sizes):
                raise RuntimeError(
                    "torch.jit.trace cannot pass an input's sizes to a paddle_rng factory. Fill a "
                    "tensor, as in pr.normal_(torch.empty_like(x)), or use torch.export"
                )
        return factory(*args, **kwargs)

    return checked
