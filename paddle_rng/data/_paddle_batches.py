"""The batches that Paddle's trainers give to each rank."""

from collections.abc import Iterator, Sized

from torch.utils.data import DistributedSampler, Sampler

from .._extension.arguments import integer
from ._arguments import OfOneRank, at_least, flag, length_of
from ._readers import Reader, is_accelerate_starting_a_pass


class PaddleDistributedBatchSampler(OfOneRank, Sampler[list[int]]):
    """The batches of ``paddle.io.DistributedBatchSampler``, for a loader's ``batch_sampler``.

    ``paddle.Model.fit`` uses that sampler even in one process. So that ranks have equal lengths,
    the first indices are used twice. It needs NumPy. Under Accelerate the ranks get the same
    batches, except that Accelerate fills up the last ones.

    Args:
        data: The dataset, or its length.
        batch_size: That of one rank.
        rank: This process's number. By default that is torch.distributed's, or 0.
        world_size: The number of ranks. By default that is torch.distributed's, or 1.
        shuffle: Whether to shuffle. The order then depends on the epoch alone, and on no seed. The
            epoch starts at 0 and grows with each pass, unless ``set_epoch`` names one.
        drop_last: Whether to leave out a last batch that is short.

    Raises:
        ValueError: If ``batch_size`` is below 1, or ``rank`` is outside [0, world_size).

    >>> list(pr.data.PaddleDistributedBatchSampler(8, 2, rank=1, world_size=2))
    [[2, 3], [6, 7]]
    """

    _is_named = False  # Whether set_epoch has been called.

    def __init__(
        self,
        data: Sized | int,
        batch_size: int,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        if isinstance(data, DistributedSampler):
            raise ValueError(
                "data is a DistributedSampler, as Lightning passes, so it would be sharded twice. "
                "Pass the dataset, and give Lightning use_distributed_sampler=False"
            )
        self.length, self.batch_size = length_of(data), at_least(1, "batch_size", batch_size)
        self._set_ranks(rank, world_size)
        self.shuffle, self.drop_last = flag("shuffle", shuffle), flag("drop_last", drop_last)
        self.epoch = 0

    def __len__(self) -> int:
        return -(-self._places() // (self.batch_size * self._share(Reader())[1]))

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of ``epoch``, which lies in [0, 2**32)."""
        if not 0 <= (epoch := integer("epoch", epoch)) < 2**32:
            raise ValueError(f"epoch must be in [0, 2**32), got {epoch}")
        if not is_accelerate_starting_a_pass():
            self.epoch, self._is_named = epoch, True

    def __iter__(self) -> Iterator[list[int]]:
        import numpy

        reader = Reader()
        order = numpy.resize(numpy.arange(self.length), self._padded_length())
        if self.shuffle:
            if self.epoch == 0 and not self._is_named:
                self.epoch = reader.first_epoch()
            numpy.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        rank, ranks = self._share(reader)
        for start in range(0, self._places(), step := self.batch_size * ranks):
            yield order[start : start + step].reshape(ranks, -1)[rank].tolist()

    def _padded_length(self) -> int:
        _, ranks = self._ranks()
        return -(-self.length // ranks) * ranks

    def _places(self) -> int:
        """How many entries of the order are used."""
        padded = self._padded_length()
        return padded - padded % (self.batch_size * self.world_size) if self.drop_last else padded
