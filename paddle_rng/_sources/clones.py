"""Gives deep copies of one Generator seeds of their own, once they meet in one model.

A copy of a whole model should repeat its original. But layers that are made by copying, as
TransformerEncoder makes them, would share their masks.
"""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from torch import nn

from .._torch_private.frames import running_frames
from .children import derived_seed


class _Clone(NamedTuple):
    # These fields sort an original before its copies, and keep the order within a copied model.
    generation: int
    descent: tuple[int, ...]  # The number of the first original, and of each copy since.
    seed: int


_clones: WeakKeyDictionary[Any, _Clone] = WeakKeyDictionary()  # By Generator.
_numbers = itertools.count()


def note_copy(original: Any, copy: Any, seed: int) -> None:
    generation, descent, _ = _clones.setdefault(original, _Clone(0, (next(_numbers),), seed))
    _clones[copy] = _Clone(generation + 1, (*descent, next(_numbers)), seed)


def forget(generator: Any) -> None:
    """Call it when the program has set the generator's state, which must then be left alone."""
    _clones.pop(generator, None)


def _clones_in(models: Iterable[nn.Module]) -> set[Any]:
    return {module for model in models for module in model.modules() if module in _clones}


def _seed_apart(generators: set[Any]) -> None:
    taken = set()
    for generator in sorted(generators, key=_clones.__getitem__):
        clone = _clones[generator]
        family, seed = clone.descent[0], clone.seed
        if (family, seed) in taken:  # A later copy of the same original must not repeat this one.
            seed = derived_seed(seed, generator.get_state().tolist())
            while (family, seed) in taken:
                seed = derived_seed(seed, "copy")
            generator.manual_seed(seed)
            _clones[generator] = clone._replace(seed=seed)
        taken.add((family, seed))


def on_joining(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """A hook for a module that is about to get a child."""
    if _clones and child is not None and (arriving := _clones_in([child])):
        siblings = (module for other, module in parent.named_children() if other != name)
        _seed_apart(arriving | _clones_in(siblings))


def on_first_draw() -> None:
    """A module does not know its parents, so copies that joined different ones are found here."""
    owners = (frame.f_locals.get("self") for frame in running_frames())
    models = [each for each in owners if isinstance(each, nn.Module) and hasattr(each, "training")]
    _seed_apart(generators := _clones_in(models[-1:]))
    for generator in generators:
        generator._is_new_copy = False
