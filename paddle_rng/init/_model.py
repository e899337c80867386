"""Initialises a whole model: which rule fills each parameter, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from ._layers import Rule, Source, default_rules, reset_statistics, zero_padding_row
from ._recipes import known_recipe, why_defaults_may_differ

_Model = TypeVar("_Model", bound=nn.Module)


class _Slot(NamedTuple):
    """A place that holds a parameter. A tied parameter has several."""

    name: str
    module: nn.Module
    parameter: Tensor
    default: Rule | None


def _slots(model: nn.Module, generator: Source) -> Iterator[_Slot]:
    for path, module in model.named_modules(remove_duplicate=False):
        own = dict(module.named_parameters(recurse=False, remove_duplicate=False))
        defaults = default_rules(module, generator)
        for name in {**defaults, **own}:
            if name in own:
                yield _Slot(f"{path}.{name}".lstrip("."), module, own[name], defaults.get(name))


def _in_order(model: nn.Module, slots: list[_Slot], order: Iterable[str]) -> list[_Slot]:
    if isinstance(order, str | set | frozenset) or not isinstance(order, Iterable):
        raise TypeError(f"order must be a list of names, got {order!r}")
    known = {path for path, _ in model.named_modules(remove_duplicate=False)}
    known.update(slot.name for slot in slots)
    places: dict[str, int] = {}
    for name in order:
        if not isinstance(name, str):
            raise TypeError(f"order must hold names, got {name!r}")
        if name not in known:
            raise ValueError(f"order names {name!r}, which is no module or parameter of the model")
        if name in places:
            raise ValueError(f"order names {name!r} twice")
        places[name] = len(places)

    def place(slot: _Slot) -> int:
        name = slot.name
        while name and name not in places:
            name = name.rpartition(".")[0]
        return places.get(name, len(places))

    return sorted(slots, key=place)


class _Names:
    """Finds the parameters that a pattern matches, among those with its rarest fixed part."""

    def __init__(self, slots: list[_Slot]) -> None:
        self._slots, self._by_part = slots, defaultdict(list)
        for slot in slots:
            for part in slot.name.split("."):
                self._by_part[part].append(slot)

    def matching(self, pattern: str) -> set[Tensor]:
        parts = re.sub(r"\[.*\]|\?", "*", pattern).split(".")
        groups = (self._by_part[part] for part in parts if "*" not in part)
        slots = min(groups, key=len, default=self._slots)
        return {slot.parameter for slot in slots if fnmatchcase(slot.name, pattern)}


def _given_rules(slots: list[_Slot], rules: Mapping[str, Rule]) -> dict[Tensor, Rule]:
    if not isinstance(rules, Mapping):
        raise TypeError(f"rules must be a dict from patterns to functions, got {rules!r}")
    given: dict[Tensor, Rule] = {}
    names = _Names(slots)
    for pattern, rule in rules.items():
        if not isinstance(pattern, str) or not callable(rule):
            raise TypeError(f"rules must map a pattern to a function, got {pattern!r}: {rule!r}")
        matches = names.matching(pattern)
        if not (unclaimed := [parameter for parameter in matches if parameter not in given]):
            what = "only parameters that earlier patterns take" if matches else "no parameter"
            raise ValueError(f"rules has the pattern {pattern!r}, which matches {what}")
        given.update(dict.fromkeys(unclaimed, rule))
    return given


@torch.no_grad()
def like_paddle(
    model: _Model,
    order: Iterable[str] | None = None,
    rules: Mapping[str, Rule] | None = None,
    *,
    generator: Source = None,
    strict: bool = False,
) -> _Model:
    """Give a model the weights that the same layers start with in Paddle, and return it.

    A torchvision network that Paddle has too gets its ``vision_recipe``, under any ``order``
    and ``rules`` of yours. For the layers' defaults alone, pass ``order=[]`` or ``rules={}``.

    Args:
        model: The module to initialise. A tied weight is drawn once.
        order: Names of modules or parameters, in the order in which the Paddle model creates them.
            A name stands for all that is inside it and has no place of its own in the list. What is
            not named comes last, in the recipe's order or else as it was registered.
        rules: Maps patterns of parameter names, such as ``"head.*"``, to functions that fill a
            parameter in place. Such a function runs instead of the default draw, as the initialiser
            of a ``ParamAttr`` does, and chooses its own source. The first pattern to match counts.
        generator: The source of the default draws. By default that is the global one.
        strict: It has no effect: a parameter with no rule is always an error.

    Raises:
        ValueError: For a parameter with no rule, an unknown name, a pattern with no use, or a lazy
            parameter. Also for a model that seems to need ``order`` or ``rules``, and has neither.
            Nothing has been drawn then.

    >>> model = torch.nn.Linear(4, 2)
    >>> pr.seed(2021)
    >>> pr.init.like_paddle(model).bias.tolist()  # Paddle's biases start at zero.
    [0.0, 0.0]
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    slots = list(_slots(model, generator))
    of_recipe: dict[Tensor, Rule] = {}
    if rules != {} and order not in ([], ()):
        if order is None and (reason := why_defaults_may_differ(model, "", rules is not None)):
            raise ValueError(
                f"like_paddle may not give Paddle's weights: {reason}. If the defaults are what "
                "you want, pass order=[]"
            )
        known_order, of_recipe = known_recipe(model, generator)
        slots = _in_order(model, slots, known_order)
    slots = _in_order(model, slots, () if order is None else order)
    given = of_recipe | _given_rules(slots, {} if rules is None else rules)
    plan: dict[Tensor, tuple[nn.Module, Rule]] = {}
    for slot in slots:
        if (rule := given.get(slot.parameter, slot.default)) is not None:
            plan.setdefault(slot.parameter, (slot.module, rule))

    parameters = dict(model.named_parameters())
    if lazy := [name for name, p in parameters.items() if nn.parameter.is_lazy(p)]:
        raise ValueError(f"{', '.join(lazy)} have no shape yet: run the model once first")
    if unknown := [name for name, p in parameters.items() if p not in plan]:
        raise ValueError(
            f"like_paddle has no rule for {', '.join(unknown)}. If Paddle draws them, the layers "
            "after them would differ too. Give each a function in rules=, which is "
            "`lambda _: None` for one that is to stay as it is"
        )

    for parameter, (module, rule) in plan.items():
        rule(parameter)
        zero_padding_row(module, parameter)
    for module in model.modules():
        reset_statistics(module)
    return model
