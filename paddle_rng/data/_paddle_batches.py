"""The batches that Paddle's trainers give to each rank."""

from collections.abc import Iterator, Sized

from torch.utils.data import Sampler

from .._extension.arguments import integer
from ._passes import at_least, flag, length_of, rank_and_world_size


class PaddleDistributedBatchSampler(Sampler[list[int]]):
    """The batches of ``paddle.io.DistributedBatchSampler``, for a loader's ``batch_sampler``.

    ``paddle.Model.fit`` uses that sampler even in one process. So that ranks have equal lengths,
    the first indices are used twice. It needs NumPy.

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
        self.length, self.batch_size = length_of(data), at_least(1, "batch_size", batch_size)
        self.rank, self.world_size = rank_and_world_size(rank, world_size)
        self.shuffle, self.drop_last = flag("shuffle", shuffle), flag("drop_last", drop_last)
        self.epoch = 0

    def __len__(self) -> int:
        whole_batches, rest = divmod(self._samples_per_rank(), self.batch_size)
        return whole_batches + (rest > 0 and not self.drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of ``epoch``, which lies in [0, 2**32)."""
        if not 0 <= (epoch := integer("epoch", epoch)) < 2**32:
            raise ValueError(f"epoch must be in [0, 2**32), got {epoch}")
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        import numpy

        order = numpy.resize(numpy.arange(self.length), self._samples_per_rank() * self.world_size)
        if self.shuffle:
            numpy.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        step = self.batch_size * self.world_size
        for start in range(0, len(self) * step, step):
            yield order[start : start + step].reshape(self.world_size, -1)[self.rank].tolist()

    def _samples_per_rank(self) -> int:
        return -(-self.length // self.world_size)
