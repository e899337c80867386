"""Under the take-over, torch's functions that seed, save and restore reach the source in force.

Libraries replay draws and resume runs with nothing else. Each function still does its own work.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .._extension.library import control
from .._torch_private import seeding as private
from .._torch_private.eager import not_compiled
from .._torch_private.functions import standing_in
from . import seeding, stack
from .tapes import OnTape

_states = control.torch_states
_Steering = _states.Steering

# By the tensor of a saved state, while that lives. For the CPU's state: the source of the block
# that was in force. For a GPU's, which has no spare bytes: where the source stood.
_beside_state = WeakIdKeyDictionary()
# After pr.set_rng_state: the seed that stands for torch's state, and where pr.seed's source stood.
_loaded: tuple[int, Any] | None = None


def _has_careful_caller() -> bool:
    """Whether the caller is a taped checkpoint, the compiler or pr.get_rng_state and its kin.

    They need no copy of our source in torch's state, and making one may wait for the GPU.
    """
    frame = private.caller_beyond(__name__)
    if private.is_torchs_checkpoint(frame):
        # A subclass of CheckpointFunction that has a forward of its own has no tape.
        return isinstance(private.reentrant_function(frame), OnTape | None)
    is_ours = frame.f_globals.get("__name__") == f"{__package__}.states"
    return is_ours or private.is_the_compiler(frame)


@cache
def _has_gpu() -> bool:
    return torch.cuda.device_count() > 0  # torch asks the driver each time, until CUDA starts.


def _gpus_at_hand() -> int:
    return torch.cuda.device_count() if torch.cuda.is_initialized() else 0


def _source_reached(steering: Any, *, by_gpu: bool = False) -> Any:
    """The source in force. None if that is torch's own generators, or in a CUDA graph's capture."""
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return None
    source = _states.source_unless_torchs()
    if source is None or not by_gpu:  # torch calls the CPU's function too, and one mark will do.
        _states.note_steering(steering, source)
    return source


def _seed_source(source: Any, seed: int) -> None:
    if source is None or control.is_replaying():  # A recomputation draws from its tape.
        return
    if control.block_in_force() is None:
        seeding.child_counts.reset()
    _states.seed(source, seed % 2**64)


def _restore_source(source: Any, packed: Any) -> None:
    if source is None or control.is_replaying() or _states.unpack(source, packed, None):
        return
    # The state was saved under another source. It still leads to the same draws each time.
    seed = _states.seed_for_state_of_cpu()
    if not (_loaded and _loaded[0] == seed and _states.unpack(source, _loaded[1], None)):
        _states.seed(source, seed)


def _source_of_block_that_saved(state: Tensor) -> Any:
    """A copied state has no entry. It counts as the current block's if their kinds agree."""
    block = control.block_in_force()
    may_be_its = block and _states.holds_kind_of(state, block.source)
    return _beside_state.get(state, block.source if may_be_its else None)


class _CpuGenerator:
    """What the functions of torch.random take for torch's default generator."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch.default_generator, name)

    @not_compiled
    def manual_seed(self, seed: int) -> torch.Generator:
        source = _source_reached(_Steering.seeding)
        seed = torch.default_generator.manual_seed(seed).initial_seed()
        seeding.note_seeding_of_torch()
        _states.note_seeding_of_all(seed)
        _seed_source(source, seed)
        return torch.default_generator

    @not_compiled
    def seed(self) -> int:
        return self.manual_seed(torch.Generator().seed()).initial_seed()

    @not_compiled
    def get_state(self) -> Tensor:
        source = None if _has_careful_caller() else _source_reached(_Steering.saving)
        state: Tensor = _states.state_of_cpu(source, _gpus_at_hand())
        if source and control.block_in_force():
            _beside_state[state] = source
        return state

    @not_compiled
    def set_state(self, state: Tensor) -> None:
        if not isinstance(state, Tensor) or state.dtype != torch.uint8 or not state.is_cpu:
            torch.default_generator.set_state(state)  # It raises torch's error.
        if _has_careful_caller():
            _states.set_state_of_cpu(state, None)
            return
        if _states.is_in_backward() and not control.is_replaying():
            stack.reenter(_source_of_block_that_saved(state))
        source = _source_reached(_Steering.setting)
        _restore_source(source, _states.set_state_of_cpu(state, source))


def note_loading() -> None:
    """A program may set torch's state after pr.set_rng_state, from a file that has none of ours."""
    global _loaded
    is_global = control.block_in_force() is None and not _states.is_taping()
    source = _states.source_unless_torchs() if is_global else None
    _loaded = source and (_states.seed_for_state_of_cpu(), _states.pack(source, None))


def _index_of(device: Any) -> int:
    index = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    return torch.cuda.current_device() if index.index is None else index.index


def _after_saving_gpu(state: Tensor, device: Any = "cuda") -> None:
    _states.note_saving_of_gpus(_gpus_at_hand())
    if not _has_careful_caller() and (source := _source_reached(_Steering.saving)):
        _beside_state[state] = _states.pack(source, _index_of(device))


def _after_setting_gpu(_: None, new_state: Tensor, device: Any = "cuda") -> None:
    _states.note_setting_of_a_gpu(new_state)
    source = None if _has_careful_caller() else _source_reached(_Steering.setting, by_gpu=True)
    if source and not control.is_replaying() and (packed := _beside_state.get(new_state)):
        _states.unpack(source, packed, _index_of(device))


def _after_seeding_gpu(_: None, seed: int) -> None:
    _states.note_seeding_of_a_gpu(int(seed) % 2**64)
    if (source := _source_reached(_Steering.seeding, by_gpu=True)) and _has_gpu():
        _seed_source(source, int(seed))


def _after_seeding_gpu_at_random(_: None) -> None:
    if (source := _source_reached(_Steering.seeding, by_gpu=True)) and _has_gpu():
        _seed_source(source, torch.Generator().seed())


@not_compiled
def _followed_by(after: Callable[..., None], function: Any, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    after(result, *args, **kwargs)
    return result


_AFTER_CUDA_FUNCTIONS: dict[str, Callable[..., None]] = {
    "get_rng_state": _after_saving_gpu,
    "set_rng_state": _after_setting_gpu,
    "manual_seed": _after_seeding_gpu,
    "manual_seed_all": _after_seeding_gpu,
    "seed": _after_seeding_gpu_at_random,
    "seed_all": _after_seeding_gpu_at_random,
}


@contextmanager
def reaching_sources() -> Iterator[None]:
    with ExitStack() as undo:
        undo.enter_context(private.default_generator_replaced(_CpuGenerator()))
        for name, after in _AFTER_CUDA_FUNCTIONS.items():
            undo.enter_context(standing_in(torch.cuda, name, partial(_followed_by, after)))
        seeding.seed_torch_unless_program_has()
        yield
