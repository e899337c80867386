"""Tells a DataLoader's workers from other child processes, before they have started."""

import traceback

from torch.utils.data.dataloader import _BaseDataLoaderIter


def is_starting_workers() -> bool:
    """Whether this thread is making a loader's iterator: torch's, or torchdata's."""
    return any(
        frame.f_code.co_name == "__init__"
        and isinstance(frame.f_locals.get("self"), _BaseDataLoaderIter)
        for frame, _ in traceback.walk_stack(None)
    )
