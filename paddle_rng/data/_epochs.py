"""Which epoch each pass over a sampler has, and where in that epoch it starts."""

from typing import Any, NamedTuple

from .._extension.arguments import word
from .._sources.ranks import rank_and_world_size
from ._passes import Progress, ResumableSampler
from ._readers import Reader, is_accelerate_starting_a_pass, is_called_by_trainer

# A *look* is a pass from which the loop takes only one batch, as next(iter(loader)) does. The next
# pass repeats its epoch if it would otherwise put a rank ahead of the others, or use up an epoch
# that was named or resumed. More than this many looks in a row count as training.
_MOST_LOOKS = 3


class Place(NamedTuple):
    epoch: int
    taken: int  # How many entries of that epoch's order all ranks together have had.


class EpochSampler(ResumableSampler):
    _epoch: int | None = None  # That of the latest pass, or else of the next.
    _named: int | None = None  # The epoch in the last call of set_epoch.
    _is_next_named = False
    _loaded: Place | None = None  # That of a loaded state. No pass gives what lies before it.
    _looks = 0  # How many looks in a row came before the latest pass.
    _forgives_looks = False

    @property
    def epoch(self) -> int:
        """The epoch that the loop is in. After its last batch, that is the next one."""
        return self._place(self._given()).epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of ``epoch``. What a loaded state has given is left out of it."""
        epoch = word("epoch", epoch)
        # A training library's own count of epochs must not undo a loaded state.
        is_behind = self._loaded and epoch < self._next_place().epoch
        if is_accelerate_starting_a_pass() or (is_behind and is_called_by_trainer()):
            return
        if self._latest and not (epoch == self._epoch and self._unfinished()):
            if epoch <= (self._epoch or 0):
                self._loaded = None  # The program goes back to an epoch that it has passed.
            self._latest = None
        self._named, self._is_next_named = epoch, True

    def __getstate__(self) -> dict[str, Any]:
        epoch, taken = self._place(self._given())
        # That place stands for all the attributes of this class.
        kept = {
            name: value for name, value in vars(self).items() if not hasattr(EpochSampler, name)
        }
        return {**kept, "epoch": epoch, "_start": taken}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        place = Place(attributes.pop("epoch"), attributes.pop("_start"))
        vars(self).update(attributes)
        self._epoch, self._loaded = place.epoch or None, place if place.taken else None

    def _load(self, place: Place) -> None:
        self._loaded, self._epoch, self._latest = place, place.epoch, None
        self._is_next_named = False

    def _is_next_epoch_named(self) -> bool:
        return self._named == self._epoch

    def _unfinished(self) -> Progress | None:
        return self._latest if self._latest and self._latest.given() < self._latest.end else None

    def _next_place(self) -> Place:
        loaded = self._loaded
        if self._is_next_named and self._named is not None:
            epoch = self._named
        else:
            steps = self._latest.steps_taken() if self._latest else 0
            is_forgiven = self._forgives_looks and self._looks < _MOST_LOOKS
            epoch = (self._epoch or 0) + (steps > is_forgiven)
            epoch = max(epoch, loaded.epoch) if loaded else epoch
        if loaded is None or epoch > loaded.epoch:
            return Place(epoch, 0)
        return loaded if epoch == loaded.epoch else Place(epoch, self.length)

    def _place(self, taken: int | None) -> Place:
        """The place after ``taken`` entries of the latest pass. None gives the next one's start."""
        if self._latest is None or self._epoch is None or taken is None:
            place = self._next_place()
        elif taken < self._latest.end:
            place = Place(self._epoch, taken)
        else:
            place = Place(self._epoch + 1, 0)
        return max(place, self._loaded or place)

    def _start_to_measure(self, reader: Reader) -> int:
        """The entry from which len() counts: the start of the current pass, or else of the next."""
        # A trainer measures one epoch, and would cut all others to the length of a resumed one.
        if reader.needs_whole_epoch or is_called_by_trainer():
            return 0
        return latest.start if (latest := self._unfinished()) else self._next_place().taken

    def _begin(self, reader: Reader, ranks: int) -> Place:
        """Where a new pass starts. The caller then sets ``_latest``."""
        if self._epoch is None and not self._is_next_named:
            self._epoch = reader.first_epoch()
        epoch, start = self._next_place()
        if reader.lists_epochs and reader.epoch is not None:
            epoch = reader.epoch
        steps = self._latest.steps_taken() if self._latest else 2
        self._looks = self._looks + int(steps) if steps <= 1 else 0
        has_peers = max(ranks, rank_and_world_size()[1]) > 1
        self._forgives_looks = has_peers or epoch == self._named or start > 0
        self._epoch, self._is_next_named = epoch, False
        return Place(epoch, 0 if reader.needs_whole_epoch else start)
