"""Takes over the three kinds of draw that would not reach the C++ routes.

Inductor replaces a compiled draw with its own, a DTensor draws each shard apart, and torch computes
its truncated normal in Python.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from .._compiler.guards import note_draw
from .._extension.library import ops
from .._samplers.in_place import truncated_normal_
from .._torch_private.names import DTENSOR, TAKE_OVER
from .._torch_private.operators import Arguments, argument_names, by_name, kernel_at
from . import sample_hints, sharded_routes

aten: Any = torch.ops.aten


def _fill_integers(x: Tensor, given: Arguments) -> Tensor:
    low, high, generator = given.get("low", 0), given["high"], given.get("generator")
    if isinstance(low, int) and isinstance(high, int):
        return x.random_(low, high, generator=generator)
    return x.copy_(ops.randint(low, high, x.shape, device=x.device, generator=generator))


# torch's kernels for these factories take no symbolic sizes, so each becomes an empty and a fill.
_FILLS: dict[str, Callable[[Tensor, Arguments], Any]] = {
    "rand": lambda x, given: x.uniform_(generator=given.get("generator")),
    "randn": lambda x, given: x.normal_(generator=given.get("generator")),
    "normal": lambda x, given: x.normal_(given["mean"], given["std"], generator=given["generator"]),
    "randint": _fill_integers,
    "randperm": lambda x, given: aten.randperm.generator_out(
        given["n"], generator=given.get("generator"), out=x
    ),
}


def _from_size(op: Any, *args: Any, **kwargs: Any) -> Tensor:
    given = by_name(op, args, kwargs)
    size = given["size"] if "size" in given else [given["n"]]
    options = {name: given.get(name) for name in ("dtype", "layout", "device", "pin_memory")}
    x: Tensor = given["out"].resize_(size) if "out" in given else aten.empty(size, **options)
    _FILLS[op.overloadpacket.__name__](x, given)
    return x


def _route_of_leaf(op: Any) -> Callable[..., Any]:
    """The C++ route, called past the modes and subclasses that come before it."""
    return kernel_at(op, TAKE_OVER.DispatchKey.BackendSelect)


def _taken_apart(op: Any, treatment: str) -> Callable[..., Any] | None:
    """A function that does the operator's work with ours, or with torch's that have routes."""
    if treatment == "leaf":
        return _route_of_leaf(op)
    if treatment != "made of others" or op.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):
        return None  # torch takes a composite apart itself.
    if {"size", "n"} & {*argument_names(op)}:
        return partial(_from_size, op)
    names = "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"
    keys = (getattr(TAKE_OVER.DispatchKey, name) for name in names)
    return kernel_at(op, next(filter(op.has_kernel_for_dispatch_key, keys)))


def _is_plain(tensor: Any) -> bool:
    if not isinstance(tensor, Tensor):
        return True
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_meta)


def _while_compiling(
    parts: Callable[..., Any], mode: Any, op: Any, types: Any, args: Any, kwargs: Any
) -> Any:
    given = by_name(op, args, kwargs)
    # The mode passes a tensor subclass its own call. That calls us again with the tensors it wraps.
    has_subclass = any(hasattr(each, "__tensor_flatten__") for each in types)
    if has_subclass or given.get("training") is False or not all(map(_is_plain, given.values())):
        return mode.__torch_dispatch__(op, types, args, kwargs)
    with mode:
        return parts(*args, **kwargs)


def _guarded(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    note_draw(is_global=True, is_stateful=True)
    return mode.__torch_dispatch__(op, types, args, kwargs)


def _fake_without_kernel(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """For an operator with no meta kernel. torch would run the real one, and move the source."""
    note_draw(is_global=True, is_stateful=True)
    with mode:
        return _route_of_leaf(op)(*args, **kwargs)


def _route_dtensors(undo: ExitStack, treatments: dict[Any, str]) -> None:
    def handle(op: Any, args: Any, kwargs: Any) -> Any:
        with torch.no_grad():
            if treatments[op] == "leaf":
                return sharded_routes.leaf(op, by_name(op, args, kwargs))
            return parts[op](*args, **kwargs)

    parts = {op: each for op, kind in treatments.items() if (each := _taken_apart(op, kind))}
    # In inference mode a DTensor gets a composite whole, and would pass each rank its own shard.
    composites = (op for op, treatment in treatments.items() if treatment == "composite")
    for op in composites:
        parts[op] = kernel_at(op, TAKE_OVER.DispatchKey.CompositeImplicitAutograd)
    undo.enter_context(patch.dict(DTENSOR.handlers, dict.fromkeys(parts, handle)))

    def make_and_fill(factory: Any, *args: Any, **kwargs: Any) -> Any:
        if factory not in (torch.rand, torch.randn):
            return DTENSOR.make(factory, *args, **kwargs)
        x = DTENSOR.make(torch.empty, *args, **kwargs)
        with torch.no_grad():
            return _FILLS[factory.__name__](x, {})

    undo.enter_context(DTENSOR.replaced("make", make_and_fill))


def _truncated_normal_(
    tensor: Tensor, mean: float, std: float, a: float, b: float, generator: Any = None
) -> Tensor:
    with torch.no_grad():
        if std == 0 or a == b:
            return tensor.fill_(min(max(mean, a), b))
        return truncated_normal_(tensor, mean, std, a, b, generator=generator)


def _operator(name: str) -> Any:
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(aten, packet), overload or "default")


@contextmanager
def beyond_kernels(treatments: dict[str, str]) -> Iterator[None]:
    """``treatments`` is what csrc/torch/take_over/take_over.h describes."""
    by_operator = {_operator(name): treatment for name, treatment in treatments.items()}
    with ExitStack() as undo:
        library = torch.library.Library("aten", "FRAGMENT")
        undo.callback(TAKE_OVER.destroy_library, library)
        add_rule = partial(torch.library.register_torch_dispatch, lib=library)
        for op, treatment in by_operator.items():
            has_meta_kernel = op.has_kernel_for_dispatch_key(TAKE_OVER.DispatchKey.Meta)
            if treatment == "leaf" and not has_meta_kernel:
                add_rule(op, TAKE_OVER.FakeTensorMode, _fake_without_kernel)
            elif treatment in ("leaf", "composite", "made of others"):
                add_rule(op, TAKE_OVER.FakeTensorMode, _guarded)
            if parts := _taken_apart(op, treatment):
                add_rule(op, TAKE_OVER.FunctionalTensorMode, partial(_while_compiling, parts))
        drawing = (op for op, kind in by_operator.items() if kind in ("leaf", "made of others"))
        undo.enter_context(sample_hints.following_samples(drawing, library))
        if torch.distributed.is_available():
            _route_dtensors(undo, by_operator)
        undo.enter_context(TAKE_OVER.replaced("truncated_normal", _truncated_normal_))
        yield
