"""Reads a file of ``paddle.save`` without Paddle, and without running anything that it names."""

import os
import pickle
from typing import Any


class _Inert(dict[Any, Any]):
    """Stands for every other class and function. It keeps the items of an OrderedDict."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    __init__ = __call__ = __setstate__ = append = extend = _ignore


class _StoredState:
    """Stands for Paddle's GeneratorState."""

    fields: Any = None

    def __setstate__(self, fields: Any) -> None:
        self.fields = fields

    def __getstate__(self) -> Any:
        return self.fields


def _names_paddles_state(module: str, name: str) -> bool:
    return module.partition(".")[0] == "paddle" and name == "GeneratorState"


def is_generator_state(value: object) -> bool:
    """Whether it is a live or a stored GeneratorState. ``__getstate__`` gives its fields."""
    kind = type(value)
    return kind is _StoredState or _names_paddles_state(kind.__module__, kind.__name__)


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _StoredState if _names_paddles_state(module, name) else _Inert


def read(path: str | os.PathLike[str]) -> Any:
    """What was saved, with only its containers, plain values and generator states intact."""
    with open(path, "rb") as file:
        try:
            return _Reader(file, encoding="latin1").load()
        except Exception as error:  # A damaged pickle can raise any kind.
            raise ValueError(
                f"state is the file {os.fspath(path)!r}, which is damaged or not from paddle.save"
            ) from error
