"""Callbacks for PyTorch Lightning. Importing this imports it."""

from collections.abc import Mapping
from functools import wraps
from typing import Any
from unittest.mock import patch

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from ._extension.arguments import word
from ._sources.ranks import rank_and_world_size
from ._sources.states import get_rng_state, set_rng_state
from ._steps import MicroBatch, StepNoise, has_even_batches, size_of_last_batch
from ._take_over.switch import take_over_torch

__all__ = ["PerSample", "RandomState"]


def _batch_size(loader: Any) -> int | None:
    """Of several loaders, the first one's, which also gives the batch's first tensor."""
    if isinstance(loader, Mapping | list | tuple):
        return _batch_size(next(iter(loader.values() if isinstance(loader, Mapping) else loader)))
    return getattr(getattr(loader, "batch_sampler", loader), "batch_size", None)


class PerSample(Callback):
    """A callback that gives a run the same noise for any batch size, accumulation and ranks.

    It takes torch over, and runs ``training_step`` inside ``pr.per_sample``. The key comes from
    ``seed`` and the optimiser's step, and a sample's id is its place in that step's whole batch.
    The order of the data must not depend on the ranks either, as with ``PortableDataLoader``.

    Args:
        seed: The seed of the noise, which all ranks must share.
        keywords: Those of ``pr.per_sample``. Here ``positions`` is a function of the batch. By
            default they come from its ``attention_mask`` or ``position_ids``, if it has those.

    >>> import lightning
    >>> from paddle_rng.lightning import PerSample
    >>> trainer = lightning.Trainer(callbacks=[PerSample(seed=0)], logger=False)
    """

    def __init__(self, seed: int = 0, **keywords: Any) -> None:
        self.seed, self._noise = word("seed", seed), StepNoise(**keywords)
        self._patch: Any = None  # It puts our training_step in the module's place.
        self._step = self._taken = 0  # `_taken` counts this rank's samples so far in the step.

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        take_over_torch()
        self._taken = 0
        self._noise.begin_run()

    def on_train_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self._put_back()  # Lightning skips on_train_batch_end if the module ends the epoch.
        if trainer.global_step != self._step:
            self._step, self._taken = trainer.global_step, 0
        share = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
        ranks = share["num_replicas"]
        loader = trainer.train_dataloader
        size = _batch_size(loader) or self._noise.rows_of(batch)
        first = self._taken * ranks + share["rank"]  # The ranks take the data's items in turn.
        self._taken += size
        places = range(first, first + size * ranks, ranks)
        is_even = has_even_batches(loader)
        short = None if is_even and not trainer.is_last_batch else size_of_last_batch(loader)
        block = self._noise.block(
            (self.seed, self._step), batch, MicroBatch(places, short, is_even)
        )
        training_step = module.training_step

        # A block from this hook to the next would hold the optimiser's draws too.
        @wraps(training_step)
        def step_in_block(*args: Any, **kwargs: Any) -> Any:
            with block:
                return training_step(*args, **kwargs)

        self._patch = patch.object(module, "training_step", step_in_block)
        self._patch.start()

    def _put_back(self, *_: Any, **__: Any) -> None:
        if self._patch:
            self._patch.stop()
        self._patch = None

    on_train_batch_end = on_train_epoch_end = on_exception = _put_back


class RandomState(Callback):
    """A callback that saves each rank's ``get_rng_state()`` in checkpoints, and restores it.

    A run that resumes at the end of an epoch then draws what an unbroken one does, unless its
    loader has persistent workers. Resuming with another number of ranks is a ValueError.

    >>> import lightning
    >>> from paddle_rng.lightning import RandomState
    >>> trainer = lightning.Trainer(callbacks=[RandomState()], logger=False)
    """

    _loaded: list[dict[str, Any]] | None = None
    # This rank and the number of ranks, once a fit has begun.
    _place: tuple[int, int] | None = None

    def state_dict(self) -> dict[str, Any]:
        states = [get_rng_state()]
        if (ranks := rank_and_world_size()[1]) > 1:
            states *= ranks
            torch.distributed.all_gather_object(states, states[0])
        return {"ranks": states}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        # Validating from a checkpoint loads it too, which must not reach a later fit.
        self._loaded = self._place = None

    # FSDP and DeepSpeed load a checkpoint after on_fit_start, and other strategies before it.
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loaded = state_dict["ranks"]
        self._restore()

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._place = trainer.global_rank, trainer.world_size
        self._restore()

    def _restore(self) -> None:
        if self._loaded is None or self._place is None:
            return
        (rank, ranks), states, self._loaded = self._place, self._loaded, None
        if len(states) != ranks:
            raise ValueError(
                f"the checkpoint has the random states of {len(states)} ranks, but {ranks} are "
                "running"
            )
        set_rng_state(states[rank])

    # A resumed run repeats the sanity check. Lightning undoes only torch's own draws in it.
    def on_sanity_check_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._before_check = get_rng_state()

    def on_sanity_check_end(self, trainer: Trainer, module: LightningModule) -> None:
        set_rng_state(self._before_check)
