"""What the callbacks share: a per_sample block for a batch whose samples have no ids.

A sample's id is its place in the whole batch of its optimiser step.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from ._samplers.keys import fold_in, key
from ._sources.blocks import block_of
from ._sources.per_sample import check_keywords, samples_of
from ._torch_private.eager import not_compiled

# A dataset's item may hold several sequences, and a trainer may give the model several rows for an
# item, as DPO does. Their numbers go into these bits of the id.
_SEQUENCE_SHIFT, _EXTRA_ROW_SHIFT = 32, 48


def _tensors_in(batch: Any) -> Iterator[Tensor]:
    if isinstance(batch, Tensor):
        yield batch
    elif isinstance(batch, Mapping):
        yield from _tensors_in([batch.get("input_ids"), *batch.values()])
    elif isinstance(batch, Sequence) and not isinstance(batch, str | bytes):
        for each in batch:
            yield from _tensors_in(each)
    elif hasattr(batch, "__dataclass_fields__"):
        yield from _tensors_in(vars(batch))


def _token_matrix(batch: Any, name: str) -> Tensor | None:
    found = batch.get(name) if isinstance(batch, Mapping) else None
    return found.cpu() if isinstance(found, Tensor) and found.dim() == 2 else None


def _positions_in(batch: Any) -> Tensor | None:
    """Those of a batch for transformers, with -1 for padding. None if it is only right-padded."""
    mask, positions = _token_matrix(batch, "attention_mask"), _token_matrix(batch, "position_ids")
    is_real = None if mask is None else mask != 0
    if is_real is not None and (is_real[:, 1:] > is_real[:, :-1]).any():
        return (is_real.cumsum(1) - 1).where(is_real, -1)
    if positions is None:
        return None
    if is_real is not None and is_real.shape[1] == positions.shape[1]:
        positions = positions.where(is_real, -1)
    is_in_place = positions == torch.arange(positions.shape[1], device="cpu")
    return None if (is_in_place | (positions < 0)).all() else positions


def _sequence_numbers(positions: Tensor) -> Tensor:
    """In each row, from 0. One begins at each position 0, but for those of left padding."""
    begins = positions == 0
    begins[:, :-1] &= positions.cummax(1).values[:, 1:] > 0
    return (begins.cumsum(1) - 1).clamp_min(0)


def size_of_last_batch(loader: Any) -> int:
    """That of an epoch's last batch if it is short, and 0 if it is full or cannot be told."""
    batches = getattr(loader, "batch_sampler", None)
    order, size = getattr(batches, "sampler", None), getattr(batches, "batch_size", None)
    is_known = isinstance(order, Sized) and size and not getattr(batches, "drop_last", True)
    return len(order) % size if is_known else 0  # type: ignore[arg-type, operator]


def _places_in_hand(places: range, short: int | None, fewest: int, most: int) -> range:
    """The batch has ``fewest`` to ``most`` samples, and must have equally many for each item."""

    def fits(items: int) -> bool:
        return most // items * items >= fewest

    if short and fits(short):
        return places[:short]
    # Without gradients the call may be no part of the step, as for a generated sample to log.
    if short is None and not fits(len(places)) and torch.is_grad_enabled():
        raise ValueError(
            f"PerSample cannot tell whose these {most} rows or packed sequences are, since the "
            f"loader's batch has {len(places)} items. If an item packs several sequences, use "
            "batches of 1 with accumulation. If the trainer regroups or drops samples, leave the "
            "callback out: call pr.take_over_torch(), and give pr.per_sample your own ids"
        )
    return places


class StepNoise:
    """``positions`` is a function of the batch here. The other keywords are per_sample's."""

    def __init__(self, positions: Callable[[Any], Any] | None = None, **keywords: Any) -> None:
        if positions is not None and not callable(positions):
            raise TypeError(f"positions must be a function of the batch, got {positions!r}")
        check_keywords(**keywords)
        self._find_positions, self._keywords = positions, keywords
        self._is_time_first = keywords.get("batch_axis") == 1
        self._input_axis = int(self._is_time_first)

    def rows_of(self, batch: Any, usual: int | None = None) -> int:
        """``usual`` is the size of a full micro-batch."""
        least = 1 + self._is_time_first
        first = next((each for each in _tensors_in(batch) if each.dim() >= least), None)
        if first is None:
            raise ValueError(
                f"PerSample finds no tensor with a batch axis in a {type(batch).__name__}. Enter "
                "pr.per_sample in the training step instead"
            )
        # A time-first model may take its input either way. A full micro-batch shows which.
        if self._is_time_first and first.shape[:2].count(usual or -1) == 1:
            self._input_axis = first.shape[:2].index(usual or -1)
        return first.shape[self._input_axis]

    def _positions_of(self, batch: Any) -> Any:
        if self._find_positions:
            return self._find_positions(batch)
        positions = _positions_in(batch) if self._input_axis == 0 else None
        return positions.t() if self._is_time_first and positions is not None else positions

    @not_compiled
    def block(
        self, labels: Sequence[int], batch: Any, places: range, short: int | None
    ) -> AbstractContextManager[None]:
        """``labels`` make the key. ``places`` are those of the items of a full micro-batch.

        ``short`` is None if this micro-batch is full. If it may not be, that is the number of items
        that it then has, or 0 for an unknown number.
        """

        def ids_of(numbers: Tensor, shift: int) -> Tensor:
            size = len(places)
            return places.start + numbers % size * places.step + (numbers // size << shift)

        rows = fewest = most = self.rows_of(batch, len(places))
        if (positions := self._positions_of(batch)) is not None:
            positions = torch.as_tensor(positions, device="cpu")
            if rows == 1:  # A position 0 alone is either padding or a sequence of one token.
                fewest, most = (int((positions == each).sum()) for each in (1, 0))
        places = _places_in_hand(places, short, fewest, max(fewest, most))
        ids = ids_of(torch.arange(rows, device="cpu"), _EXTRA_ROW_SHIFT)
        if positions is not None:
            by_rows = torch.atleast_2d(positions.t() if self._is_time_first else positions)
            sequences = _sequence_numbers(by_rows)
            if sequences.any():  # One packed row may be all of the micro-batch's items, joined.
                of_rows = ids[:, None] + (sequences << _SEQUENCE_SHIFT)
                ids = ids_of(sequences, _SEQUENCE_SHIFT) if len(by_rows) == 1 else of_rows
                ids = (ids.t() if self._is_time_first else ids).reshape(positions.shape)
        seed, *others = labels
        step_key = fold_in(key(seed, "cpu"), "noise")
        for label in others:
            step_key = fold_in(step_key, label)
        return block_of(step_key.tolist(), samples_of(ids, positions=positions, **self._keywords))
