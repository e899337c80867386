"""Who is calling, for the cases in which torch or another library does not say."""

import sys
import traceback
from types import FrameType


def running_frames() -> list[FrameType]:
    """From the caller's caller outwards. Left to find its own start, walk_stack skips some."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe(2))]


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
