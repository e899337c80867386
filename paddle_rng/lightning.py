"""For PyTorch Lightning, whose checkpoints hold no random state. Importing this imports it."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from ._sources.states import get_rng_state, set_rng_state

__all__ = ["RandomState"]


class RandomState(Callback):
    """A callback that saves each rank's ``get_rng_state()`` in checkpoints, and restores it.

    A run that resumes at the end of an epoch then draws what an unbroken one does. Resuming with
    another number of ranks is a ValueError.

    >>> import lightning
    >>> from paddle_rng.lightning import RandomState
    >>> trainer = lightning.Trainer(callbacks=[RandomState()], logger=False)
    """

    _loaded: list[dict[str, Any]] | None = None

    def state_dict(self) -> dict[str, Any]:
        states = [get_rng_state()]
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            states *= torch.distributed.get_world_size()
            torch.distributed.all_gather_object(states, states[0])
        return {"ranks": states}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loaded = state_dict["ranks"]

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self._loaded is None:
            return
        if len(self._loaded) != trainer.world_size:
            raise ValueError(
                f"the checkpoint has the random states of {len(self._loaded)} ranks, but "
                f"{trainer.world_size} are running"
            )
        set_rng_state(self._loaded[trainer.global_rank])
        self._loaded = None

    # A resumed run repeats the sanity check. Lightning undoes only torch's own draws in it.
    def on_sanity_check_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._before_check = get_rng_state()

    def on_sanity_check_end(self, trainer: Trainer, module: LightningModule) -> None:
        set_rng_state(self._before_check)
