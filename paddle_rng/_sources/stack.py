"""Keeps the blocks of each thread and asyncio task, which csrc/torch/sources/stack.h reads."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from .._extension.library import control
from .._torch_private.eager import not_compiled

Block = Any  # A control.Block.

# Only entering a block sets this. The garbage collector may end one in the middle of a set(), and
# a second set() there would crash Python.
_entered: ContextVar[tuple[Block, ...]] = ContextVar("paddle_rng's blocks", default=())
# A Python generator that yields inside a block may take its next step in another task, as under
# asyncio.wait_for. For each open block inside a generator, this has the id of its frame.
_yielding_frames: dict[Block, int] = {}
_of_all_tasks: WeakSet[Block] = WeakSet()
_used_generators: dict[Block, Any] = {}  # The pr.Generator of each open pr.use block.
_before_reentry: WeakKeyDictionary[Block, Any] = WeakKeyDictionary()  # Snapshots. See reenter.


def _generator_frames() -> Iterator[int]:
    """The ids of running Python generators' frames, innermost first, without context managers."""
    frame: FrameType = sys._getframe(1)
    while caller := frame.f_back:
        is_generator = frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
        if is_generator and caller.f_globals is not vars(contextlib):
            yield id(frame)
        frame = caller


@not_compiled
def open_blocks() -> list[Block]:
    """From the bottom up."""
    blocks = dict.fromkeys(_entered.get())
    if _yielding_frames and (running := {*_generator_frames()}):
        blocks |= {block: None for block, id in _yielding_frames.copy().items() if id in running}
    return [block for block in blocks if block.is_open()]


def is_any_block_open() -> bool:
    return any(block.is_open() for block in _of_all_tasks)


def enter(source: Any, generator: Any = None, *, opener: Any = control.Opener.program) -> Block:
    """Opens a block. ``generator`` is the pr.Generator that ``source`` advances, if any."""
    below, block = open_blocks(), control.Block(source, opener)
    control.set_blocks(below)
    _entered.set((*below, block))
    _of_all_tasks.add(block)
    control.set_blocks([*below, block])
    if frame := next(_generator_frames(), None):
        _yielding_frames[block] = frame
    if generator is not None:
        _used_generators[block] = generator
    return block


def end(block: Block) -> None:
    block.end()
    _yielding_frames.pop(block, None)
    _used_generators.pop(block, None)


def reenter(source: Any) -> None:
    """For torch.set_rng_state during backward, with the source of the block that saved the state.

    A library that recomputes in its own way thus goes back into the block of its forward pass. With
    the next state from elsewhere it leaves again, and the source goes on from where it stood.
    """
    block = control.block_in_force()
    if block and block.source is source:
        return
    if block and block.opener == control.Opener.state:
        block.source.restore(_before_reentry.pop(block))
        end(block)
        reenter(source)
    elif source is not None:
        _before_reentry[enter(source, opener=control.Opener.state)] = source.snapshot()


def follow(generator: Any) -> None:
    """Call it when a pr.Generator has changed its stream, card or buffer."""
    for block, used in _used_generators.copy().items():
        if used is generator:
            block.source = control.generator_source(used.state, used.stream, used.card)


def snapshot() -> Callable[[], None]:
    """A function that puts the source of the block in force back where it stands now."""
    if (block := control.block_in_force()) is None:
        return lambda: None
    saved, generator = block.source.snapshot(), _used_generators.get(block)
    attributes = {name: getattr(generator, name) for name in ("stream", "card") if generator}

    def go_back() -> None:
        for name, value in attributes.items():
            setattr(generator, name, value)
        if source := block.source:
            source.restore(saved)

    return go_back


control.read_blocks_with(open_blocks)
