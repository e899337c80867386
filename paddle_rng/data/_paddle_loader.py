"""A loader that takes NumPy's numbers when Paddle's does, and seeds its workers in that way."""

import random
from collections.abc import Callable, Sized
from functools import partial
from typing import Any, TypeVar

from torch.utils.data import Dataset, IterableDataset

from .._sources.seeding import seed
from .._torch_private.loader import SeedingLoader
from ._arguments import at_least, flag
from ._paddle import PaddleRandomSampler, take_worker_seed
from ._readers import is_accelerate_preparing

_Item = TypeVar("_Item", covariant=True)


def _start_worker(base: int, worker_init_fn: Callable[[int], None] | None, worker: int) -> None:
    import numpy

    random.seed(base + worker)
    seed(base + worker)  # Paddle's workers draw on the CPU, wherever the model is.
    entropy = [worker, base % 2**32, base >> 32, 0]
    numpy.random.seed(numpy.random.SeedSequence(entropy).generate_state(4))
    if worker_init_fn is not None:
        worker_init_fn(worker)


def _shuffling_sampler(
    dataset: Dataset[Any], batch_size: int | None, options: dict[str, Any]
) -> PaddleRandomSampler:
    if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
        raise ValueError(
            f"shuffle=True needs a dataset with indices and a length, got {type(dataset).__name__}"
        )
    if batch_size is None:
        raise ValueError("shuffle=True has no effect in Paddle with batch_size=None: leave it out")
    for name in "sampler", "batch_sampler":
        if options.get(name) is not None:
            raise ValueError(f"shuffle=True cannot be used with {name}={options[name]!r}")
    return PaddleRandomSampler(dataset)


class PaddleDataLoader(SeedingLoader[_Item]):
    """A ``DataLoader`` with the batches and random augmentations of ``paddle.io.DataLoader``.

    Like Paddle's, it draws from NumPy's global generator. So call ``numpy.random.seed`` where the
    Paddle program does, and use this class for each of its loaders, the unshuffled ones too.

    Args:
        dataset: The dataset.
        batch_size: That of the Paddle loader. This and the next three each change the numbers.
        shuffle: That of the Paddle loader.
        num_workers: That of the Paddle loader. A worker seeds ``random``, NumPy and paddle_rng as
            Paddle's does, and then calls ``worker_init_fn``.
        persistent_workers: That of the Paddle loader.
        options: Any other keywords of torch's ``DataLoader``, such as ``batch_sampler``.

    Raises:
        ValueError: For what could not give Paddle's batches: ``in_order=False``, ``shuffle``
            without a ``batch_size``, and a ``PaddleRandomSampler`` that has a seed or workers of
            its own.

    >>> import numpy
    >>> numpy.random.seed(3)
    >>> (batch,) = pr.data.PaddleDataLoader(range(9), batch_size=9, shuffle=True)
    >>> batch.tolist() == numpy.random.RandomState(3).permutation(9).tolist()
    True
    """

    def __init__(
        self,
        dataset: Dataset[_Item],
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        num_workers: int = 0,
        persistent_workers: bool = False,
        **options: Any,
    ) -> None:
        num_workers = at_least(0, "num_workers", num_workers)
        persistent_workers = flag("persistent_workers", persistent_workers)
        if not options.get("in_order", True):
            raise ValueError("in_order=False would make the order of batches depend on timing")
        if shuffle is not None and flag("shuffle", shuffle):
            options["sampler"] = _shuffling_sampler(dataset, batch_size, options)
        super().__init__(
            dataset,
            batch_size,
            num_workers=num_workers,
            persistent_workers=persistent_workers and num_workers > 0,  # Paddle allows that pair.
            **options,
        )
        if (sampler := self._paddle_sampler()) is not None and sampler._counts_on_its_own():
            raise ValueError(
                "sampler is a PaddleRandomSampler with a seed or workers, so it would be out of "
                "step with this loader. Call numpy.random.seed, and pass shuffle=True instead"
            )

    @property
    def worker_init_fn(self) -> Any:
        if self.num_workers and is_accelerate_preparing():
            raise ValueError(
                "Accelerate would replace this PaddleDataLoader with a loader that does not seed "
                "its workers as Paddle does. Do not prepare it or, if only the order matters, "
                "give an ordinary DataLoader a PaddleRandomSampler"
            )
        return vars(self)["worker_init_fn"]

    @worker_init_fn.setter
    def worker_init_fn(self, function: Any) -> None:
        vars(self)["worker_init_fn"] = function

    def _paddle_sampler(self) -> PaddleRandomSampler | None:
        sampler = getattr(self.batch_sampler, "sampler", self.sampler)
        return sampler if isinstance(sampler, PaddleRandomSampler) else None

    def _next_worker_init_fn(self) -> Callable[[int], None]:
        import numpy

        # A resumed epoch has taken its number already. Another would change the later epochs.
        sampler = self._paddle_sampler()
        resumed = None if sampler is None else sampler._resumed_source()
        return partial(
            _start_worker, take_worker_seed(resumed or numpy.random), self.worker_init_fn
        )
