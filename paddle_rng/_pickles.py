"""A pickle stores the module of each class and function. Ours are stored under public modules."""

import inspect
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType

from . import data, init, porting
from ._sources.draws import Draw, Draws
from ._sources.seeding import _NamedGenerator
from ._sources.wrappers import _update_average
from ._steps import StepNoise
from .data._epochs import EpochSampler
from .data._items import DeferringDataset, Fetching, Index
from .data._passes import ResumableSampler
from .data._portable import _ShardingSampler
from .data._portable_loader import _LoadersSampler

_PACKAGE = sys.modules[__name__.partition(".")[0]]

# What a pickle can hold besides the names in each public module's __all__.
_UNLISTED: dict[ModuleType, list[object]] = {
    _PACKAGE: [Draw, Draws, StepNoise, _NamedGenerator, _update_average],
    data: [
        EpochSampler,
        ResumableSampler,
        _ShardingSampler,
        _LoadersSampler,
        DeferringDataset,
        Fetching,
        Index,
    ],
}

# Where releases 0.1 and 0.2 stored each public module's names, if those are no longer there.
_FORMER_MODULES = {
    _PACKAGE: "_checkpoint _generator _in_place _keys _library _paddle_state _portable_samplers "
    "_records _samplers _scopes _seeding _take_over _wrappers",
    init: "_layers",
}


def register() -> None:
    for module in _PACKAGE, data, init, porting:
        values = [*(getattr(module, name) for name in module.__all__), *_UNLISTED.get(module, ())]
        stored = {each.__name__: each for each in values if callable(each)}
        for each in stored.values():
            for part in each, *filter(inspect.isfunction, vars(each).values()):
                part.__module__ = module.__name__
        vars(module).update(stored)
        for former in _FORMER_MODULES.get(module, "").split():
            spec = ModuleSpec(f"{module.__name__}.{former}", None)
            vars(sys.modules.setdefault(spec.name, module_from_spec(spec))).update(stored)
