"""Reads a file of ``paddle.save`` without Paddle, and without running anything that it names.

The file is a pickle. Python's own reader lets a few bytes ask for any amount of memory or time, so
this follows the opcodes itself, and builds only containers, plain values and generator states.
"""

import os
import pickletools
from typing import Any, BinaryIO

# A generator's state takes about 6,400 opcodes, and a tensor of any size about 30.
MOST_OPCODES = 2**21
_LONGEST_TEXT = 2**16  # Anything longer is a tensor's data, and is not kept.
_PADDLE = "paddle", "paddle."
_CALLS = {"REDUCE", "NEWOBJ", "NEWOBJ_EX", "OBJ", "INST"}


class _StoredState:
    """Stands for Paddle's GeneratorState."""

    fields: Any = None

    def __getstate__(self) -> Any:
        return self.fields


class _TooLongError(Exception):
    pass


def _names_paddles_state(module: Any, name: Any) -> bool:
    return name == "GeneratorState" and isinstance(module, str) and module[:7] in _PADDLE


def is_generator_state(value: object) -> bool:
    """Whether it is a live or a stored GeneratorState. ``__getstate__`` gives its fields."""
    kind = type(value)
    return kind is _StoredState or _names_paddles_state(kind.__module__, kind.__name__)


def _with_items(mapping: Any, items: list[Any]) -> Any:
    """Hashing any other key could take very long, so such a key gets a stand-in."""
    for key, value in zip(items[::2], items[1::2], strict=True):
        is_plain = type(key) is str or (type(key) is int and key.bit_length() < 32)
        mapping[key if is_plain else object()] = value
    return mapping


def _result(name: str, argument: Any, operands: list[Any]) -> Any:
    """What an opcode leaves on the stack. A tuple becomes a list, and any other object a dict."""
    if name in ("GLOBAL", "STACK_GLOBAL"):
        return _StoredState if _names_paddles_state(*(operands or argument.split(" "))) else None
    if name in _CALLS:
        return _StoredState() if operands and operands[0] is _StoredState else {}
    if "LIST" in name or "TUPLE" in name:
        return operands
    if "DICT" in name:
        return _with_items({}, operands)
    if not operands:
        is_long = isinstance(argument, str | bytes | bytearray) and len(argument) > _LONGEST_TEXT
        return None if is_long else argument
    target, *rest = operands
    if name == "BUILD" and type(target) is _StoredState:
        (target.fields,) = rest
    elif name.startswith("APPEND") and type(target) is list:
        target += rest
    elif name.startswith("SETITEM") and type(target) is dict:
        _with_items(target, rest)
    return target


def _load(file: BinaryIO) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[str, Any] = {}  # By text, since chosen integers can all have one hash.
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        name, needs = opcode.name, opcode.stack_before
        if count == MOST_OPCODES:
            raise _TooLongError
        if name == "MARK":
            marks.append(len(stack))
        elif name == "MEMOIZE" or name.endswith("PUT"):
            memo[str(len(memo) if argument is None else argument)] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[str(argument)])
        elif name != "STOP":
            if pickletools.markobject in needs:
                first = marks.pop() - needs.index(pickletools.markobject)
            else:
                first = len(stack) - len(needs)
            operands, stack[first:] = stack[first:], []
            if opcode.stack_after:
                stack += [_result(name, argument, operands)] * len(opcode.stack_after)
    (saved,) = stack
    return saved


def read(path: str | os.PathLike[str]) -> Any:
    """What was saved, with only its containers, plain values and generator states intact."""
    with open(path, "rb") as file:
        try:
            return _load(file)
        except _TooLongError:
            problem = (
                f"has more than {MOST_OPCODES:,} opcodes. Load it with Paddle, and pass the states"
            )
        except (LookupError, MemoryError, OverflowError, TypeError, ValueError):
            problem = "is damaged or not from paddle.save"
    raise ValueError(f"state is the file {os.fspath(path)!r}, which {problem}")
