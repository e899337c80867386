"""The block in which a sample's noise does not depend on its batch."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

import torch
from torch import Tensor

from .._extension.arguments import integer, word
from .._extension.library import control
from .._torch_private.eager import not_compiled
from .blocks import block_of, words_of_key

Integers = Tensor | Sequence[int] | Sequence[Sequence[int]]
_REPEATS = None, "same", "distinct"  # In the order of SampleOptions::Repeats.


def _is_sequence(value: Any) -> bool:
    is_array = getattr(value, "ndim", 0) > 0
    return is_array or (isinstance(value, Sequence) and not isinstance(value, str | bytes))


def _on_host(name: str, given: Any) -> Tensor:
    """As an int64 tensor with one axis or two."""
    if not isinstance(given, Tensor):
        if not _is_sequence(given):
            raise TypeError(f"{name} must be a tensor or a sequence of integers, got {given!r}")
        one = "an id" if name == "ids" else "a position"
        has_rows = len(given) > 0 and _is_sequence(given[0])
        rows = [[word(one, each) for each in row] for row in (given if has_rows else [given])]
        given = torch.tensor(rows if has_rows else rows[0], dtype=torch.int64, device="cpu")
    if given.is_floating_point() or given.is_complex() or given.dtype == torch.bool:
        raise TypeError(f"{name} must be integers, got a tensor of {given.dtype}")
    is_plain = type(given) is Tensor and given.layout == torch.strided and not given.is_meta
    if given.dim() not in (1, 2) or not is_plain:
        raise ValueError(
            f"{name} must be a plain tensor with one axis or two, got a {type(given).__name__} of "
            f"shape {list(given.shape)} on {given.device}"
        )
    return given.to("cpu", torch.int64)  # type: ignore[no-any-return]


def _by_rows(ids: Tensor, positions: Tensor, is_time_first: bool) -> tuple[Tensor, Tensor]:
    """Positions of shape (rows, length), and ids of that shape or (rows,)."""
    shapes = f"ids have shape {list(ids.shape)} and positions {list(positions.shape)}"
    if positions.dim() == 1:
        positions = positions[None]
        ids = ids[None] if ids.shape == positions.shape[1:] else ids
        fits = len(ids) == 1 and (ids.dim() == 1 or ids.shape == positions.shape)
    else:
        ids, positions = (ids.t(), positions.t()) if is_time_first else (ids, positions)
        fits = len(positions) in (1, len(ids)) and ids.shape[1:] in ((), positions.shape[1:])
    if not fits:
        raise ValueError(
            f"per_sample needs an id for each row of positions, or for each position, but {shapes}"
        )
    return ids, positions.expand(len(ids), -1).contiguous()


def check_keywords(batch_axis: Any = None, repeats: Any = None, others: Any = None) -> None:
    if batch_axis is not None and integer("batch_axis", batch_axis) not in (0, 1):
        raise ValueError(f"batch_axis must be 0, 1 or None, got {batch_axis!r}")
    if not isinstance(repeats, str | None) or repeats not in _REPEATS:
        raise ValueError(f"repeats must be 'same', 'distinct' or None, got {repeats!r}")
    if not isinstance(others, str | None) or others not in (None, "shared"):
        raise ValueError(f"others must be 'shared' or None, got {others!r}")


def samples_of(
    ids: Integers,
    batch_label: int = 0,
    may_be_augmentation: bool = False,
    /,
    *,
    positions: Integers | None = None,
    batch_axis: int | None = None,
    repeats: str | None = None,
    others: str | None = None,
) -> Any:
    """A control.Samples. csrc/torch/sources/samples.h explains the second and third arguments."""
    check_keywords(batch_axis, repeats, others)
    ids = _on_host("ids", ids)
    if positions is not None:
        ids, positions = _by_rows(ids, _on_host("positions", positions), batch_axis == 1)
    elif ids.dim() != 1:
        raise ValueError(
            f"without positions, ids must hold one value for each sample, got shape "
            f"{list(ids.shape)}"
        )
    options = batch_axis, _REPEATS.index(repeats), others == "shared"
    return control.make_samples(
        ids.contiguous(), positions, *options, batch_label, may_be_augmentation
    )


@not_compiled
def per_sample(
    key: Tensor,
    ids: Integers,
    *,
    positions: Integers | None = None,
    batch_axis: Literal[0, 1] | None = None,
    repeats: Literal["same", "distinct"] | None = None,
    others: Literal["shared"] | None = None,
) -> AbstractContextManager[None]:
    """A block in which a sample's random numbers do not depend on the rest of its batch.

    The block takes the global source's place in this thread or asyncio task, and leaves that source
    where it was. An element's value depends only on ``key``, its sample's id, how many draws came
    before in the block, and its coordinates in the sample. So padding at the end of an axis changes
    nothing. A first axis of ``m * len(ids)`` counts as the two axes ``(len(ids), m)``.

    torch's own draws follow the block after ``take_over_torch()``, and are refused without it. For
    arguments that are on a GPU, this waits.

    Args:
        key: One key, such as ``pr.fold_in(pr.key(0), step)``.
        ids: An integer for each sample, in the order of the batch. For packed rows, an integer for
            each of the ``positions``.
        positions: Each token's position in its sample, laid out as the model's tokens are. They
            give left-padded and packed batches the noise of right-padded ones.
        batch_axis: 1 for time-first tensors, and else 0. By default it is 0, but a draw that looks
            time-first is refused.
        repeats: By default a repeated id is refused. With ``"same"`` its samples get equal noise,
            and with ``"distinct"`` each gets its own.
        others: By default a draw is refused if it has axes but none holds the samples. With
            ``"shared"`` it is the same in every batch, as a draw with no axes always is.

    Raises:
        TypeError, ValueError: If ``key`` is not one key, or the other arguments do not fit.

    >>> with pr.per_sample(pr.key(0), [7, 8, 9]):
    ...     batch = pr.gaussian((3, 10, 4))
    >>> with pr.per_sample(pr.key(0), [8]):
    ...     alone = pr.gaussian((1, 6, 4))
    >>> torch.equal(batch[1, :6], alone[0])
    True
    """
    words = words_of_key(key)
    samples = samples_of(
        ids, 0, True, positions=positions, batch_axis=batch_axis, repeats=repeats, others=others
    )
    return block_of(words, samples)
