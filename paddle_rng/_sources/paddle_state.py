"""Turns the state of Paddle's generators into one of ours, without Paddle."""

import os
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .._extension.arguments import word
from .._extension.cards import Card
from .._extension.library import control
from .generator import seeded_state
from .paddle_file import is_generator_state, read
from .state_format import encode

_CPU = -1  # Paddle's device number for the CPU.
_ENGINE_WORDS = 312
_LONGEST_ENGINE = 21 * (_ENGINE_WORDS + 1)  # In digits and spaces.
_DEEPEST, _MOST_STATES = 100, 1024
_shown = reprlib.repr  # The whole repr of lists that share their items can be of any length.


class _PaddleState(NamedTuple):
    device: int
    seed: int
    offset: int
    engine: tuple[int, ...]  # How many of mt19937_64's words are used, and then those words.


def _parsed(fields: Any, where: str) -> _PaddleState:
    try:
        device, seed, offset, text = fields
        *words, used = map(int, bytes(iter(text[: _LONGEST_ENGINE + 1])).split())
        is_valid = (
            len(text) <= _LONGEST_ENGINE
            and all(type(number) is int for number in (device, seed, offset))
            and _CPU <= device < 2**7  # torch numbers its devices with an int8.
            and 0 <= offset < 2**63
            and all(0 <= number < 2**64 for number in (seed, *words))
            and 0 <= used <= len(words) == _ENGINE_WORDS
        )
    except (KeyError, TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise ValueError(
            f"{where} is not what Paddle 3.3.1 on Linux stores, which is a device, a seed, an "
            f"offset and an engine. It is damaged, or from another version: {_shown(fields)}"
        )
    if device == _CPU and offset:
        raise ValueError(f"{where} is from a plug-in device, whose numbers no stream gives")
    return _PaddleState(device, seed, offset, (used, *words))


def _states_in(value: Any, path: tuple[Any, ...], seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Each GeneratorState, with its place."""
    is_state = is_generator_state(value)
    if not (is_state or isinstance(value, Mapping | list | tuple)) or id(value) in seen:
        return
    seen.add(id(value))
    if is_state:
        yield "state" + "".join(f"[{_shown(key)}]" for key in path), value
    elif len(path) == _DEEPEST:
        raise ValueError(f"state has lists and dicts that are more than {_DEEPEST} deep")
    else:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _states_in(item, (*path, key), seen)


def _only(entries: Sequence[str], saved: Any) -> dict[str, Any]:
    if not isinstance(entries, list | tuple):
        raise TypeError(f"entries must be a list of keys, got {entries!r}")
    keys = list(saved) if isinstance(saved, Mapping) else []
    if not entries or any(entry not in keys for entry in entries):
        raise ValueError(f"entries must be among the keys of state, {_shown(keys)}, got {entries}")
    return {entry: saved[entry] for entry in entries}


def _by_device(saved: Any) -> dict[int, _PaddleState]:
    found: dict[int, tuple[str, _PaddleState]] = {}
    for count, (where, given) in enumerate(_states_in(saved, (), set())):
        if count == _MOST_STATES:
            raise ValueError(f"state holds more than {_MOST_STATES} states of generators")
        state = _parsed(given.__getstate__(), where)
        first_where, first = found.setdefault(state.device, (where, state))
        if first != state:
            raise ValueError(
                f"{first_where} and {where} are different states of one device. Pass only one, or "
                "choose among the keys of a dict with entries="
            )
    if not found:
        raise ValueError(f"state holds nothing from paddle.get_rng_state: {_shown(saved):.100}")
    return {device: state for device, (_, state) in found.items()}


def _used_by(stream: str, states: dict[int, _PaddleState]) -> dict[int, _PaddleState]:
    if stream == "paddle":
        return states
    is_on_cpu = stream == "paddle_cpu"
    used = {device: state for device, state in states.items() if (device == _CPU) == is_on_cpu}
    if not used:
        raise ValueError(f"stream is {stream!r}, but state holds nothing for that kind of device")
    # A process that sees several GPUs usually draws on one.
    used = {device: state for device, state in used.items() if state.offset} or used
    if len({state.offset for state in used.values()}) > 1:
        raise ValueError(
            f"stream {stream!r} is one sequence, but the GPUs {list(used)} are at different "
            "places in state: pass only one"
        )
    return used


def from_paddle_state(
    state: Any,
    stream: str = "paddle",
    card: Card | None = None,
    *,
    entries: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Make a state for ``set_rng_state``, from which draws go on as in a Paddle run.

    Args:
        state: The result of ``paddle.get_rng_state()``, lists and dicts that hold such results, or
            the path of a file in which ``paddle.save`` has stored any of those. Reading a file
            needs no Paddle, and runs no code from it.
        stream: Under "paddle", a device that has no state in ``state`` starts as after
            ``paddle.seed``. "paddle_cpu" goes on from the CPU's state, and "paddle_gpu" and
            "paddle_hip" from that of the GPU that has drawn. With those three, the result's
            "generator" is also a state for ``Generator.set_state``.
        card: As for ``seed``.
        entries: The keys of a dict to which the search is limited.

    Raises:
        ValueError: If ``state`` holds no state that ``stream`` can use, a damaged one, two for one
            device, or GPUs with different seeds. Also if it has more than 1024 states, is more than
            100 lists and dicts deep, or is a file of more than 2**21 of pickle's opcodes.

    >>> import paddle
    >>> _ = paddle.seed(7), paddle.randn([5])
    >>> pr.set_rng_state(pr.from_paddle_state(paddle.get_rng_state()))
    >>> pr.gaussian(3).tolist() == paddle.randn([3]).tolist()
    True
    """
    is_path = isinstance(state, str | os.PathLike)
    if not (is_path or isinstance(state, Mapping | list | tuple) or is_generator_state(state)):
        raise TypeError(
            f"state must come from paddle.get_rng_state, or be a path, got {state!r:.99}"
        )
    fresh = seeded_state(0, stream, card)
    if stream == "portable":
        raise ValueError("stream must be one of Paddle's, got 'portable'")
    saved = read(state) if is_path else state
    states = _used_by(stream, _by_device(saved if entries is None else _only(entries, saved)))
    gpus = {device: state for device, state in states.items() if device != _CPU}
    if len(seeds := {gpu.seed for gpu in gpus.values()}) > 1:
        raise ValueError(f"state has GPUs with different seeds, {sorted(seeds)}: pass only one")

    # A GPU uses only the seed and the offset, and the CPU only the engine, so ours can hold both.
    leader = next(iter((gpus or states).values()))
    engine = states.get(_CPU, leader).engine
    fields = leader.seed, leader.offset if stream in ("paddle_gpu", "paddle_hip") else 0, 0, *engine
    words = torch.tensor([word("state", field) for field in fields], device="cpu")
    if not control.is_valid_state(words):
        raise ValueError("state is damaged: no seed leads to its engine")
    offsets = [gpus[i].offset if i in gpus else 0 for i in range(max(gpus, default=-1) + 1)]
    return {
        "version": 1,
        "named": {},
        "children": 0,
        "workers": 0,
        "generator": encode(fresh._replace(words=words)),
        "cuda_offsets": offsets if stream == "paddle" else [],
    }
