"""Looks up the private names that one feature needs, when that feature is first used."""

from functools import cached_property
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch


def locate(path: str) -> tuple[Any, str]:
    """The owner of the last name in "module:name.name", and that name. "name()" makes an object."""
    module, _, names = path.partition(":")
    *steps, last = names.split(".")
    owner = import_module(module)
    for step in steps:
        owner = getattr(owner, step.removesuffix("()"))
        owner = owner() if step.endswith("()") else owner
    return owner, last


class PrivateNames:
    """Each keyword becomes an attribute, which holds what its path names in torch.

    Reading any of them checks them all, so a feature fails whole and before it gives a number.
    """

    def __init__(self, feature: str, **paths: str) -> None:
        self.feature, self.paths = feature, paths
        self._places: dict[str, tuple[Any, str]] = {}

    def refusal(self, lack: str) -> str:
        return (
            f"paddle_rng cannot support {self.feature} on torch {torch.__version__}, which lacks "
            f"{lack}. Install a newer paddle_rng, or a torch from 2.11 to 2.16"
        )

    @cached_property
    def problem(self) -> str | None:
        """The message with which the feature is refused, or None if torch has all of the names."""
        found = {}
        for alias, path in self.paths.items():
            try:
                self._places[alias] = locate(path)
                found[alias] = getattr(*self._places[alias])
            except (AttributeError, ImportError):
                return self.refusal(path.replace(":", "."))
        vars(self).update(found)
        return None

    def check(self) -> None:
        if self.problem:
            raise RuntimeError(self.problem)

    def __getattr__(self, alias: str) -> Any:
        if alias in self.paths:
            self.check()
        return object.__getattribute__(self, alias)

    def place(self, alias: str) -> tuple[Any, str]:
        """The owner of that name in torch, and the name."""
        self.check()
        return self._places[alias]

    def replace(self, alias: str, value: Any) -> None:
        """Puts ``value`` under that name in torch, for the rest of the process."""
        setattr(*self.place(alias), value)

    def replaced(self, alias: str, value: Any) -> Any:
        """A context in which torch has ``value`` under that name."""
        return patch.object(*self.place(alias), value)
