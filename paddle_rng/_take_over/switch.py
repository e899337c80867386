"""Turns the take-over on and off."""

import sys
import threading
from contextlib import ExitStack

import torch

from .._attention import hooks
from .._compiler import guards
from .._extension.library import control
from .._sources import children, stack, tapes, torch_seeding
from .._torch_private.eager import is_loaded, not_compiled
from .._torch_private.names import TAKE_OVER
from . import paddle_composites, routing

_attention: str | None = None  # The argument of the take-over that is in force.
_undo = ExitStack()
_lock = threading.RLock()

control.set_hooks(guards.is_compiler_at_work)
hooks.install()


@not_compiled
def take_over_torch(attention: str = "exact") -> None:
    """Make torch's random operators give this library's numbers, in the whole process.

    ``torch.randn``, dropout, ``torch.nn.init`` and the rest then draw from the global source.
    That becomes ``follow_torch("cpu")``, so ``torch.manual_seed`` gives the same numbers on every
    device. A ``pr.seed`` that is in force stays so.

    Args:
        attention: With ``"exact"``, dropout inside ``scaled_dot_product_attention`` is ours too.
            ``"torch"`` leaves it to torch's fused kernels, whose masks differ by device.

    Raises:
        ValueError: If ``attention`` is anything else.

    >>> pr.take_over_torch()
    >>> _ = torch.manual_seed(0)
    >>> routed = torch.randn(3)
    >>> _ = torch.manual_seed(0)
    >>> torch.equal(routed, pr.gaussian(3))
    True
    >>> pr.release_torch()
    """
    global _attention
    if attention not in ("exact", "torch"):
        raise ValueError(f"attention must be 'exact' or 'torch', got {attention!r}")
    TAKE_OVER.check()
    with _lock:
        if attention != _attention:
            release_torch()
            with ExitStack() as undo:
                undo.callback(control.follow_cpu, control.follows_cpu())
                undo.callback(lambda: control.release(_can_remove_kernels()))
                treatments = control.take_over(attention == "exact")
                undo.enter_context(routing.beyond_kernels(treatments))
                undo.enter_context(paddle_composites.as_paddle_makes_them())
                undo.enter_context(guards.routing_named(attention))
                undo.enter_context(tapes.taped())
                undo.enter_context(torch_seeding.reaching_sources())
                _undo.push(undo.pop_all())
            _attention = attention
            children.pass_to_spawned("take-over", _attention_in_force, _take_over_child)
            # What was compiled before has torch's numbers built in, and no guard of ours.
            if is_loaded("dynamo"):
                torch.compiler.reset()
        control.follow_cpu(True)


@not_compiled
def release_torch() -> None:
    """Undo ``take_over_torch``, if it is in force. A ``pr.seed`` that is in force stays so.

    >>> pr.take_over_torch()
    >>> pr.release_torch()
    """
    global _attention
    with _lock:
        _attention = None
        _undo.close()


def _can_remove_kernels() -> bool:
    """Another thread may be inside one, and an open block needs them to refuse torch's draws."""
    return len(sys._current_frames()) == 1 and not stack.is_any_block_open()


def _attention_in_force() -> str | None:
    return _attention


def _take_over_child(attention: str | None) -> None:
    follows_cpu = control.follows_cpu()
    if attention is None:
        release_torch()
    else:
        take_over_torch(attention)
    control.follow_cpu(follows_cpu)  # That setting has come with the child's seeds.
