"""Batches and augmentations against the loaders of the real Paddle wheel."""

import itertools
import random

import numpy as np
import pytest
import torch

import paddle_rng as pr
from paddle_rng.data import PaddleDataLoader, PaddleDistributedBatchSampler, PaddleRandomSampler

paddle = pytest.importorskip("paddle")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader will create")


class Augmented(paddle.io.Dataset):
    """An item is its index, and a draw from each generator that an augmentation may use."""

    def __init__(self, length, rand=lambda shape: [0.0]):
        self.length, self.rand = length, rand

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return np.array([index, random.random(), np.random.rand(), float(self.rand([1])[0])])


def seed_all():
    for seed in random.seed, np.random.seed, paddle.seed, pr.seed:
        seed(11)


def paddles_loader(dataset, **options):
    return paddle.io.DataLoader(dataset, use_shared_memory=False, **options)


def three_epochs(*loaders, steps=None):
    """Their batches, and then a number that shows where NumPy's generator was left."""
    seed_all()
    passes = (itertools.islice(loader, steps) for _ in range(3) for loader in loaders)
    return [[batch.tolist() for batch in each] for each in passes], np.random.rand()


@pytest.mark.parametrize(
    ("workers", "validation_workers", "persistent"),
    [(0, 0, True), (2, 2, False), (0, 1, False), (2, 3, True)],
)
@pytest.mark.parametrize("takes_over", [False, True])
def test_training_beside_validation(workers, validation_workers, persistent, takes_over):
    def run(make, rand):
        options = {"batch_size": 5, "persistent_workers": persistent}
        # The five batches do not divide among the workers, so persistent ones change places.
        return three_epochs(
            make(Augmented(23, rand), shuffle=True, num_workers=workers, **options),
            make(Augmented(7, rand), num_workers=validation_workers, **options),
        )

    if takes_over:
        pr.take_over_torch()
    rand = torch.rand if takes_over else pr.uniform
    assert run(PaddleDataLoader, rand) == run(paddles_loader, paddle.rand)


def test_epochs_that_stop_early_with_a_worker_init_fn():
    def run(make):
        options = {"batch_size": 2, "shuffle": True, "drop_last": True, "num_workers": 2}
        loader = make(Augmented(31), worker_init_fn=lambda j: np.random.rand(j + 1), **options)
        return three_epochs(loader, steps=3)

    assert run(PaddleDataLoader) == run(paddles_loader)


def test_an_iterable_dataset():
    def run(make, base):
        class Stream(base):
            def __iter__(self):
                return (np.array([random.random(), np.random.rand()]) for _ in range(4))

        return three_epochs(make(Stream(), batch_size=2, num_workers=2))

    ours = run(PaddleDataLoader, torch.utils.data.IterableDataset)
    assert ours == run(paddles_loader, paddle.io.IterableDataset)


class Indices(Augmented):
    def __getitem__(self, index):
        return np.array(index)


@pytest.mark.parametrize(
    ("workers", "validation_workers", "persistent"),
    [(1, 1, False), (0, 1, False), (1, 0, True), (1, 1, True)],
)
def test_a_sampler_beside_validation(workers, validation_workers, persistent):
    options = {"batch_size": 23, "persistent_workers": persistent}
    passes, _ = three_epochs(
        paddles_loader(Indices(23), shuffle=True, num_workers=workers, **options),
        paddles_loader(Indices(2), num_workers=validation_workers, **options),
    )
    for seed in 11, None:
        seed_all()
        sampler = PaddleRandomSampler(
            23, seed, workers, validation_workers=validation_workers, persistent_workers=persistent
        )
        assert [[list(sampler)] for _ in range(3)] == passes[::2]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("drop_last", [False, True])
def test_distributed_batches(shuffle, drop_last):
    options = {"shuffle": shuffle, "drop_last": drop_last}
    for length, size, ranks in itertools.product([0, 1, 2, 12, 23, 50], [1, 4, 7], [1, 2, 3, 5]):
        for rank in range(ranks):
            theirs = paddle.io.DistributedBatchSampler(range(length), size, ranks, rank, **options)
            ours = PaddleDistributedBatchSampler(
                length, size, rank=rank, world_size=ranks, **options
            )
            assert len(ours) == len(theirs)
            assert [list(ours), list(ours)] == [list(theirs), list(theirs)]
            ours.set_epoch(9), theirs.set_epoch(9)
            assert [list(ours), list(ours)] == [list(theirs), list(theirs)]


@pytest.mark.parametrize("workers", [0, 2])
def test_model_fit(workers):
    expected = []

    class Labelled(Augmented):
        def __getitem__(self, index):
            return super().__getitem__(index).astype("float32"), np.zeros(1, "float32")

    class Recorder(paddle.nn.Linear):
        def forward(self, x):
            expected.append(x.tolist())
            return super().forward(x)

    model = paddle.Model(Recorder(4, 1))
    model.prepare(paddle.optimizer.SGD(parameters=model.parameters()), paddle.nn.MSELoss())
    seed_all()
    model.fit(Labelled(23), Labelled(7), batch_size=5, epochs=3, num_workers=workers, verbose=0)

    seed_all()
    batches = PaddleDistributedBatchSampler(23, 5, shuffle=True)
    loaders = (
        PaddleDataLoader(Labelled(23), batch_sampler=batches, num_workers=workers),
        PaddleDataLoader(Labelled(7), 5, num_workers=workers),
    )
    assert [x.tolist() for _ in range(3) for loader in loaders for x, _ in loader] == expected
    assert len(expected) == 21
