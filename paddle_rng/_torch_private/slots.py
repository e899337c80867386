"""Lets loaders that know only parameters and buffers, as accelerate's does, set an extra state.

Those loaders look for the state's name among a module's buffers, and write straight into that
dictionary. So a Generator's dictionary has a *slot*: a key that passes the value on to the module.
"""

import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from .names import GENERATOR

EXTRA_STATE = "_extra_state"


class _WithSlot(dict[str, Any]):
    """Answers ``in`` and ``[]`` for the slot, which stays out of its keys and items."""

    owner: "weakref.ref[torch.nn.Module] | None" = None  # Takes what is written to the slot.

    def __contains__(self, name: object) -> bool:
        return name == EXTRA_STATE or super().__contains__(name)

    def __missing__(self, name: str) -> None:
        if name != EXTRA_STATE:
            raise KeyError(name)

    def __setitem__(self, name: str, value: Any) -> None:
        if name != EXTRA_STATE:
            super().__setitem__(name, value)
        elif self.owner and (module := self.owner()):
            module.set_extra_state(value)
            module.to(value.device)


def add_extra_state_slot(module: torch.nn.Module) -> None:
    GENERATOR.check()
    buffers = _WithSlot(module._buffers)
    buffers.owner = weakref.ref(module)
    module._buffers = buffers
    # functional_call swaps in each entry of a state_dict, trying the parameters first. This slot
    # drops the state, which would otherwise rewind the module at each call.
    module._parameters = _WithSlot(module._parameters)


def without_slot(attributes: dict[str, Any], **buffers: Tensor) -> dict[str, Any]:
    """What to pickle for a module that has no parameters, and these buffers."""
    return {**attributes, "_parameters": {}, "_buffers": buffers}


@contextmanager
def buffers_hidden(modules: Collection[torch.nn.Module]) -> Iterator[None]:
    hidden = {module: module._buffers for module in modules}
    for module in modules:
        module._buffers = {}
    try:
        yield
    finally:
        for module, buffers in hidden.items():
            module._buffers = buffers
