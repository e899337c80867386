"""The global source, the named generators, and what child processes get of them."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from typing_extensions import Self

from .._extension.arguments import Card, Device
from .._extension.library import control
from .._torch_private.eager import not_compiled
from . import children
from .generator import Generator, seeded_state
from .state_format import State, decode, encode

_STATE_VERSION = 1
_IMPORTED_IN = os.getpid()


def _refuse_capture() -> None:
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            "a CUDA graph cannot capture seeding: it would happen now, and not at a replay. Seed "
            "before each replay, or capture manual_seed of a pr.Generator on that GPU"
        )


class _NamedGenerator(Generator):
    def _is_stale_in_worker(self) -> bool:
        return False  # Each child process reseeds it.

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return self  # The seed operator holds the state, on the CPU.

    def _load(self, state: State) -> Self:
        _refuse_capture()
        return self if children.is_repeating_parents_imports() else super()._load(state)


@dataclass
class _Seeds:
    """What a child process needs to make seeds of its own."""

    stream: str | None = None  # None while plain calls follow torch.
    card: list[int] | None = None
    seed: int = 0
    named: dict[str, int] = field(default_factory=dict)
    follows_cpu: bool = False
    births: children.Births = field(default_factory=children.Births)


_seeds = _Seeds()
_named: dict[str, Generator] = {}


def stream_in_force() -> str:
    if torch.compiler.is_dynamo_compiling():
        return _seeds.stream or "portable"
    return control.stream_in_force()  # type: ignore[no-any-return]


def _switch(state: State | None, cuda_offsets: list[int]) -> None:
    if control.is_replaying() or children.is_repeating_parents_imports():
        return  # The forward pass, or the parent, has done it and has gone on since.
    _refuse_capture()
    strands_graphs = control.set_global(*state, cuda_offsets) if state else control.follow_torch()
    _seeds.stream, _seeds.card = (state.stream, state.card) if state else (None, None)
    _seeds.seed, _seeds.births = int(state.words[0]) if state else 0, children.Births()
    pass_seeds_to_spawned()
    if strands_graphs:
        torch.compiler.reset()
        warnings.warn(
            "CUDA graphs have captured draws from the previous stream. torch.compile will record "
            "its graphs again; capture any torch.cuda.CUDAGraph anew, or it keeps that stream",
            stacklevel=4,
        )


@not_compiled
def seed(seed: int, stream: str = "paddle", card: Card | None = None) -> None:
    """Seed the global source, as ``paddle.seed`` does. ``manual_seed`` is another name for this.

    Calls that name no source then draw from it, until ``follow_torch``. torch's own generators are
    left alone. "paddle" has a sequence for each device, and any other stream one for all of them.

    Args:
        seed: An integer in [-2**63, 2**64).
        stream: Which numbers to give. "paddle_cpu" and "paddle_gpu" are Paddle's on a CPU and on an
            NVIDIA card, and "paddle" is whichever suits the device of each draw. "portable" is the
            same on every device.
        card: The card whose numbers "paddle_gpu" gives: a name such as "A100", or (multiprocessors,
            threads of each). On CUDA the default is the card at hand.

    Raises:
        TypeError, ValueError: If an argument is none of those.
        RuntimeError: While a CUDA graph is being captured.

    >>> pr.seed(0, "portable")
    >>> first = pr.gaussian(3)
    >>> pr.seed(0, "portable")
    >>> torch.equal(pr.gaussian(3), first)
    True
    """
    _switch(seeded_state(seed, stream, card), [])


@not_compiled
def follow_torch(device: Device | None = None) -> None:
    """Make the global source give the portable stream, with keys from torch's own generators.

    That is how it starts, so this undoes ``seed``.

    Args:
        device: With None, as at the start, each draw takes its key from its own device's
            generator. With ``"cpu"`` all take them from the CPU's, so that ``torch.manual_seed``
            gives the same numbers on every device.

    Raises:
        ValueError: For any other device.

    >>> pr.follow_torch("cpu")
    >>> _ = torch.manual_seed(0)
    >>> first = pr.gaussian(3)
    >>> _ = torch.manual_seed(0)
    >>> torch.equal(pr.gaussian(3), first)
    True
    """
    if device is not None and str(device) != "cpu":
        raise ValueError(f"device must be 'cpu' or None, got {device!r}")
    _switch(None, [])
    control.follow_cpu(device is not None)


@not_compiled
def set_random_seed_generator(name: str, seed: int) -> Generator:
    """Make and return a named generator, for ``seed_tensor(deterministic=True)``.

    Args:
        name: Its name, which ``seed_tensor`` takes as ``rng_name``.
        seed: Its seed.

    Raises:
        ValueError: If the name is in use. Call ``manual_seed`` on that generator instead.

    >>> _ = pr.set_random_seed_generator("dropout seeds", 7)
    >>> seed = pr.seed_tensor(deterministic=True, rng_name="dropout seeds")
    >>> pr.dropout(torch.ones(4), seed=seed).shape
    torch.Size([4])
    """
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    if name in _named and children.is_repeating_parents_imports():
        return _named[name]
    generator = _NamedGenerator(seed, device="cpu")
    control.add_named(name, generator.state)
    _named[name] = generator
    pass_seeds_to_spawned()
    return generator


def get_random_seed_generator(name: str) -> Generator:
    """Return the generator that ``set_random_seed_generator`` made.

    Args:
        name: Its name.

    Raises:
        ValueError: If no generator has that name.

    >>> made = pr.set_random_seed_generator("layer seeds", 7)
    >>> pr.get_random_seed_generator("layer seeds") is made
    True
    """
    if name not in _named:
        raise ValueError(f"unknown generator name {name!r}: use pr.set_random_seed_generator")
    return _named[name]


def _named_or_new(name: str) -> Generator:
    return _named[name] if name in _named else set_random_seed_generator(name, 0)


def torch_states() -> list[Tensor]:
    """Of torch's default generators: the CPU's, and then those of CUDA if it has started."""
    on_cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *on_cuda]


@not_compiled
def get_rng_state() -> dict[str, Any]:
    """Return the state of the global source and of the named generators, for ``torch.save``.

    While the global source follows torch, that includes torch's default generators. While torch is
    taken over, it always includes torch's CPU generator. Every later release can load it.

    >>> state = pr.get_rng_state()
    >>> first = pr.gaussian(3)
    >>> pr.set_rng_state(state)
    >>> torch.equal(pr.gaussian(3), first)
    True
    """
    state: dict[str, Any] = {
        "version": _STATE_VERSION,
        "named": {name: generator.get_state() for name, generator in _named.items()},
        "follows_cpu": control.follows_cpu(),
        **asdict(_seeds.births),
    }
    if _seeds.stream is None:
        return {**state, "torch": torch_states()}
    if control.follows_cpu():  # Under Paddle's streams, torch takes its own seeds from there.
        state["torch_cpu"] = torch.get_rng_state()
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


@not_compiled
def set_rng_state(state: dict[str, Any]) -> None:
    """Make the global source and the named generators go on from a saved state.

    Args:
        state: A result of ``get_rng_state`` or of ``from_paddle_state``.

    Raises:
        TypeError, ValueError: If it is anything else, or is damaged. Nothing has changed then.

    >>> state = pr.get_rng_state()
    >>> first = pr.gaussian(3)
    >>> pr.set_rng_state(state)
    >>> torch.equal(pr.gaussian(3), first)
    True
    """
    if not isinstance(state, dict):
        raise TypeError(f"state must be a dict from get_rng_state, got {type(state).__name__}")
    if type(state.get("version")) is not int or state["version"] != _STATE_VERSION:
        raise ValueError(
            f"state has version {state.get('version')!r}: it does not come from get_rng_state, "
            "or needs a newer paddle_rng"
        )
    try:
        named = {str(name): encode(decode(words)) for name, words in state["named"].items()}
        started = _count(state["children"])
        births = children.Births(started, _count(state.get("workers", started)))
        follows = "torch" in state
        stored = [state["torch_cpu"]] if "torch_cpu" in state else state.get("torch")
        of_torch = _checked_torch_states(stored) if follows or stored else []
        generator = None if follows else decode(state["generator"])
        cuda_offsets = [] if follows else [_count(offset) for offset in state["cuda_offsets"]]
    except (AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise ValueError(f"state is malformed: {error!r}") from error

    _switch(generator, cuda_offsets)
    control.follow_cpu(bool(state.get("follows_cpu")))
    _seeds.births = births
    for name, words in named.items():
        _named_or_new(name).set_state(words)
    if of_torch:
        torch.set_rng_state(of_torch[0])
        torch.cuda.set_rng_state_all(of_torch[1:])


@not_compiled
def _state_to_restore() -> dict[str, Any]:
    # CUDA's generators have no state until it starts. A forked process or a worker must not start
    # it unasked: there it fails, or takes memory on the GPU.
    may_start_cuda = os.getpid() == _IMPORTED_IN and get_worker_info() is None
    if _seeds.stream is None and may_start_cuda and torch.cuda.is_available():
        torch.cuda.init()
    return get_rng_state()


@not_compiled
def _restore(state: dict[str, Any]) -> None:
    set_rng_state(state)
    if len(state.get("torch", ())) == 1 and torch.cuda.is_initialized():  # It started since.
        for generator in torch.cuda.default_generators:
            generator.manual_seed(torch.initial_seed())


@contextmanager
def fork_rng() -> Iterator[None]:
    """A block whose draws and seeding leave no trace: on exit it puts back ``get_rng_state()``.

    >>> with pr.fork_rng():
    ...     inside = pr.gaussian(3)
    >>> torch.equal(pr.gaussian(3), inside)
    True
    """
    state = _state_to_restore()
    try:
        yield
    finally:
        _restore(state)


def _next_child() -> _Seeds:
    number = _seeds.births.count_one()
    named = {name: int(generator.state[0]) for name, generator in _named.items()}
    return _Seeds(
        _seeds.stream,
        _seeds.card,
        children.derived_seed(_seeds.seed, number),
        {name: children.derived_seed(seed, number) for name, seed in named.items()},
        control.follows_cpu(),
    )


def _adopt(seeds: _Seeds) -> None:
    if seeds.stream:
        seed(seeds.seed, seeds.stream, seeds.card)
    elif _seeds.stream:  # The child has imported a module that seeds, and the parent went on.
        follow_torch()
    control.follow_cpu(seeds.follows_cpu)
    for name, value in seeds.named.items():
        _named_or_new(name).manual_seed(value)


def pass_seeds_to_spawned() -> None:
    children.pass_to_spawned("seeds", _next_child, _adopt)


children.pass_to_forked(_next_child, _adopt)
