"""For PyTorch Lightning, whose checkpoints hold no random state. Importing this imports it."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from ._sources.ranks import rank_and_world_size
from ._sources.states import get_rng_state, set_rng_state

__all__ = ["RandomState"]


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
