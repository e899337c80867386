"""Every call into a private part of torch or multiprocessing.

tests/test_torch_private.py fails when one of them changes.
"""

import multiprocessing
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._C._functorch import _add_batch_dim, _unwrap_batched
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._library.effects import EffectType
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.jit._builtins import _register_builtin
from torch.utils._device import _device_constructors
from torch.utils.checkpoint import CheckpointPolicy

from . import _vmap
from ._library import control, ops

_FACTORIES = (
    "seed",
    "randint",
    "randint_raw",
    "randperm",
    "randperm_raw",
    "gaussian",
    "uniform",
    "truncated_normal",
    "exponential",
    "key",
    "next_key",
)
_WITH_INPUT = (
    "poisson",
    "bernoulli",
    "dropout",
    "split",
    "fold_in",
    "uniform_",
    "normal_",
    "truncated_normal_",
    "exponential_",
    "bernoulli_",
)
_library = torch.library.Library("paddle_rng", "FRAGMENT")
_VMAP_MODE = torch._C.DispatchKeySet(torch._C.DispatchKey.FuncTorchVmapMode)  # type: ignore[attr-defined]


def _never_recompute(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Mark the nodes being traced, so that checkpoints and memory budgets save their results."""
    meta = torch.fx.traceback.get_current_meta()
    outer = meta.get("recompute")
    meta["recompute"] = CheckpointPolicy.MUST_SAVE
    try:
        return mode.__torch_dispatch__(op, types, args, kwargs)
    finally:
        del meta["recompute"]
        if outer is not None:
            meta["recompute"] = outer


def _in_vmap_mode(op: Callable[..., torch.Tensor], *arguments: Any) -> torch.Tensor:
    """register_vmap would not do: it is not called when no argument is batched."""
    vmap: Any = retrieve_current_functorch_interpreter()
    with torch._C._ExcludeDispatchKeyGuard(_VMAP_MODE):
        pairs = [
            _unwrap_batched(a, vmap.level()) if isinstance(a, torch.Tensor) else (a, None)
            for a in arguments
        ]
        plain, axes = zip(*pairs, strict=True)
        result, axis = _vmap.stateful(op, vmap.randomness(), vmap.batch_size(), axes, *plain)
    return result if axis is None else _add_batch_dim(result, axis, vmap.level())


def _register_vmap(op: Any, rule: Callable[..., _vmap.Mapped]) -> None:
    torch.library.register_vmap(
        op, lambda info, axes, *args: rule(op, info.batch_size, axes, *args), lib=_library
    )


def register(public: dict[str, Any]) -> None:
    """Tell torch what the schemas cannot. ``public`` is the package's namespace."""
    for name in _FACTORIES + _WITH_INPUT:
        packet, qualified = getattr(ops, name), f"paddle_rng::{name}"
        packet.attempt, packet._op = control.direct_calls(qualified, packet._op)
        packet._op.__module__ = "torch._ops.paddle_rng"
        _register_builtin(packet._op, qualified)

    for name in "_draw_global", "_next_seed":
        _library._register_effectful_op(f"paddle_rng::{name}", EffectType.ORDERED)
    for name in "_draw_global", "_draw_from", "_next_seed":
        op = getattr(ops, name).default
        torch.library.register_torch_dispatch(op, FunctionalTensorMode, _never_recompute, lib=_library)
        _library.impl(name, partial(_in_vmap_mode, op), "FuncTorchVmapMode")
    _register_vmap(ops._draw_pure.default, _vmap.one_by_one)
    for packet in ops._apply_mask, ops._derive_keys, ops.poisson_grad:
        _register_vmap(packet.default, _vmap.elementwise)

    # torch.set_default_device passes `device` to the functions in this set.
    _device_constructors().update(getattr(ops, name) for name in _FACTORIES)

    # TorchScript compiles a call of one of our functions as the operator of the same name.
    for name in public["__all__"]:
        if name != "seed" and hasattr(ops, op_name := name.removesuffix("_tensor")):
            _register_builtin(public[name], f"paddle_rng::{op_name}")


def check_argument_types(op: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    """Raise a TypeError for the first argument that the operator's schema cannot take."""
    schema = op.default._schema
    name = schema.name.removeprefix("paddle_rng::")
    declared = {argument.name: argument.real_type for argument in schema.arguments}
    for argument, value in {**dict(zip(declared, arguments, strict=False)), **options}.items():
        if argument not in declared:
            raise TypeError(f"{name}() got an unexpected keyword argument {argument!r}") from None
        if not _fits(str(declared[argument]), value):
            kind = str(declared[argument]).replace("SymInt", "int").replace("int", "int64")
            raise TypeError(f"{name}(): {argument} must be {kind}, got {value!r}") from None


def _fits(kind: str, value: Any) -> bool:
    outer, _, inner = kind.partition("[")
    try:
        if outer == "Optional":
            return value is None or _fits(inner[:-1], value)
        if outer == "List":
            return all(_fits(inner[:-1], item) for item in value)
        if outer in ("int", "SymInt"):
            return bool(-(2**63) <= value.__index__() < 2**63)
        if outer == "float":
            return isinstance(value.__float__(), float)
        if outer == "Device":
            return isinstance(value, int) or bool(torch.device(value))
    except (AttributeError, OverflowError, RuntimeError, TypeError, ValueError):
        return False
    kinds = {"Tensor": torch.Tensor, "Generator": torch.Generator, "str": str, "bool": int}
    return isinstance(value, kinds.get(outer, object))


def pass_to_spawned_children(value: object) -> None:
    """Each Process copies this dictionary, and is pickled with it when it is spawned."""
    multiprocessing.current_process()._config["paddle_rng"] = value  # type: ignore[attr-defined]
