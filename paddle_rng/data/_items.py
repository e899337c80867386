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
    """A word of one hash for each generator. With equal seeds they would give related numbers."""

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


# Engines for NumPy that no fetch is using. Making one takes as long as several fetches.
_spare_engines: list[Any] = []


class _BorrowedGenerators:
    """A context in which the global generators may be seeded. It puts them back."""

    def __enter__(self) -> "_BorrowedGenerators":
        self._torchs = [(torch.default_generator, torch.default_generator.get_state())]
        if torch.cuda.is_initialized() and not control.is_taken_over():
            of_gpu = torch.cuda.default_generators[torch.cuda.current_device()]
            self._torchs.append((of_gpu, of_gpu.get_state()))
        self._python_state = random.getstate()
        self._numpy = numpy = getattr(sys.modules.get("numpy"), "random", None)
        if numpy:
            # Setting NumPy's state is slow, so its engine is put aside instead.
            self._numpy_state = numpy.get_state(legacy=False)
            self._numpy_engine = numpy.get_bit_generator()
            numpy.set_bit_generator(_spare_engines.pop() if _spare_engines else numpy.MT19937(0))
        self._block: stack.Block = None
        return self

    def seed(self, seeds: Seeds, source: Any) -> None:
        if self._block is None:
            self._block = stack.enter(source)
        else:
            self._block.source = source
        random.seed(seeds.python)
        if self._numpy:
            self._numpy.seed(seeds.numpy % 2**32)
        for generator, _ in self._torchs:
            generator.manual_seed(seeds.torch)

    def __exit__(self, *_: Any) -> None:
        if self._block is not None:
            stack.end(self._block)
        random.setstate(self._python_state)
        for generator, state in self._torchs:
            generator.set_state(state)
        if numpy := self._numpy:
            _spare_engines.append(numpy.get_bit_generator())
            numpy.set_bit_generator(self._numpy_engine)
            if self._numpy_state["has_gauss"]:  # A change of engine drops the normal in hand.
                numpy.set_state(self._numpy_state)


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
                items.append(dataset[int(index)] if is_single else _item_of(dataset, int(index)))
            if self.collate not in (default_collate, default_convert):
                generators.seed(*_for_collator(indices))
            return self.collate(items[0] if is_single else items)


def _item_of(dataset: Any, index: int) -> Any:
    """As torch's loader would fetch it for a batch, but alone."""
    if not getattr(dataset, "__getitems__", None):
        return dataset[index]
    items = dataset.__getitems__([index])
    if not isinstance(items, list | tuple) or len(items) != 1:
        raise TypeError(
            "PortableDataLoader fetches one item at a time, so __getitems__ must give a list of "
            f"items, got {type(items).__name__}. Join them in collate_fn"
        )
    return items[0]


def _for_collator(indices: list[Index]) -> tuple[Seeds, Any]:
    """Draws along the batch are each sample's own. All others are new for each batch."""
    origin = indices[0].origin
    of_epoch, of_batch = Seeds.of(b"collator", *origin), Seeds.of(b"batch", *origin, indices[0])
    ids = torch.tensor(indices, device="cpu")
    samples = samples_of(ids, indices[0] + 1, batch_axis=0, repeats="same", others="shared")
    source = control.keyed_source(of_epoch[:2], samples, control.WithoutTakeOver.routed)
    # Without the take-over, that source counts its draws by torch's generator.
    return of_batch._replace(torch=of_epoch.torch), source
