"""The data samplers, alone and under the libraries that shard and resume them."""

import copy
import itertools
import multiprocessing
import pickle
import random

import numpy as np
import pytest
import torch
from support import through_a_file
from torch.utils.data import DataLoader, DistributedSampler

import paddle_rng as pr
from paddle_rng.data import (
    PaddleDataLoader,
    PaddleDistributedBatchSampler,
    PaddleRandomSampler,
    PortableSampler,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader will create")


def order(n, seed, epoch):
    return pr.randperm(n, key=pr.fold_in(pr.key(seed), epoch)).tolist()


@pytest.mark.parametrize(("n", "ranks"), [(0, 2), (1, 4), (10, 1), (10, 3), (40_001, 2)])
@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_share_out_one_order(n, ranks, drop_last):
    samplers = [
        PortableSampler(range(n), 5, rank=rank, world_size=ranks, drop_last=drop_last)
        for rank in range(ranks)
    ]
    for epoch in range(2):
        length = len(samplers[0])
        assert length == (n // ranks if drop_last else -(-n // ranks))
        dealt = [index for step in zip(*samplers, strict=True) for index in step]
        assert dealt == (order(n, 5, epoch) * ranks)[: length * ranks]


def test_resuming_with_another_world_size():
    first = PortableSampler(20, 5, rank=1, world_size=2)
    first.set_epoch(3)
    assert list(itertools.islice(first, 4)) == order(20, 5, 3)[1:8:2]
    resumed = PortableSampler(20, rank=2, world_size=3)
    resumed.load_state_dict(first.state_dict())
    resumed.set_epoch(3)
    assert len(resumed) == 4
    assert list(resumed) == order(20, 5, 3)[10::3]
    assert list(resumed)[:6] == order(20, 5, 4)[2::3]
    with pytest.raises(ValueError, match="21 items"):
        PortableSampler(21).load_state_dict(first.state_dict())


def test_resuming_behind_a_loader_that_reads_ahead():
    sampler = PortableSampler(12, 5)
    batches = iter(torch.utils.data.DataLoader(range(12), 4, sampler=sampler, num_workers=2))
    seen = next(batches).tolist()
    resumed = PortableSampler(12)
    resumed.load_state_dict(sampler.state_dict(consumed=len(seen)))
    assert seen + list(resumed) == order(12, 5, 0)


def test_an_epoch_ends_with_its_last_index():
    sampler = PortableSampler(6, 5)
    for epoch in range(2):
        assert list(itertools.islice(sampler, 6)) == order(6, 5, epoch)
    sampler.set_epoch(5)
    assert sampler.state_dict(consumed=0)["epoch"] == 5


def test_ten_billion_items():
    sampler = PortableSampler(10**10, rank=3, world_size=8)
    indices = list(itertools.islice(sampler, 20_000))
    assert len(sampler) == 10**10 // 8 and len(set(indices)) == 20_000 and max(indices) > 2**33


def test_a_state_holds_plain_integers():
    sampler = PortableSampler(np.int64(10), np.int64(2), rank=np.int64(1), world_size=np.int64(3))
    next(iter(sampler))
    assert through_a_file(sampler.state_dict())["taken"] == 3


def flat(batches):
    return [int(index) for batch in batches for index in batch]


LOADERS = {
    "plain": {},
    "workers": {"num_workers": 2},
    "persistent": {"num_workers": 1, "persistent_workers": True, "prefetch_factor": 1},
}


@pytest.mark.parametrize("kind", LOADERS)
def test_each_pass_that_reaches_the_loop_is_a_new_epoch(kind):
    sampler = PortableSampler(10, 5)
    loader = DataLoader(range(10), 4, sampler=sampler, drop_last=True, **LOADERS[kind])
    for epoch, steps in enumerate([2, 1, 3, 1]):
        iter(loader)
        assert flat(itertools.islice(loader, steps)) == order(10, 5, epoch)[: min(8, 4 * steps)]
    sampler.epoch = 1
    assert flat(loader) == order(10, 5, 1)[:8]


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize(("size", "drop_last"), [(4, False), (4, True), (None, False)])
@pytest.mark.parametrize("make", [PortableSampler, PaddleRandomSampler])
def test_a_state_is_what_the_loop_has_been_given(make, size, drop_last, kind):
    def loader_of(sampler, **options):
        collate = None if size else lambda index: [index]
        return DataLoader(
            range(22), size, sampler=sampler, drop_last=drop_last, collate_fn=collate, **options
        )

    sampler, seen, stops = make(22, 5), [], []
    loader = loader_of(sampler, **LOADERS[kind])
    for _ in range(2):
        for batch in loader:
            seen += flat([batch])
            stops.append((len(seen), through_a_file(sampler.state_dict()), pickle.dumps(sampler)))
    for count, state, pickled in stops[: len(stops) // 2]:
        (loaded := make(22, 99)).load_state_dict(state)
        for resumed in map(loader_of, [loaded, pickle.loads(pickled)]):
            passes = 1 if count == len(seen) // 2 else 2
            assert [i for _ in range(passes) for i in flat(resumed)] == seen[count:]


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("case", ["one of two ranks", "named", "resumed"])
def test_a_look_at_one_batch_does_not_use_up_an_epoch(case, kind):
    ranks, start = 2 if case == "one of two ranks" else 1, 4 if case == "resumed" else 0
    sampler = PortableSampler(32, 5, rank=0, world_size=ranks)
    if case == "named":
        sampler.set_epoch(0)
    if case == "resumed":
        sampler.load_state_dict(sampler.state_dict() | {"taken": start})
    loader = DataLoader(range(32), 4, sampler=sampler, **LOADERS[kind])
    next(iter(loader)), next(iter(loader))
    assert flat(loader) == order(32, 5, 0)[start::ranks]
    firsts = [tuple(next(iter(loader)).tolist()) for _ in range(8)]
    assert len(set(firsts[3:])) == 5


@pytest.mark.parametrize("workers", [0, 1])
def test_two_loaders_with_one_sampler_are_in_step_in_a_named_epoch(workers):
    sampler = PortableSampler(12, 5)
    loaders = [DataLoader(range(12), 3, sampler=sampler, num_workers=workers) for _ in range(2)]
    for epoch in range(5):
        sampler.set_epoch(epoch)
        both = zip(*zip(*loaders, strict=True), strict=True)
        assert [flat(each) for each in both] == [order(12, 5, epoch)] * 2


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", ["portable", "paddle"])
def test_a_stateful_data_loader_that_saves_only_a_count(kind, workers):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")

    def make():
        sampler = PortableSampler(12, 5)
        batches = torch.utils.data.BatchSampler(sampler, 2, False)
        if kind == "paddle":
            sampler = batches = PaddleDistributedBatchSampler(12, 2, shuffle=True)
        return sampler, stateful.StatefulDataLoader(
            range(12), batch_sampler=batches, num_workers=workers
        )

    sampler, loader = make()
    list(loader), next(batches := iter(loader))
    own = sampler.state_dict() if kind == "portable" else None
    state, rest = loader.state_dict(), flat(batches)
    (_, unnamed), (sampler, named) = make(), make()
    for each in unnamed, named:
        each.load_state_dict(copy.deepcopy(state))
    sampler.load_state_dict(own) if own else sampler.set_epoch(1)
    assert flat(named) == rest
    with pytest.raises(RuntimeError, match="not of which epoch"):
        list(unnamed)


def test_a_state_that_is_saved_after_leaving_the_loop():
    sampler, resumed = PortableSampler(64, 5), PortableSampler(64)
    children = set(multiprocessing.active_children())
    seen = flat(itertools.islice(DataLoader(range(64), 4, sampler=sampler, num_workers=2), 3))
    assert set(multiprocessing.active_children()) <= children
    resumed.load_state_dict(sampler.state_dict())
    assert seen + list(resumed) == order(64, 5, 0)


@pytest.mark.parametrize("first", [0, 1, 2])
@pytest.mark.parametrize("taken", [0, 3])
def test_a_loop_that_is_behind_a_loaded_state_repeats_nothing(taken, first):
    sampler, resumed, seen = PortableSampler(8, 5), PortableSampler(8), []
    list(sampler), list(sampler), list(itertools.islice(sampler, taken))
    resumed.load_state_dict(sampler.state_dict())
    for epoch in range(first, 4):
        resumed.set_epoch(epoch)
        length, indices = len(resumed), list(resumed)
        assert length == len(indices)
        seen += indices
    assert seen == order(8, 5, 2)[taken:] + order(8, 5, 3)
    resumed.set_epoch(0)
    assert list(resumed) == order(8, 5, 0)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_length_of_a_resumed_pass_and_of_the_next(workers):
    sampler = PortableSampler(22, 5)
    sampler.load_state_dict(sampler.state_dict() | {"taken": 8})
    loader = DataLoader(range(22), 4, sampler=sampler, drop_last=True, num_workers=workers)
    for expected in order(22, 5, 0)[8:20], order(22, 5, 1)[:20]:
        batches = iter(loader)
        assert flat(next(batches) for _ in range(len(loader))) == expected


def test_only_a_sampler_that_shards_is_a_distributed_one():
    sharding = pickle.loads(pickle.dumps(PortableSampler(10, rank=1, world_size=2)))
    assert isinstance(sharding, DistributedSampler) and isinstance(sharding, PortableSampler)
    assert (sharding.num_replicas, sharding.num_samples) == (2, 5)
    assert not isinstance(PortableSampler(10), DistributedSampler)


def numpy_orders(n, seed, epochs):
    source = np.random.RandomState(seed)
    return [index for _ in range(epochs) for index in source.permutation(n).tolist()]


def paddle_sampler_on_global_numpy(n, seed):
    np.random.seed(seed)
    return PaddleRandomSampler(n)


# How to make a sampler, and its first three epochs.
RESUMABLE = {
    "portable": (PortableSampler, lambda n: [i for e in range(3) for i in order(n, 5, e)]),
    "paddle": (PaddleRandomSampler, lambda n: numpy_orders(n, 5, 3)),
    "paddle, global": (paddle_sampler_on_global_numpy, lambda n: numpy_orders(n, 5, 3)),
}


@pytest.mark.parametrize("kind", RESUMABLE)
@pytest.mark.parametrize("taken", [0, 4, 12])
def test_resuming_a_bare_sampler(kind, taken):
    make, expected = RESUMABLE[kind]
    sampler = make(12, 5)
    seen = list(sampler) + list(itertools.islice(sampler, taken))
    state, resumed = through_a_file(sampler.state_dict()), make(12, 99)
    resumed.load_state_dict(state)
    assert seen + [i for _ in range(1 if taken == 12 else 2) for i in resumed] == expected(12)


@pytest.mark.parametrize("consumed", [4, 12])
def test_resuming_paddles_order_behind_a_loader_that_reads_ahead(consumed):
    sampler, reference = (PaddleRandomSampler(12, 5, num_workers=2) for _ in range(2))
    seen, resumed = list(sampler)[:consumed], PaddleRandomSampler(12, 99, num_workers=2)
    resumed.load_state_dict(sampler.state_dict(consumed=consumed))
    assert [*seen, *resumed, *resumed] == [*reference, *reference]
    for wrong in PortableSampler(12).state_dict(), sampler.state_dict() | {"random": [1]}:
        with pytest.raises(ValueError, match="state"):
            resumed.load_state_dict(wrong)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("taken", [0, 4, 12, 16, 24])
def test_resuming_paddles_order_beside_validation(taken, persistent):
    def make(seed):
        return PaddleRandomSampler(12, seed, 1, validation_workers=1, persistent_workers=persistent)

    def indices(sampler, count):
        return list(itertools.islice(itertools.chain(*[sampler] * 5), count))

    seen, resumed = indices(sampler := make(5), taken), make(99)
    resumed.load_state_dict(through_a_file(sampler.state_dict()))
    assert seen + indices(resumed, 48 - taken) == indices(make(5), 48)


def test_a_state_of_paddles_order_with_no_count_of_shuffles():
    sampler, resumed = PaddleRandomSampler(12, 5), PaddleRandomSampler(12, 99)
    seen, state = list(itertools.islice(sampler, 4)), sampler.state_dict()
    del state["shuffles"]
    resumed.load_state_dict(state)
    assert [*seen, *resumed, *resumed] == numpy_orders(12, 5, 2)


def test_resuming_a_paddle_data_loader_keeps_the_order():
    def make(seed):
        np.random.seed(seed)
        return PaddleDataLoader(range(12), 4, shuffle=True, num_workers=1)

    def indices(loader):
        return [index for _ in range(2) for batch in loader for index in batch.tolist()]

    expected = indices(make(5))
    seen = next(iter(loader := make(5))).tolist()
    state, resumed = loader.sampler.state_dict(consumed=4), make(99)
    resumed.sampler.load_state_dict(state)
    assert seen + indices(resumed) == expected


def draws_of_a_worker(_):
    return [random.random(), np.random.rand(), pr.uniform(1).item()]


def test_paddles_workers_draw_alike_however_they_start():
    def draws(stream, context):
        np.random.seed(5)
        pr.seed(5, stream)
        options = {"collate_fn": draws_of_a_worker, "multiprocessing_context": context}
        loader = PaddleDataLoader(range(2), num_workers=1, **options)
        batches = list(loader)
        assert loader.worker_init_fn is None
        return batches

    assert draws("paddle", "fork") == draws("portable", "spawn")


@pytest.mark.parametrize(
    ("make", "options", "error", "message"),
    [
        (PaddleDataLoader, {"num_workers": -1}, ValueError, "num_workers .* got -1"),
        (PaddleDataLoader, {"shuffle": "no"}, TypeError, "shuffle .* got 'no'"),
        (PaddleDataLoader, {"shuffle": True, "batch_size": None}, ValueError, "batch_size=None"),
        (PaddleDataLoader, {"shuffle": True, "sampler": [0]}, ValueError, r"sampler=\[0\]"),
        (PaddleDataLoader, {"in_order": False}, ValueError, "in_order=False"),
        (PaddleDataLoader, {"sampler": PaddleRandomSampler(3, 1)}, ValueError, "out of step"),
        (PaddleRandomSampler, {"validation_workers": -1}, ValueError, "validation_workers .* -1"),
        (PaddleRandomSampler, {"persistent_workers": 2}, TypeError, "persistent_workers .* 2"),
        (PaddleDistributedBatchSampler, {"batch_size": 0}, ValueError, "batch_size .* got 0"),
        (PaddleDistributedBatchSampler, {"batch_size": 1.5}, TypeError, "batch_size .* got 1.5"),
        (PaddleDistributedBatchSampler, {"batch_size": 1, "rank": 1}, ValueError, "got 1 of 1"),
    ],
)
def test_bad_arguments_of_paddles_loader_and_samplers(make, options, error, message):
    with pytest.raises(error, match=message):
        make(range(3), **options)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("n", [12, 10])
@pytest.mark.parametrize("stop", ["first batch", "last batch", "after the loop"])
@pytest.mark.parametrize("kind", [*RESUMABLE, "portable, set_epoch"])
def test_a_stateful_data_loader(kind, stop, n, workers):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")
    make, expected = RESUMABLE[kind.removesuffix(", set_epoch")]

    def train(seed, epochs, state=None):
        """Yields each batch, and an empty one after each epoch."""
        sampler = make(n, seed)
        loader = stateful.StatefulDataLoader(range(n), 4, sampler=sampler, num_workers=workers)
        loader.load_state_dict(state or {})
        for epoch in epochs:
            if "set_epoch" in kind:
                sampler.set_epoch(epoch)
            yield from ((batch.tolist(), loader) for batch in loader)
            yield [], loader

    steps = 4 + {"first batch": 1, "last batch": 3, "after the loop": 4}[stop]
    before = list(itertools.islice(run := train(5, range(3)), steps))
    state = through_a_file(before[-1][1].state_dict())
    run.close()
    starts = [2] if stop == "after the loop" else [1]
    starts += [2] if stop == "last batch" and "set_epoch" in kind else []
    for start in starts:
        batches = before + list(train(99, range(start, 3), state))
        assert [index for batch, _ in batches for index in batch] == expected(n)
