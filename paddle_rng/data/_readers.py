"""Who is reading a sampler. Loaders and training libraries do not say, so this looks at the stack.

A loader's workers read ahead of the training loop. Accelerate reads ahead too, and it and Lightning
deal a sampler's indices out to the ranks.
"""

from typing import Any

from .._torch_private.frames import module_of, running_frames
from .._torch_private.loader import running_batches

_ACCELERATE = "accelerate.data_loader"
_MODULES_OF_READERS = {
    _ACCELERATE,
    "lightning.fabric.utilities.distributed",
    "lightning.pytorch.loops.fit_loop",
    "lightning_fabric.utilities.distributed",
    "pytorch_lightning.loops.fit_loop",
}
_TRAINERS = {"lightning", "lightning_fabric", "pytorch_lightning", "transformers"}


def is_called_by_trainer() -> bool:
    """Whether the caller, beyond any loaders, is Lightning or the Trainer of transformers."""
    packages = (module_of(f).split(".")[0] for f in running_frames())
    callers = (each for each in packages if each not in ("paddle_rng", "torch", "accelerate"))
    return next(callers, None) in _TRAINERS


def _is_accelerate_running(function: str) -> bool:
    return any(
        frame.f_code.co_name == function and module_of(frame) == _ACCELERATE
        for frame in running_frames()
    )


def is_accelerate_starting_a_pass() -> bool:
    """Accelerate then calls set_epoch with its own count, which ignores a loaded state."""
    return _is_accelerate_running("__iter__")


def is_accelerate_preparing() -> bool:
    return _is_accelerate_running("prepare_data_loader")


def recount_for_lightning(loader: Any, batches_left: int) -> None:
    """Call it after loading a state. Lightning ends an epoch by its own count of batches, which it
    has restored in the size that they had then."""
    loops = (f.f_locals["self"] for f in running_frames() if module_of(f).endswith(".fit_loop"))
    loop = next(loops, None)
    # To Lightning the float 1.0 is the whole epoch, and the integer 1 is one batch.
    is_whole = loop and repr(loop.trainer.limit_train_batches) == "1.0"
    if loop and is_whole and loop.trainer.train_dataloader is loader:
        counts = loop.epoch_loop.batch_progress.current
        change = len(loader) - batches_left - counts.ready if counts.ready else 0
        for name in "ready", "started", "processed", "completed":
            setattr(counts, name, getattr(counts, name) + change)


class Reader:
    """What is calling a sampler at this moment."""

    def __init__(self) -> None:
        running: dict[str, Any] = {}  # The libraries' objects, by class and by running method.
        for frame in running_frames():
            if module_of(frame) in _MODULES_OF_READERS:
                owner = frame.f_locals.get("self")
                names = frame.f_code.co_name, *(kind.__name__ for kind in type(owner).__mro__)
                running.update(dict.fromkeys(names, owner))
        dispatcher = running.get("DataLoaderDispatcher")
        shard = running.get("BatchSamplerShard", running.get("IterableDatasetShard"))
        dealer = shard if dispatcher is None else dispatcher.state
        wrapper = running.get("DistributedSamplerWrapper")
        if wrapper is not None:
            wrapper.shuffle = False  # Or Lightning's wrapper would shuffle our order again.

        self.batches = running_batches()
        self.prepared = running.get("DataLoaderAdapter")  # Accelerate's loader.
        self.ranks: int = 1 if dealer is None else dealer.num_processes
        # Lightning lists a whole epoch whenever an iterator is made, and deals that list out.
        self.lists_epochs = "_DatasetSamplerWrapper" in running
        self.shards = self.lists_epochs or self.ranks > 1
        # A reader that skips what a resumed run has had must get the epoch from its start.
        skips = "SkipBatchSampler" in running or bool(self.batches and self.batches.skips)
        self.needs_whole_epoch = skips or self.lists_epochs
        # The library's own count, which set_epoch may not have told the sampler: Accelerate passes
        # it through only some wrappers, and Lightning makes its first iterator beforehand.
        self.epoch: int | None = getattr(self.prepared, "iteration", 0) or None
        if (self.batches or self.lists_epochs) and "setup_data" in running:
            self.epoch = running["setup_data"].epoch_progress.current.processed
        elif wrapper is not None:
            self.epoch = wrapper.epoch
        joins = dispatcher is not None and not (dispatcher.split_batches or dispatcher.submesh_tp)
        self._batches_a_step = self.ranks if joins else 1
        self._shard, self._is_dispatched = shard, dispatcher is not None and self.ranks > 1

    def first_epoch(self) -> int:
        """That of a sampler's first pass, if the program has named none and loaded no state."""
        if self.epoch is None and self.batches and self.batches.skips:
            raise RuntimeError(
                "this StatefulDataLoader has saved how many batches it had given, but not of which "
                "epoch. Before the loop, call the sampler's set_epoch or load_state_dict"
            )
        return self.epoch or 0

    def delivered(self) -> int:
        """How many of the loader's batches have reached the training loop."""
        count = self.batches.delivered() if self.batches else 0
        if self.prepared is None or self.prepared.end_of_dataloader:
            return count
        # Accelerate keeps one step in hand, to know which is the last.
        return max(0, count - 1) // self._batches_a_step * self._batches_a_step

    def batch_in_hand(self, batch_size: int, given: int, count: int) -> tuple[int, list[int]]:
        """Where the loop's latest step begins, and where this process's batch lies, in the pass.

        The sampler has ``count`` indices in this pass, and ``given`` have been handed on.
        """
        if self._is_dispatched:
            raise RuntimeError(
                "with dispatch_batches only the first rank knows a batch's indices. Turn that off"
            )
        shard, own = self._shard, batch_size
        if shard is not None and shard.split_batches:
            own //= self.ranks
        step = given - 1 - (given - 1) % (own * self.ranks)
        first = step + (0 if shard is None else shard.process_index * own)
        # Accelerate fills the last step up from the start of the pass.
        wraps = shard is not None and shard.even_batches
        return step, [n % count for n in range(first, first + own) if wraps or n < count]
