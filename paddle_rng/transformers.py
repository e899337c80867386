"""For the Trainer of transformers. Importing this imports that library."""

from functools import wraps
from typing import Any
from unittest.mock import patch

from torch import nn
from transformers import TrainerCallback

from ._steps import StepNoise
from ._take_over.switch import take_over_torch

__all__ = ["PerSample"]


class PerSample(TrainerCallback):
    """A callback that gives a run the same noise for any batch size, accumulation and ranks.

    It takes torch over, and runs each forward pass of training inside ``pr.per_sample``. The key
    comes from the Trainer's seed and step, and a sample's id is its place in that step's whole
    batch. Positions come from the model's ``attention_mask`` or ``position_ids``.

    Args:
        keywords: Those of ``pr.per_sample``. Here ``positions`` is a function, which gets the
            model's keyword arguments.

    >>> from paddle_rng.transformers import PerSample
    >>> callbacks = [PerSample()]
    """

    def __init__(self, **keywords: Any) -> None:
        self._noise = StepNoise(**keywords)
        self._patch: Any = None  # It puts our forward in the model's place.
        self._micro_batch = self._calls = 0

    def on_init_end(self, *_: Any, **__: Any) -> None:
        take_over_torch()

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if args.n_gpu > 1:
            raise ValueError(
                f"PerSample cannot follow DataParallel's threads on {args.n_gpu} GPUs. Start one "
                "process for each GPU, as torchrun does"
            )
        take_over_torch()
        self.on_pre_optimizer_step()  # An earlier run may have ended in an error.
        model: nn.Module = parts["model"]
        forward = model.forward
        # Under tensor parallelism, Accelerate deals to fewer ranks than there are processes.
        loader = parts["train_dataloader"]
        dealers = loader.batch_sampler, loader.dataset
        dealer = next((each for each in dealers if hasattr(each, "process_index")), None)
        rank = (dealer or args).process_index
        ranks = dealer.num_processes if dealer else args.world_size
        # Not the state's size, which a checkpoint restores.
        size = getattr(loader.batch_sampler, "batch_size", None) or args.train_batch_size
        size = max(1, size // ranks) if args.accelerator_config.split_batches else size

        @wraps(forward)
        def forward_in_block(*inputs: Any, **named: Any) -> Any:
            first = (self._micro_batch * ranks + rank) * size
            # A step that calls the model twice, for two views, needs new noise the second time.
            labels = args.seed, state.global_step, self._calls
            self._calls += 1
            batch = dict(enumerate(inputs)) | named
            with self._noise.block(labels, batch, range(first, first + size)):
                return forward(*inputs, **named)

        self._patch = patch.object(model, "forward", forward_in_block)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._micro_batch = self._calls = 0
        self._patch.stop()
        self._patch.start()

    def on_substep_end(self, *_: Any, **__: Any) -> None:
        self._micro_batch, self._calls = self._micro_batch + 1, 0

    # Evaluation, saving and other callbacks thus see the model as it was.
    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        if self._patch:
            self._patch.stop()
