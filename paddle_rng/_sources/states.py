"""Saving and restoring the global source and the named generators."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from .._extension.library import control
from .._torch_private.eager import not_compiled
from . import seeding, stack, torch_seeding
from .distributed_checkpoint import IS_OF_ANOTHER_RANK, keep_each_ranks_state, own_part_of
from .state_format import State, decode, encode

_STATE_VERSION = 1
_IMPORTED_IN = os.getpid()


def torch_states() -> list[Tensor]:
    """Of torch's default generators: the CPU's, and then those of CUDA if it has started."""
    on_cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *on_cuda]


def _start_cuda() -> None:
    """A forked process or a worker must not: there it fails, or takes memory on the GPU."""
    if os.getpid() == _IMPORTED_IN and get_worker_info() is None and torch.cuda.is_available():
        torch.cuda.init()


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
    keep_each_ranks_state()
    state: dict[str, Any] = {
        "version": _STATE_VERSION,
        "named": {name: generator.get_state() for name, generator in seeding.named.items()},
        "follows_cpu": control.follows_cpu(),
        **asdict(seeding.child_counts),
    }
    if (seeded := control.get_global()) is None:
        return {**state, "torch": torch_states()}
    # Under Paddle's streams, a DataLoader still takes its seeds from torch's generator.
    if control.follows_cpu() or control.is_taken_over():
        state["torch_cpu"] = torch.get_rng_state()
    stream, card, words, cuda_offsets = seeded
    return {**state, "generator": encode(State(stream, card, words)), "cuda_offsets": cuda_offsets}


def _checked_torch_states(stored: Any) -> list[Tensor]:
    states = [state.cpu() for state in stored][: 1 + torch.cuda.device_count()]
    torch.Generator().set_state(states[0])
    for index, state in enumerate(states[1:]):
        torch.Generator(f"cuda:{index}").set_state(state)
    return states


def _seed_of(state: dict[str, Any]) -> int:
    if "torch" in state:
        return torch.Generator().set_state(state["torch"][0]).initial_seed()
    return int(decode(state["generator"]).words[0])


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
    if state.get(IS_OF_ANOTHER_RANK) and _seed_of(state) != _seed_of(get_rng_state()):
        return  # This rank saved no state. It keeps its own seed, or it would repeat another rank.
    state = own_part_of(state)
    if type(state.get("version")) is not int or state["version"] != _STATE_VERSION:
        raise ValueError(
            f"state has version {state.get('version')!r}: it does not come from get_rng_state, "
            "or needs a newer paddle_rng"
        )
    try:
        named = {str(name): encode(decode(words)) for name, words in state["named"].items()}
        # Release 0.1 stored neither of these.
        state = {"workers": state["children"], "follows_cpu": False, **state}
        counts = _count(state["children"]), _count(state["workers"])
        follows = "torch" in state
        stored = [state["torch_cpu"]] if "torch_cpu" in state else state.get("torch")
        of_torch = _checked_torch_states(stored) if follows or stored else []
        generator = None if follows else decode(state["generator"])
        cuda_offsets = [] if follows else [_count(offset) for offset in state["cuda_offsets"]]
    except (AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise ValueError(f"state is malformed: {error!r}") from error

    # A state from before the take-over must not give each device its own sequence again.
    keeps_following = control.is_taken_over() and control.follows_cpu()
    follows_cpu = keeps_following or bool(state["follows_cpu"])
    seeding.set_global_source(generator, cuda_offsets, follows_cpu)
    seeding.child_counts.children, seeding.child_counts.workers = counts
    for name, words in named.items():
        seeding.named_or_new(name).set_state(words)
    if of_torch:
        torch.set_rng_state(of_torch[0])
        if of_torch[1:]:
            _start_cuda()  # A later start of CUDA would put a pending seed over these states.
        torch.cuda.set_rng_state_all(of_torch[1:])
    torch_seeding.note_loading()


class _Fork:
    """Where the sources stood at the start of a ``fork_rng``."""

    @not_compiled
    def __init__(self) -> None:
        if not control.seeding():
            _start_cuda()  # Its generators have no state until then.
        self.state, self.was_taken_over = get_rng_state(), control.is_taken_over()
        self.restore_block = stack.snapshot()

    @not_compiled
    def go_back(self) -> None:
        self.restore_block()
        set_rng_state(self.state)
        if self.was_taken_over:
            control.follow_cpu(self.state["follows_cpu"])
        has_cuda_started = len(self.state.get("torch", ())) == 1 and torch.cuda.is_initialized()
        for generator in torch.cuda.default_generators if has_cuda_started else ():
            generator.manual_seed(torch.initial_seed())


@contextmanager
def fork_rng() -> Iterator[None]:
    """A block whose draws and seeding leave no trace: on exit it puts back ``get_rng_state()``.

    Inside ``use`` or ``per_sample``, it also puts back the source of that block. A named generator
    that is made inside remains.

    >>> with pr.fork_rng():
    ...     inside = pr.gaussian(3)
    >>> torch.equal(pr.gaussian(3), inside)
    True
    """
    fork = _Fork()
    try:
        yield
    finally:
        fork.go_back()
