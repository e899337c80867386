"""Fetches and collates items so that their randomness depends on the seed, epoch and index alone.

Accelerate rebuilds a loader from its dataset, batch sampler and collator. So all of the work is in
those three: the sampler's indices say where they are from, the dataset passes them on, and the
collator fetches.
"""

import hashlib
import random
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.data import Dataset, default_collate, default_convert

from .._extension.library import control
from .._sources import stack
from .._sources.per_sample import samples_of

_LEFT = control.WithoutTakeOver.left


class Index(int):
    """An index into the dataset, from a pass with this seed and epoch."""

    origin: tuple[int, int]


class Seeds(NamedTuple):
    """The 64-bit words of a hash. Generators that had one seed would give related numbers."""

    key_0: int
    key_1: int
    python: int
    numpy: int
    torch: int

    @classmethod
    def of(cls, purpose: bytes, seed: int, epoch: int, index: int = 0) -> "Seeds":
        message = struct.pack("<3q", seed, epoch, index)
        digest = hashlib.blake2b(message, digest_size=40, person=purpose).digest()
        return cls(*struct.unpack("<2q3Q", digest))


class _BorrowedGenerators:
    """A context in which the global generators may be seeded. It puts them back."""

    def __enter__(self) -> "_BorrowedGenerators":
        self._torchs = [torch.default_generator]
        if torch.cuda.is_initialized() and not control.is_taken_over():
            self._torchs.append(torch.cuda.default_generators[torch.cuda.current_device()])
        self._numpy = getattr(sys.modules.get("numpy"), "random", None)
        self._python_state = random.getstate()
        self._torch_states = [each.get_state() for each in self._torchs]
        self._numpy_state: Any = self._numpy and self._numpy.get_state(legacy=False)
        self._block = stack.enter(control.keyed_source((0, 0), None, _LEFT))
        return self

    def seed(self, seeds: Seeds, source: Any) -> None:
        self._block.source = source
        random.seed(seeds.python)
        if self._numpy:
            self._numpy.seed(seeds.numpy % 2**32)
        for generator in self._torchs:
            generator.manual_seed(seeds.torch)

    def __exit__(self, *_: Any) -> None:
        stack.end(self._block)
        random.setstate(self._python_state)
        for generator, state in zip(self._torchs, self._torch_states, strict=True):
            generator.set_state(state)
        if self._numpy:
            if (words := self._numpy_state["state"].get("key")) is not None:
                self._numpy_state["state"]["key"] = words.tolist()  # NumPy reads a list faster.
            self._numpy.set_state(self._numpy_state)


class DeferringDataset(Dataset[Any]):
    """Stands for the user's dataset. It leaves a loader's own indices for ``Fetching``."""

    def __init__(self, dataset: Any) -> None:
        vars(self)["__wrapped__"] = dataset

    def __reduce__(self) -> tuple[Any, ...]:
        return DeferringDataset, (self.__wrapped__,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __len__(self) -> int:
        return len(self.__wrapped__)

    def __getitem__(self, index: Any) -> Any:
        return index if isinstance(index, Index) else self.__wrapped__[index]

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        return [self[index] for index in indices]


class Fetching:
    """A collator that takes indices, fetches their items, and gives those to the user's."""

    def __init__(self, dataset: DeferringDataset, collate: Callable[[Any], Any]) -> None:
        self.dataset, self.collate = dataset, collate

    def __call__(self, batch: Any) -> Any:
        is_single = isinstance(batch, Index)  # With batch_size=None.
        if not (is_single or (isinstance(batch, list) and batch and isinstance(batch[0], Index))):
            return self.collate(batch)
        indices: list[Index] = [batch] if is_single else batch
        dataset, origin, items = self.dataset.__wrapped__, indices[0].origin, []
        with _BorrowedGenerators() as generators:
            for index in indices:
                seeds = Seeds.of(b"item", *origin, index)
                generators.seed(seeds, control.keyed_source(seeds[:2], None, _LEFT))
                items.append(dataset[int(index)])
            if self.collate not in (default_collate, default_convert):
                generators.seed(*_for_collator(indices))
            return self.collate(items[0] if is_single else items)


def _for_collator(indices: list[Index]) -> tuple[Seeds, Any]:
    """Draws along the batch are each sample's own. All others are new for each batch."""
    origin = indices[0].origin
    of_epoch, of_batch = Seeds.of(b"collator", *origin), Seeds.of(b"batch", *origin, indices[0])
    ids = torch.tensor(indices, device="cpu")
    samples = samples_of(ids, indices[0] + 1, batch_axis=0, repeats="same", others="shared")
    source = control.keyed_source(of_epoch[:2], samples, control.WithoutTakeOver.routed)
    # Without the take-over, that source counts its draws by torch's generator.
    return of_batch._replace(torch=of_epoch.torch), source
