"""For the Trainer of transformers. Importing this imports that library."""

from contextlib import AbstractContextManager
from functools import wraps
from typing import Any
from unittest.mock import patch

import torch
from torch import nn
from transformers import TrainerCallback

from ._extension.library import control
from ._steps import MicroBatch, StepNoise, has_even_batches, size_of_last_batch
from ._take_over.switch import take_over_torch
from ._torch_private.eager import not_compiled

__all__ = ["PerSample"]


class _Calls:
    """Numbers the model's calls in one micro-batch, since a second view needs new noise.

    Each call moves torch's generator on, as in stock torch. So a call that is made again from a
    restored state, as in gradient caching, is known by that state and gets its former number.
    """

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def next_number(self) -> int:
        if not self._numbers:
            self._state_before = torch.default_generator.get_state()
        word = control.torch_states.next_word(torch.default_generator)
        return self._numbers.setdefault(word, len(self._numbers))

    def end(self) -> None:
        """Unless something else has drawn, this undoes the moves, which would change a shuffle."""
        if self._numbers:
            moved = torch.Generator("cpu").set_state(self._state_before)
            for _ in self._numbers:
                control.torch_states.next_word(moved)
            if torch.equal(moved.get_state(), torch.default_generator.get_state()):
                torch.default_generator.set_state(self._state_before)
        self._numbers.clear()


def _short_size(loader: Any) -> int | None:
    """The ``short`` of a ``MicroBatch``."""
    from accelerate.state import GradientState

    progress = GradientState()
    if not getattr(loader.batch_sampler, "batch_size", None):
        return 0
    # The Trainer reads a step's micro-batches ahead, and synchronises gradients at the last.
    if not progress.sync_gradients:
        return None
    if not progress.in_dataloader:
        return 0
    return size_of_last_batch(loader) if progress.end_of_dataloader else None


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
        self._micro_batch = 0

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

        is_even = has_even_batches(loader)
        self._calls = _Calls()
        self._noise.begin_run()

        @not_compiled
        def block_for(batch: dict[Any, Any]) -> AbstractContextManager[None]:
            first = (self._micro_batch * ranks + rank) * size
            labels = args.seed, state.global_step, self._calls.next_number()
            micro_batch = MicroBatch(range(first, first + size), _short_size(loader), is_even)
            return self._noise.block(labels, batch, micro_batch)

        @wraps(forward)
        def forward_in_block(*inputs: Any, **named: Any) -> Any:
            with block_for(dict(enumerate(inputs)) | named):
                return forward(*inputs, **named)

        self._patch = patch.object(model, "forward", forward_in_block)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._micro_batch = 0
        self._patch.stop()
        self._patch.start()

    def on_substep_end(self, *_: Any, **__: Any) -> None:
        self._micro_batch += 1
        self._calls.end()

    # Evaluation, saving and other callbacks thus see the model as it was.
    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        if self._patch:
            self._patch.stop()
            self._calls.end()
