"""What record_draws gives, and how two records are compared."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

# Inputs that differ by less than this share of their size are taken to differ by rounding.
_ROUNDING = 0.05


@dataclass(frozen=True)
class Draw:
    """One draw. Two are equal if they are of the same kind and have the same random bits."""

    operator: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    stream: str
    position: tuple[int, int]  # Where its source stood: a seed and an offset, or a key's words.
    source: str = field(compare=False)  # torch, pr.seed, generator, per_sample, key or seed.
    device: torch.device = field(compare=False)
    module: str = field(compare=False)  # As in "GPT2Model.h.0.mlp.dropout", or empty.
    line: str = field(compare=False)  # The innermost outside torch and this library.
    # In per_sample: each sample's id, which repeat of that id it is, and its first position.
    samples: tuple[tuple[int, int, int], ...] | None = None
    # One sample's sizes, after its share of the first axis. None if all samples share the draw.
    sample_shape: tuple[int, ...] | None = None
    # Of the draw's input, if any: each sample's first element or NaN, and the elements' mean size.
    first_inputs: tuple[float, ...] = field(default=(), compare=False)
    input_size: float = field(default=0.0, compare=False)

    def __str__(self) -> str:
        where = f"in {self.module}, {self.line}" if self.module else f"at {self.line}"
        return (
            f"{self.operator} of {list(self.shape)} in {self.dtype}, from {self.source} "
            f"({self.stream}) at {self.position}, {where}"
        )


class _Seen(NamedTuple):
    """A draw as one of its samples sees it."""

    number: int
    draw: Draw
    sample: int  # Its place in draw.samples.


def _tracks(record: list[Draw]) -> dict[tuple[int, int] | None, list[_Seen]]:
    """The draws of each sample, by id and repeat. None has those from outside per_sample."""
    tracks: dict[tuple[int, int] | None, list[_Seen]] = defaultdict(list)
    for number, draw in enumerate(record):
        if draw.samples is None:
            tracks[None].append(_Seen(number, draw, 0))
        for name, place in {each[:2]: i for i, each in enumerate(draw.samples or ())}.items():
            tracks[name].append(_Seen(number, draw, place))
    return tracks


def _have_other_axes(first: Draw, second: Draw) -> bool:
    """Whether a sample's two shapes differ by more than padding or flattening can explain.

    Padding changes its sizes, and flattening its share of the first axis, but neither changes both.
    """
    if first.sample_shape is None or second.sample_shape is None:
        return first.sample_shape != second.sample_shape
    (share, *rest), (other_share, *other_rest) = first.sample_shape, second.sample_shape
    if len(rest) == len(other_rest):
        return share != other_share and rest != other_rest
    return len(rest) + (share > 1) != len(other_rest) + (other_share > 1)


def _have_other_inputs(first: _Seen, second: _Seen) -> bool:
    """Batch norm makes inputs differ too, so they count only where the shapes leave a doubt."""
    draws = first.draw, second.draw
    if not all(each.first_inputs for each in draws):
        return False
    may_be_time_first = any(each.shape[:1] == each.shape[1:2] != (1,) for each in draws)
    may_be_stacked = any(each.sample_shape and each.sample_shape[0] > 1 for each in draws)
    is_padded = first.draw.sample_shape != second.draw.sample_shape
    ours, theirs = (each.draw.first_inputs[each.sample] for each in (first, second))
    differ = abs(ours - theirs) > _ROUNDING * max(abs(ours), abs(theirs), first.draw.input_size)
    return differ and (may_be_time_first or may_be_stacked or is_padded)


def _why_noise_differs(first: _Seen, second: _Seen) -> str | None:
    ours, theirs = first.draw, second.draw
    if (ours.operator, ours.dtype) != (theirs.operator, theirs.dtype):
        return "the draws are of different kinds"
    if ours.position != theirs.position:
        return "the blocks have different keys, or have made different numbers of draws"
    if _have_other_axes(ours, theirs):
        return "it lies along other axes. Time-first tensors need batch_axis=1"
    assert ours.samples and theirs.samples
    if ours.samples[first.sample][2] != theirs.samples[second.sample][2]:
        return "its positions begin at different numbers"
    if _have_other_inputs(first, second):
        return (
            "the same noise falls on other values. Time-first tensors need batch_axis=1, "
            "left-padded or packed ones need positions, and a batch that is stacked on itself "
            "needs its ids twice. Or an earlier layer mixes the samples"
        )
    return None


class _Parting(NamedTuple):
    first: _Seen | None
    second: _Seen | None
    reason: str = ""

    def number(self) -> int:
        return next(each.number for each in (self.first, self.second) if each)

    def __str__(self) -> str:
        first = self.first.draw if self.first else "no more draws"
        second = self.second.draw if self.second else "no more draws"
        lines = (
            f"The runs part at draw {self.number()}.",
            f"  first:  {first}",
            f"  second: {second}",
        )
        return "\n".join(filter(None, (*lines, self.reason)))


def _partings(first: list[Draw], second: list[Draw]) -> Iterator[_Parting]:
    """The first difference in each sample's draws, and in the draws from outside per_sample."""
    ours, theirs = _tracks(first), _tracks(second)
    shared = [name for name in ours if name and name in theirs]
    starts = [next((x[0] for name, x in run.items() if name), None) for run in (ours, theirs)]
    if any(starts) and not shared:
        yield _Parting(starts[0], starts[1], "They have no sample of per_sample in common.")
    for name in None, *shared:
        for a, b in itertools.zip_longest(ours[name], theirs[name]):
            if name is None:
                if a is None or b is None or a.draw != b.draw:
                    yield _Parting(a, b)
                    break
            elif reason := _why_noise_differs(a, b) if a and b else "one run has more draws":
                yield _Parting(a, b, f"The noise of the sample {name[0]} differs: {reason}.")
                break


class Draws(list[Draw]):
    """What ``record_draws`` gives: a list of ``Draw``."""

    def first_difference(self, other: list[Draw]) -> str | None:
        """Describe the first draw at which the two records part, or give None if they agree.

        Inside ``per_sample`` it compares each sample that both runs have, whatever its batches.
        """
        parting = min(_partings(self, other), key=_Parting.number, default=None)
        return str(parting) if parting else None
