"""What the callbacks share: a per_sample block for a batch whose samples have no ids.

A sample's id is its place in the whole batch of its optimiser step.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import BatchSampler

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


def _token_matrices_in(batch: Any) -> Iterator[list[Tensor | None]]:
    """The attention_mask and position_ids of each dict that has either."""
    if isinstance(batch, Mapping):
        found = batch.get("attention_mask"), batch.get("position_ids")
        own = [x.cpu() if isinstance(x, Tensor) and x.dim() == 2 else None for x in found]
        is_empty = all(each is None for each in own)
        yield from _token_matrices_in(list(batch.values())) if is_empty else [own]
    elif isinstance(batch, list | tuple):
        for each in batch:
            yield from _token_matrices_in(each)


def _positions_in(batch: Any) -> Tensor | None:
    """Those of a batch for transformers, with -1 for padding. None if it is only right-padded."""
    found = list(_token_matrices_in(batch))
    mask, positions = found[0] if len(found) == 1 else (None, None)  # A block has only one set.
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


def _cuts_evenly(batches: Any) -> bool:
    is_torchs = getattr(type(batches), "__iter__", None) is BatchSampler.__iter__
    return is_torchs and isinstance(batches.sampler, Sized)


def has_even_batches(loader: Any) -> bool:
    """Whether all are full but an epoch's last. A stream's workers each end on a short one."""
    while hasattr(loader, "batch_sampler"):  # Accelerate wraps one in another.
        loader = loader.batch_sampler
    return _cuts_evenly(loader)


def size_of_last_batch(loader: Any) -> int:
    """That of an epoch's last batch if it is short, and 0 if it is full or cannot be told."""
    batches: Any = getattr(loader, "batch_sampler", None)
    is_known = _cuts_evenly(batches) and not batches.drop_last
    return len(batches.sampler) % batches.batch_size if is_known else 0


class MicroBatch(NamedTuple):
    places: range  # Those of the items of a full one.
    # None if it should be full. Else the items that it has if it is short, or 0 if that is unknown.
    short: int | None
    is_even: bool  # See has_even_batches.


def _items_in(batch: MicroBatch, samples: range, each: int | None) -> int | None:
    """Each item gives equally many samples, and one of ``samples`` is their total.

    ``each`` is what an item gave last time. It tells three items of two rows from six of one.
    """
    size = len(batch.places)
    as_before = samples[-1] // each if each and samples[-1] // each * each in samples else 0
    is_full = batch.is_even and batch.short is None
    counts = [size] if is_full else [as_before, batch.short or 0, size]
    return next((n for n in counts if 0 < n <= size and samples[-1] // n * n in samples), None)


def _untraceable(samples: int, items: int) -> ValueError:
    return ValueError(
        f"PerSample cannot tell whose these {samples} rows or packed sequences are, since the "
        f"loader's batch has {items} items. It counts the rows of input_ids, or else of the first "
        "tensor. If an item packs several sequences, use batches of 1 with accumulation. If the "
        "trainer regroups or drops samples, leave the callback out: call pr.take_over_torch(), "
        "and give pr.per_sample your own ids"
    )


class StepNoise:
    """``positions`` is a function of the batch here. The other keywords are per_sample's."""

    def __init__(self, positions: Callable[[Any], Any] | None = None, **keywords: Any) -> None:
        if positions is not None and not callable(positions):
            raise TypeError(f"positions must be a function of the batch, got {positions!r}")
        check_keywords(**keywords)
        self._find_positions, self._keywords = positions, keywords
        self._is_time_first = keywords.get("batch_axis") == 1
        self._input_axis = int(self._is_time_first)

    def begin_run(self) -> None:
        self._samples_of_item: dict[Sequence[int], int] = {}  # For each call of the model.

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

    def _places_in_hand(
        self, batch: MicroBatch, call: Sequence[int], rows: int, positions: Tensor | None
    ) -> range:
        size, samples = len(batch.places), range(rows, rows + 1)
        if positions is not None and rows == 1:
            # A position 0 alone is either padding or a sequence of one token.
            fewest, most = (int((positions == each).sum()) for each in (1, 0))
            most = max(fewest, most)
            if size > 1:  # Nothing shows where a joined item of several sequences ends.
                most = min(most, size)
            samples = range(fewest, most + 1)
        items = _items_in(batch, samples, self._samples_of_item.get(call)) if samples else None
        if items:
            self._samples_of_item[call] = samples[-1] // items
        # Without gradients the call may be no part of the step, as for a generated sample to log.
        elif (batch.short is None or not samples) and torch.is_grad_enabled():
            raise _untraceable(samples.start, size)
        return batch.places[:items]

    @not_compiled
    def block(
        self, labels: tuple[int, ...], batch: Any, micro_batch: MicroBatch
    ) -> AbstractContextManager[None]:
        """``labels`` make the key: the seed, the step, and perhaps the number of the call."""

        def ids_of(numbers: Tensor, shift: int) -> Tensor:
            size = len(places)
            return places.start + numbers % size * places.step + (numbers // size << shift)

        rows = self.rows_of(batch, len(micro_batch.places))
        if (positions := self._positions_of(batch)) is not None:
            positions = torch.as_tensor(positions, device="cpu")
        places = self._places_in_hand(micro_batch, labels[2:], rows, positions)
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
