"""What the attention route in C++ asks of Python."""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from .._extension.library import control
from .._samplers.call import is_dtensor
from .._torch_private.eager import not_compiled
from .._torch_private.names import TAKE_OVER
from .written_out import on_dtensors, refuse_context_parallelism, second_derivative


def has_kernels(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and control.has_cuda
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and find_spec("triton") is not None
    )


@not_compiled
def _can_fuse(tensors: list[Tensor]) -> bool:
    """An exported program must run without Triton, and the kernels have no rule for a subclass."""
    return (
        has_kernels(tensors[0].device)
        and not (torch.compiler.is_exporting() or TAKE_OVER.is_transformed())
        and not any(hasattr(each, "__tensor_flatten__") for each in tensors)
    )


@not_compiled
def _attend_on_dtensors(
    tensors: list[Tensor], has_usual_shapes: bool, is_causal: bool, *options: Any
) -> Tensor | None:
    """None leaves the call to the kernels, or to torch's written-out form and its errors."""
    query, key, value, mask = [*tensors, None][:4]
    if is_dtensor(query) and (is_causal or mask is not None):
        refuse_context_parallelism(query)
    if has_usual_shapes and all(map(is_dtensor, tensors)):
        return on_dtensors(query, key, value, mask, is_causal, *options)
    return None


@not_compiled
def _call_triton(function: str, *arguments: Any) -> Any:
    from . import compilation  # Importing Triton takes most of a second.

    return getattr(compilation, function)(*arguments)


def install() -> None:
    torch.library.impl(
        "paddle_rng::_attention_double_backward", "CompositeImplicitAutograd", second_derivative
    )
    control.set_attention_hooks(_can_fuse, _attend_on_dtensors, _call_triton)
