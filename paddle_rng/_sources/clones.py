"""Gives deep copies of one Generator seeds of their own, once they meet in one model.

A copy of a whole model should repeat its original. But layers that are made by copying, as
TransformerEncoder makes them, would share their masks.
"""

import itertools
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from torch import nn

from .children import derived_seed


class _Clone(NamedTuple):
    age_order: int  # An original comes before its copies.
    family: int
    seed: int


_clones: WeakKeyDictionary[Any, _Clone] = WeakKeyDictionary()  # By Generator.
_numbers = itertools.count()


def note_copy(original: Any, copy: Any, seed: int) -> None:
    number = next(_numbers)
    _clones[copy] = _clones.setdefault(original, _Clone(number, number, seed))._replace(
        age_order=next(_numbers)
    )


def forget(generator: Any) -> None:
    """Call it when the program has set a state, which is then what it wants."""
    _clones.pop(generator, None)


def _clones_in(*models: nn.Module) -> set[Any]:
    return {module for model in models for module in model.modules() if module in _clones}


def seed_apart(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """A hook for a module that is about to get a child."""
    if not _clones or child is None or not (arriving := _clones_in(child)):
        return
    siblings = (module for other, module in parent.named_children() if other != name)
    taken = set()
    for generator in sorted(arriving | _clones_in(*siblings), key=_clones.__getitem__):
        clone = _clones[generator]
        seed = clone.seed
        while (clone.family, seed) in taken:
            seed = derived_seed(seed, "copy")
        taken.add((clone.family, seed))
        if seed != clone.seed:
            generator.manual_seed(seed)
            _clones[generator] = clone._replace(seed=seed)
