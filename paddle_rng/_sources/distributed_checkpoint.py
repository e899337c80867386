"""Makes torch.distributed.checkpoint keep each rank's random states.

torch assumes that any value but a sharded tensor is the same on every rank, and stores one rank's.
Our states must stay plain tensors and dicts under their usual names, or existing files would not
load. So this wraps torch's default planners, to store each state a second time under a name that
includes the rank, and to load that copy.
"""

import copy
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, wraps
from typing import Any

from torch import Tensor

from .._torch_private.frames import module_of, running_frames
from . import children
from .ranks import rank_and_world_size
from .state_format import is_encoded

_PACKAGE = "torch.distributed.checkpoint"
_Path = tuple[str | int, ...]
# By these keys a dict is known to be from get_rng_state, or from a sampler's state_dict.
_TELLING_KEYS = {"version", "named", "follows_cpu"}, {"version", "length", "taken"}
OF_RANK = "_of_rank_"
IS_OF_ANOTHER_RANK = f"{OF_RANK}other"  # In a dict that was saved with fewer ranks than load it.


def own_suffix() -> str:
    return f"{OF_RANK}{rank_and_world_size()[0]}"


def own_part_of(state: dict[str, Any]) -> dict[str, Any]:
    """For a dict from get_rng_state or from a sampler, which the planners may have added to."""
    own = state.get(own_suffix(), state)
    return {name: value for name, value in own.items() if not str(name).startswith(OF_RANK)}


def _name(path: _Path) -> str:
    return ".".join(map(str, path))


def _candidates(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, _Path, Any]]:
    """Each tensor, and each dict that is a state, after its path and that of this rank's copy."""
    if isinstance(value, Tensor):
        # The copy lies beside the tensor, or beside the list that holds it.
        last = max(i for i, step in enumerate(path) if isinstance(step, str))
        yield path, (*path[:last], _name(path[last:]) + own_suffix()), value
    elif isinstance(value, dict) and any(keys <= value.keys() for keys in _TELLING_KEYS):
        yield path, (*path, own_suffix()), value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _candidates(item, (*path, str(name)))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _candidates(item, (*path, index))


def _add_for_saving(planner: Any, _: _Path, own: _Path, value: Any) -> None:
    if isinstance(value, dict) or (is_encoded(value) and rank_and_world_size()[1] > 1):
        planner.state_dict[_name(own)] = copy.deepcopy(value)  # safetensors refuses shared memory.
        planner.mappings[_name(own)] = own


def _ask_only_for_stored(planner: Any, under: _Path) -> None:
    stored, prefix = planner.metadata.state_dict_metadata, f"{_name(under)}."
    for name in [each for each in planner.state_dict if each.startswith(prefix)]:
        shape = getattr(planner.state_dict[name], "shape", None)
        if name not in stored or getattr(stored[name], "size", None) != shape:
            del planner.state_dict[name]


def _add_for_loading(planner: Any, path: _Path, own: _Path, value: Any) -> None:
    """Asks for this rank's copy, if it is stored and the planner has not asked for it already."""
    name, stored = _name(own), planner.metadata.state_dict_metadata
    if isinstance(value, dict) and name not in stored and _name((*path, f"{OF_RANK}0")) in stored:
        value[IS_OF_ANOTHER_RANK] = True
    # A state's entries depend on its source, and on whether CUDA has started, as saving makes it.
    if isinstance(value, dict) and name in stored:  # The rank's copy has them all.
        _ask_only_for_stored(planner, path)
    elif isinstance(value, dict) and _name((*path, "torch", 0)) in stored:
        _ask_only_for_stored(planner, (*path, "torch"))
    if name in stored and name not in planner.state_dict:
        if isinstance(value, Tensor):  # Loading is in place. The shared entry gets a spare tensor.
            value = planner.state_dict[_name(path)]  # The planner replaces one that is on meta.
            planner.state_dict[_name(path)] = value.clone()
        planner.state_dict[name], planner.mappings[name] = value, own


def _followed_by(set_up: Callable[..., None], add: Callable[..., None]) -> Any:
    @wraps(set_up)
    def set_up_planner(self: Any, state_dict: Any, *args: Any, **kwargs: Any) -> None:
        found = list(_candidates(state_dict)) if self.flatten_state_dict else []
        for *_, state in found:
            if isinstance(state, dict):  # It may have been loaded into before.
                state.pop(IS_OF_ANOTHER_RANK, None)
                if isinstance(own := state.get(own_suffix()), dict):
                    state.clear()
                    state.update(own)
        set_up(self, state_dict, *args, **kwargs)
        for each in found:
            add(self, *each)

    return set_up_planner


@cache
def _wrap_planners() -> None:
    from torch.distributed.checkpoint.default_planner import DefaultLoadPlanner, DefaultSavePlanner

    for kind, add in (DefaultSavePlanner, _add_for_saving), (DefaultLoadPlanner, _add_for_loading):
        kind.set_up_planner = _followed_by(kind.set_up_planner, add)  # type: ignore[method-assign]
    children.pass_to_spawned("planners", _is_saving, _wrap_if_saving)


def _is_saving() -> bool:
    """Whether the process that is being started is one for async_save."""
    modules = (module_of(frame) for frame in running_frames())
    return any(module.startswith(_PACKAGE) for module in modules)


def _wrap_if_saving(is_saving: bool) -> None:
    if is_saving:
        _wrap_planners()


def keep_each_ranks_state() -> None:
    """Call it whenever a state is made. A lone process does not import the planners for it."""
    if rank_and_world_size()[1] > 1 or _PACKAGE in sys.modules:
        _wrap_planners()
