"""How torch.vmap treats the private operators. The rules see plain tensors and their batch axes."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .._compiler.guards import source_in_force
from .._compiler.nodes import TENSOR_PARAMETERS
from .._extension.arguments import INT64_MAX
from .._extension.library import ops, registrations
from .._torch_private.names import VMAP
from .._torch_private.operators import Arguments, by_name

# These treat any leading axes of their tensors as a batch.
_ALONG_LEADING_AXES = (
    "_derive_keys",
    "_implicit_slope",
    "_masked",
    "_scaled_weights",
    "_shares",
    "_sloped_zeros",
    "poisson_grad",
)

Axes = dict[str, int]  # The batch axis of each argument that has one.
Mapped = tuple[Tensor, int | None]


def _call(op: Any, given: Arguments) -> Tensor:
    return op(*given.values())  # type: ignore[no-any-return]  # Keywords would take 10 µs longer.


def _leading(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    if axis is None:
        return tensor.expand(size, *tensor.shape)
    return tensor if axis == 0 else tensor.movedim(axis, 0)


def _tensors(given: Arguments) -> dict[str, Tensor]:
    return {name: value for name, value in given.items() if isinstance(value, Tensor)}


def _with_batch_axis(given: Arguments, size: int) -> Arguments:
    """The same request, with a new first axis that no region cuts."""
    region = None if given["region"] is None else [0, INT64_MAX, 1, *given["region"]]
    return given | {"shape": [size, *given["shape"]], "region": region}


def _elementwise(op: Any, size: int, axes: Axes, given: Arguments) -> Mapped:
    batched = {name: _leading(x, axes.get(name), size) for name, x in _tensors(given).items()}
    return _call(op, given | batched), 0


def _over_keys(op: Any, size: int, axes: Axes, given: Arguments) -> Mapped:
    """For _sample: the batch becomes the first axis of a batch of keys, and so of one draw."""
    whole = _with_batch_axis(given, size) | {"key": _leading(given["key"], axes.get("key"), size)}
    for name in TENSOR_PARAMETERS:
        if given[name] is not None:
            tensor = _leading(given[name], axes.get(name), size)
            whole[name] = tensor[(slice(None), *[None] * (len(whole["shape"]) - tensor.dim()))]
    return _call(op, whole), 0


def _no_rows(op: Any, axes: Axes, given: Arguments) -> Tensor:
    on_meta = {
        name: x.new_empty(_leading(x, axes.get(name), 0).shape[1:], device="meta")
        for name, x in _tensors(given).items()
    }
    row = _call(op, given | on_meta)
    return row.new_empty((0, *row.shape), device=given["like"].device)


def _one_by_one(op: Any, size: int, axes: Axes, given: Arguments) -> Mapped:
    if size == 0:
        return _no_rows(op, axes, given), 0
    rows = ({name: given[name].select(axes[name], i) for name in axes} for i in range(size))
    return torch.stack([_call(op, given | row) for row in rows]), 0


def _stateful(op: Any, size: int, axes: Axes, given: Arguments) -> Mapped:
    """For the seed operator and for draws that advance a source."""
    randomness = VMAP.innermost().randomness()
    if randomness == "error":
        raise RuntimeError(
            "vmap: a paddle_rng operator drew random numbers in randomness='error' mode. Pass "
            "randomness='different' or 'same' to vmap, or map over a batch of keys"
        )
    if randomness == "same" and "state" not in axes:
        if "like" in axes:
            raise RuntimeError(
                "vmap: randomness='same' cannot serve a batch of rates or probabilities. Use "
                "'different', or pass key= to give every row the same random bits"
            )
        return _call(op, given), None
    takes_key = given.get("distribution") == "key"
    if takes_key and op is ops._draw_global.default and source_in_force().is_per_sample:
        raise RuntimeError(
            "vmap: inside pr.per_sample, this draw would depend on the batch. Map over keys, as "
            "from pr.fold_in(key, ids), and pass key="
        )
    if takes_key or "state" in axes or op is ops._next_seed.default:
        return _one_by_one(op, size, axes, given)
    like = _leading(given["like"], axes.get("like"), size)
    return _call(op, _with_batch_axis(given, size) | {"like": like}), 0


@cache
def _key_set(name: str) -> Any:
    return VMAP.DispatchKeySet(getattr(VMAP.DispatchKey, name))


def _kernel(op: Any, rule: Callable[..., Mapped], key: str) -> Any:
    """register_vmap would not do: it takes 0.1 ms, and is not called if no argument is batched."""

    def kernel(*arguments: Any) -> Any:
        vmap = VMAP.innermost()
        given, axes, level = by_name(op, arguments), {}, vmap.level()
        with VMAP.keys_excluded(_key_set(key)):
            for name, tensor in _tensors(given).items():
                given[name], axis = VMAP.unwrap_batched(tensor, level)
                if axis is not None:
                    axes[name] = axis
            if rule is not _stateful and not axes:
                return op(*arguments)
            result, axis = rule(op, vmap.batch_size(), axes, given)
        return result if axis is None else VMAP.add_batch_axis(result, axis, level)

    return kernel


def register() -> None:
    rules = {
        "_sample": _over_keys,
        "_draw_pure": _one_by_one,
        **dict.fromkeys(_ALONG_LEADING_AXES, _elementwise),
        **dict.fromkeys(("_draw_global", "_draw_from", "_next_seed"), _stateful),
    }
    for name, rule in rules.items():
        op = getattr(ops, name).default
        key = "FuncTorchVmapMode" if rule is _stateful else "FuncTorchBatched"
        registrations.impl(op, _kernel(op, rule, key), key)
