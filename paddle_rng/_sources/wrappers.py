"""Protects a model's Generators from the wrappers of torch that write to all of its buffers."""

from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel

from .._torch_private.slots import buffers_hidden
from . import clones
from .generator import Generator


def _generators(model: nn.Module) -> dict[str, Generator]:
    modules = model.named_modules(remove_duplicate=False)
    return {path: module for path, module in modules if isinstance(module, Generator)}


def _update_average(average: AveragedModel, model: nn.Module, *args: Any, **kwargs: Any) -> Any:
    """A state has no average, so it is copied, as all buffers are without ``use_buffers``."""
    copies, originals = _generators(average).values(), _generators(model).values()
    with buffers_hidden({*copies, *originals}):
        result = type(average).update_parameters(average, model, *args, **kwargs)
    for copy, original in zip(copies, originals, strict=False):
        copy.set_state(original.get_state())
    return result


def _protect(wrapper: nn.Module, name: str, model: nn.Module | None) -> None:
    if name != "module" or model is None:
        return
    if isinstance(wrapper, DistributedDataParallel):
        # It would broadcast rank 0's state over every other rank's.
        wrapper.parameters_to_ignore |= {f"{path}.state".lstrip(".") for path in _generators(model)}
    elif isinstance(wrapper, AveragedModel) and _generators(model):
        wrapper.update_parameters = partial(_update_average, wrapper)  # type: ignore[method-assign]


def register() -> None:
    torch.nn.modules.module.register_module_module_registration_hook(_protect)
    torch.nn.modules.module.register_module_module_registration_hook(clones.on_joining)
