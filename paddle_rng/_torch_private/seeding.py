"""How torch's functions that seed, save and restore find their generator, and who calls them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import FrameType, ModuleType
from typing import Any

import torch
import torch.utils.checkpoint

from . import eager, functions

_RELAYS = {
    "torch.random",
    "torch.cuda.random",
    "contextlib",
    "torch._dynamo.eval_frame",
    eager.__name__,
    functions.__name__,
}


class _ModuleWithTrueGenerator(ModuleType):
    default_generator = property(
        lambda _: torch.default_generator,
        lambda module, value: vars(module).update(default_generator=value),
    )

    def __reduce__(self) -> tuple[Any, ...]:  # cloudpickle does this for plain modules.
        return import_module, (self.__name__,)


@contextmanager
def default_generator_replaced(stand_in: Any) -> Iterator[None]:
    """For the functions of torch.random, however they were imported. Programs still see torch's."""
    torch.random.__class__ = _ModuleWithTrueGenerator
    vars(torch.random)["default_generator"] = stand_in
    try:
        yield
    finally:
        vars(torch.random)["default_generator"] = torch.default_generator
        torch.random.__class__ = ModuleType


def caller_beyond(module: str) -> FrameType:
    """The nearest calling frame that is outside ``module``, and outside those that only relay."""
    frame = sys._getframe(1)
    while (name := frame.f_globals.get("__name__")) in _RELAYS or name == module:
        if (caller := frame.f_back) is None:
            break
        frame = caller
    return frame


def is_the_compiler(frame: FrameType) -> bool:
    """The compiler saves and restores states around its tracing, and around recomputed kernels."""
    parts = "torch._dynamo", "torch._inductor", "torch._functorch", "torch._prims"
    return str(frame.f_globals.get("__name__")).startswith(parts)


def is_torchs_checkpoint(frame: FrameType) -> bool:
    return frame.f_globals is vars(torch.utils.checkpoint)


def reentrant_function(frame: FrameType) -> Any:
    """What CheckpointFunction's backward runs. None for the other frames of torch's checkpoint."""
    if frame.f_code.co_name != "backward":
        return None
    return getattr(frame.f_locals.get("ctx"), "run_function", None)
