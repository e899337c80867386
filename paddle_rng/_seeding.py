"""The global source, the named generators, and what child processes get of them."""

import hashlib
import multiprocessing
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Self

from ._arguments import Card
from ._generator import Generator, seeded_state
from ._library import control
from ._state_format import State, decode, encode

_STATE_VERSION = 1


class _NamedGenerator(Generator):
    def _is_stale_in_worker(self) -> bool:
        return False  # Each child process reseeds it.

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return self  # The seed operator holds the state, on the CPU.


@dataclass
class _Seeds:
    """What a child process needs to make seeds of its own."""

    stream: str | None = None  # None while plain calls follow torch.
    card: list[int] | None = None
    seed: int = 0
    named: dict[str, int] = field(default_factory=dict)
    children: int = 0  # Started since seeding.


_seeds = _Seeds()
_named: dict[str, Generator] = {}


def stream_in_force() -> str:
    return _seeds.stream or "portable"


def _switch(state: State | None, cuda_offsets: list[int]) -> None:
    if control.is_replaying():
        return  # The forward pass has done it, and has drawn since.
    strands_graphs = control.set_global(*state, cuda_offsets) if state else control.follow_torch()
    _seeds.stream, _seeds.card = (state.stream, state.card) if state else (None, None)
    _seeds.seed, _seeds.children = int(state.words[0]) if state else 0, 0
    _pass_to_spawned_children()
    if strands_graphs:
        torch.compiler.reset()
        warnings.warn(
            "CUDA graphs have captured draws from the previous stream. torch.compile will record "
            "its graphs again; capture any torch.cuda.CUDAGraph anew, or it keeps that stream",
            stacklevel=3,
        )


def seed(seed: int, stream: str = "paddle", card: Card | None = None) -> None:
    """Make plain calls give what Paddle gives after ``paddle.seed(seed)``, or another stream.

    torch's own generator is left alone.
    """
    _switch(seeded_state(seed, stream, card), [])


def follow_torch() -> None:
    """Make plain calls draw ``portable`` numbers keyed from torch's generator, as at the start."""
    _switch(None, [])


def set_random_seed_generator(name: str, seed: int) -> Generator:
    """Make the generator that the deterministic seed operator knows as ``name``."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    generator = _NamedGenerator(seed, device="cpu")
    control.add_named(name, generator.state)
    _named[name] = generator
    _pass_to_spawned_children()
    return generator


def get_random_seed_generator(name: str) -> Generator:
    if name not in _named:
        raise ValueError(f"unknown generator name {name!r}: use pr.set_random_seed_generator")
    return _named[name]


def _named_or_new(name: str) -> Generator:
    return _named[name] if name in _named else set_random_seed_generator(name, 0)


def get_rng_state() -> dict[str, Any]:
    """All that plain calls and the seed operator draw from, for ``torch.save``.

    While plain calls follow torch, that includes torch's default generators.
    """
    state: dict[str, Any] = {
        "version": _STATE_VERSION,
        "named": {name: generator.get_state() for name, generator in _named.items()},
        "children": _seeds.children,
    }
    if _seeds.stream is None:
        on_cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        return {**state, "torch": [torch.get_rng_state(), *on_cuda]}
    words, cuda_offsets = control.get_global()
    generator = encode(State(_seeds.stream, _seeds.card, words))
    return {**state, "generator": generator, "cuda_offsets": cuda_offsets}


def _checked_torch_states(stored: Any) -> list[Tensor]:
    states = [state.cpu() for state in stored][: 1 + torch.cuda.device_count()]
    torch.Generator().set_state(states[0])
    for index, state in enumerate(states[1:]):
        torch.Generator(f"cuda:{index}").set_state(state)
    return states


def _count(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise ValueError(f"state is malformed: {value!r} is not a count")
    return value


def set_rng_state(state: dict[str, Any]) -> None:
    """Go on from ``get_rng_state()``. A malformed state changes nothing."""
    if not isinstance(state, dict):
        raise TypeError(f"state must be a dict from get_rng_state, got {type(state).__name__}")
    if type(state.get("version")) is not int or state["version"] != _STATE_VERSION:
        raise ValueError(
            f"state has version {state.get('version')!r}: it does not come from get_rng_state, "
            "or needs a newer paddle_rng"
        )
    try:
        named = {str(name): encode(decode(stored)) for name, stored in state["named"].items()}
        children = _count(state["children"])
        torch_states = _checked_torch_states(state["torch"]) if "torch" in state else []
        generator = None if torch_states else decode(state["generator"])
        cuda_offsets = [] if torch_states else [_count(offset) for offset in state["cuda_offsets"]]
    except (AttributeError, LookupError, RuntimeError) as error:
        raise ValueError(f"state is malformed: {error!r}") from error

    _switch(generator, cuda_offsets)
    _seeds.children = children
    for name, stored in named.items():
        _named_or_new(name).set_state(stored)
    if torch_states:
        torch.set_rng_state(torch_states[0])
        torch.cuda.set_rng_state_all(torch_states[1:])


@contextmanager
def fork_rng() -> Iterator[None]:
    """Put back on exit what ``get_rng_state`` saves on entry."""
    if _seeds.stream is None and torch.cuda.is_available():
        torch.cuda.init()  # Or a first CUDA draw inside would not be undone.
    state = get_rng_state()
    try:
        yield
    finally:
        set_rng_state(state)


def _next_child() -> _Seeds:
    """A copied state would repeat itself in every worker and epoch, so children are reseeded."""

    def derived(parent_seed: int) -> int:
        text = f"{parent_seed} {_seeds.children}".encode()
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")

    _seeds.children += 1
    named = {name: derived(int(generator.state[0])) for name, generator in _named.items()}
    return _Seeds(_seeds.stream, _seeds.card, derived(_seeds.seed), named)


def _adopt(seeds: _Seeds) -> "_Inheritance":
    if seeds.stream:
        seed(seeds.seed, seeds.stream, seeds.card)
    for name, value in seeds.named.items():
        _named_or_new(name).manual_seed(value)
    return _Inheritance()


class _Inheritance:
    """Pickled once for each spawned child, where unpickling seeds it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _adopt, (_next_child(),)


def _pass_to_spawned_children() -> None:
    # Private to multiprocessing. Each Process copies it, and is pickled with it when spawned.
    multiprocessing.current_process()._config["paddle_rng"] = _Inheritance()  # type: ignore[attr-defined]


def _count_forked_child() -> None:
    _seeds.children += 1


# The child counts itself, in its copy of the count.
os.register_at_fork(
    after_in_parent=_count_forked_child, after_in_child=lambda: _adopt(_next_child())
)
