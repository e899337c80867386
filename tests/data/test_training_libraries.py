"""The samplers under Accelerate, the Trainer of transformers and Lightning, on real ranks."""

import functools
import importlib.util
import itertools

import pytest
import torch
from support import slow_except
from support.ranks import as_under_torchrun, of_all_ranks, run
from torch import nn
from torch.utils.data import DataLoader

from data.test_data import flat, numpy_orders, order
from paddle_rng.data import (
    PaddleDataLoader,
    PaddleDistributedBatchSampler,
    PaddleRandomSampler,
    PortableSampler,
)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def together(batches):
    """The batches of all ranks, step by step."""
    ranks = of_all_ranks([batch.tolist() for batch in batches])
    return [index for step in zip(*ranks, strict=True) for index in flat(step)]


def prepared(sampler, workers=0, **options):
    import accelerate

    config = accelerate.DataLoaderConfiguration(**options)
    loader = DataLoader(range(48), 4, sampler=sampler, num_workers=workers)
    return accelerate.Accelerator(cpu=True, dataloader_config=config).prepare(loader)


def check_accelerate_resumes(make, expected, workers, **options):
    loader = prepared(sampler := make(48, 5), workers, **options)
    steps = len(loader)
    assert together(loader) == expected[:48]
    # The last rank's state, except where only the first reads the data.
    saver = 0 if options.get("dispatch_batches") else -1
    states = [of_all_ranks(sampler.state_dict())[saver] for _ in loader]
    for step in 1, steps - 1, steps:
        (resumed := make(48, 99)).load_state_dict(states[step - 1])
        loader, start = prepared(resumed, **options), 48 + 48 * step // steps
        passes = [together(loader) for _ in range(1 if step == steps else 2)]
        assert flat(passes) == expected[start:], (options, workers, step)


def check_accelerate(rank, size):
    import accelerate

    as_under_torchrun(rank, size)
    orders = flat(order(48, 5, epoch) for epoch in range(3))
    for workers, options in itertools.product(
        [0, 2], [{}, {"split_batches": True}, {"dispatch_batches": True}]
    ):
        check_accelerate_resumes(PortableSampler, orders, workers, **options)
    check_accelerate_resumes(functools.partial(PortableSampler, rank=0, world_size=1), orders, 0)
    check_accelerate_resumes(PaddleRandomSampler, numpy_orders(48, 5, 3), 2)

    whole = PortableSampler(48, 5, rank=0, world_size=1)
    if rank == 1:
        next(iter(DataLoader(range(48), 4, sampler=whole)))
    assert together(prepared(whole)) == orders[:48]

    loader, step = prepared(sampler := PortableSampler(48, 5)), 4 * size
    if rank == 1:
        next(iter(loader))
    for epoch in range(2):
        assert together(itertools.islice(loader, 2)) == order(48, 5, epoch)[: 2 * step]
    assert sampler.state_dict(consumed=8) == sampler.state_dict()
    for epoch, owner in (7, sampler), (3, loader):
        owner.set_epoch(epoch)
        assert together(loader) == order(48, 5, epoch)
    (resumed := PortableSampler(48)).load_state_dict(sampler.state_dict() | {"taken": step})
    assert together(accelerate.skip_first_batches(prepared(resumed), 1)) == order(48, 5, 4)[step:]

    for length, drop_last in (48, False), (45, False), (45, True):
        batches, alone = (
            PaddleDistributedBatchSampler(length, 4, shuffle=True, drop_last=drop_last)
            for _ in "ab"
        )
        batches.set_epoch(2), alone.set_epoch(2)
        loader = accelerate.Accelerator(cpu=True).prepare(
            DataLoader(range(48), batch_sampler=batches)
        )
        for _ in range(2):
            ours, paddles = [batch.tolist() for batch in loader], list(alone)
            assert len(ours) == len(loader) == len(paddles) and ours[:-1] == paddles[:-1]
            assert set(flat(flat_ranks(ours))) == set(flat(flat_ranks(paddles)))


def flat_ranks(batches):
    return itertools.chain(*of_all_ranks(batches))


@pytest.mark.parametrize("size", [1, 2])
def test_accelerate(size, tmp_path):
    pytest.importorskip("accelerate")
    run(check_accelerate, size, tmp_path)


def test_accelerate_cannot_replace_a_paddle_loader_with_workers():
    accelerate = pytest.importorskip("accelerate")
    prepare = accelerate.Accelerator(cpu=True).prepare
    with pytest.raises(ValueError, match="PaddleRandomSampler"):
        prepare(PaddleDataLoader(range(8), 4, num_workers=1))
    assert flat(prepare(PaddleDataLoader(range(8), 4))) == list(range(8))


class Seeing(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = nn.Parameter(torch.ones(1)), []

    def forward(self, index):
        self.seen.append(index)
        return {"loss": self.weight.sum()}


def check_trainer(folder, rank, size):
    import transformers

    as_under_torchrun(rank, size)

    def trained(sampler, resume=None):
        class Trainer(transformers.Trainer):
            def _get_train_sampler(self, *_):
                return sampler

        arguments = transformers.TrainingArguments(
            folder,
            num_train_epochs=3,
            save_steps=32 // (4 * size),
            per_device_train_batch_size=4,
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
        )
        model, data = Seeing(), [{"index": index} for index in range(24)]
        Trainer(model, arguments, train_dataset=data).train(resume)
        return together(model.seen)

    orders = flat(order(24, 5, epoch) for epoch in range(4))
    assert trained(PortableSampler(24, 5)) == orders[:72]
    (loaded := PortableSampler(24, 5)).load_state_dict(
        state := loaded.state_dict() | {"epoch": 1, "taken": 8}
    )
    checkpoint = f"{folder}/checkpoint-{32 // (4 * size)}"
    for sampler in PortableSampler(24, 5), loaded:
        assert trained(sampler, checkpoint) == orders[32:72]
    assert trained(PaddleRandomSampler(24, 5), checkpoint) == numpy_orders(24, 5, 3)[32:]
    loaded.load_state_dict(state)
    assert trained(loaded) == orders[32:]


@pytest.mark.parametrize("size", slow_except([1, 2], 2))
def test_the_trainer(size, tmp_path):
    pytest.importorskip("transformers")
    run(functools.partial(check_trainer, str(tmp_path)), size, tmp_path)


class OwnSampler(PortableSampler):
    pass


def check_lightning(folder, rank, size):
    import lightning
    from lightning.fabric.plugins.environments import TorchElasticEnvironment

    as_under_torchrun(rank, size)

    class Model(Seeing, lightning.LightningModule):
        def training_step(self, batch):
            return self(batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def trained(resume=None, loader=DataLoader, every=None, **options):
        saving = lightning.pytorch.callbacks.ModelCheckpoint(
            folder,
            "{epoch}",
            save_top_k=-1,
            enable_version_counter=False,
            every_n_train_steps=every,
        )
        lightning.Trainer(
            accelerator="cpu",
            devices=size,
            strategy="ddp",
            plugins=[TorchElasticEnvironment()],
            max_epochs=3,
            callbacks=[saving],
            logger=False,
            enable_progress_bar=False,
        ).fit(model := Model(), loader(range(16), **options), ckpt_path=resume)
        return [sorted(together([batch])) for batch in model.seen]

    def steps(indices):
        return [sorted(indices[start : start + 8]) for start in range(0, len(indices), 8)]

    orders = flat(order(16, 5, epoch) for epoch in range(4))
    for workers in {}, {"num_workers": 1}:
        for start, resume in (0, None), (16, f"{folder}/epoch=0.ckpt"):
            found = trained(resume, batch_size=4, sampler=PortableSampler(16, 5), **workers)
            assert found == steps(orders[start:48]), (workers, resume)
    (loaded := PortableSampler(16, 5)).load_state_dict(
        loaded.state_dict() | {"epoch": 1, "taken": 8}
    )
    assert trained(batch_size=4, sampler=loaded) == steps(orders[24:])

    # Lightning shards these itself. The first is also one made before the ranks met.
    for make, order_of_all in [
        (functools.partial(PortableSampler, rank=0, world_size=1), orders),
        (OwnSampler, orders),
        (PaddleRandomSampler, numpy_orders(16, 5, 3)),
    ]:
        expected = steps(order_of_all[:48])
        assert trained(batch_size=4, sampler=make(16, 5)) == expected
        if importlib.util.find_spec("torchdata"):
            from torchdata.stateful_dataloader import StatefulDataLoader

            options = {"loader": StatefulDataLoader, "every": 3, "batch_size": 4}
            assert trained(sampler=make(16, 5), **options) == expected
            assert trained(f"{folder}/epoch=1.ckpt", sampler=make(16, 5), **options) == expected[3:]
    with pytest.raises(ValueError, match="use_distributed_sampler=False"):
        trained(batch_sampler=PaddleDistributedBatchSampler(16, 4))


def test_lightning(tmp_path):
    pytest.importorskip("lightning")
    run(functools.partial(check_lightning, str(tmp_path)), 2, tmp_path)


def check_made_early(sampler, batches, rank, size):
    assert list(sampler) == order(8, 5, 0)[rank::size]
    assert list(batches) == [[2 * rank, 2 * rank + 1]]


def test_samplers_that_were_made_before_the_ranks_met(tmp_path):
    early = PortableSampler(8, 5), PaddleDistributedBatchSampler(4, 2)
    run(functools.partial(check_made_early, *early), 2, tmp_path)
