"""Unmodified models and training libraries, with torch taken over."""

import itertools
import warnings

import pytest
import torch
import torch.nn.functional as F
from support import same
from support.ranks import run
from support.torch_calls import CALLS, an_input, assert_alike
from torch import nn
from torch.distributed import tensor as dtensor
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.placement_types import _StridedShard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import paddle_rng as pr
from take_over.library_models import MODELS, gradient_of, tokens_of, values_of

KEY = pr.key(3)


@pytest.fixture(autouse=True)
def _taken_over():
    pr.take_over_torch()


def train(name, device, steps=3):
    """The initial weights and the losses."""
    with torch.device(device):
        model, loss_of = MODELS[name]()
    weights = [each.detach().cpu().clone() for each in model.parameters()]
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.05), []
    for step in range(steps):
        loss = loss_of(model, torch.arange(4, device=device) + step)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return weights, losses


@pytest.mark.parametrize("name", MODELS)
def test_a_model_draws_nothing_from_torchs_own_operators(name, device):
    def from_pr_seed(torch_seed):
        torch.manual_seed(torch_seed)
        pr.seed(1, "portable")
        with warnings.catch_warnings(), pr.record_draws() as draws:
            warnings.filterwarnings("error", ".*no route")
            return *train(name, device, steps=2), draws

    first, second = from_pr_seed(1), from_pr_seed(2)
    torch.testing.assert_close(first[:2], second[:2], rtol=0, atol=1e-5 * (device != "cpu"))
    assert first[2] == second[2] and {"dropout", "bernoulli_"} & {d.operator for d in first[2]}


@pytest.mark.cuda
@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_on_the_gpu_as_on_the_cpu(name):
    def seeded(device):
        torch.manual_seed(1)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return train(name, device, steps=5)

    (weights, losses), expected = seeded("cuda"), seeded("cpu")
    # timm has a truncated normal of its own, from uniforms and torch's erfinv.
    torch.testing.assert_close(weights, expected[0], rtol=0, atol=1e-6 * ("timm" in name))
    assert losses == pytest.approx(expected[1], abs=1e-5)


def accumulated(model, loss_of, batches, total):
    model.zero_grad()
    for ids in batches:
        with pr.per_sample(KEY, ids):
            loss = loss_of(model, ids)
        (loss * len(ids) / total).backward()
    return gradient_of(model)


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_does_not_depend_on_the_micro_batches(name, device):
    with torch.device(device):
        model, loss_of = MODELS[name]()
        whole, parts = [torch.arange(4)], [torch.tensor([3, 0, 2]), torch.tensor([1])]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = accumulated(model, loss_of, whole, 4)
        if getattr(model, "supports_gradient_checkpointing", False):
            model.gradient_checkpointing_enable()
        torch.testing.assert_close(accumulated(model, loss_of, parts, 4), expected)


def test_a_prompt_gets_one_text_alone_or_in_a_batch(device):
    model = MODELS["GPT-2"]()[0].eval().to(device)

    def generate(ids):
        prompts = tokens_of(torch.tensor(ids, device=device))
        options = {"min_new_tokens": 12, "max_new_tokens": 12, "pad_token_id": 0}
        with pr.per_sample(KEY, ids):
            mask = torch.ones_like(prompts)
            return model.generate(prompts, attention_mask=mask, do_sample=True, **options)

    batch = generate([5, 6, 56])  # The last two have one prompt.
    same(generate([6]), batch[1:2])
    assert not torch.equal(batch[1], batch[2])


def test_a_sample_gets_one_image_alone_or_in_a_batch(device):
    diffusers = pytest.importorskip("diffusers")
    pipeline = diffusers.DDPMPipeline(MODELS["UNet"]()[0].eval(), diffusers.DDPMScheduler(5))
    pipeline.to(device).set_progress_bar_config(disable=True)

    def images(ids):
        with pr.per_sample(KEY, ids), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return pipeline(len(ids), num_inference_steps=5, output_type="np").images

    assert abs(images([4, 9, 1])[1] - images([9])[0]).max() < 1e-4


def check_accumulation(rank, size):
    torch.manual_seed(1)
    model, loss_of = MODELS["GPT-2"]()
    expected = accumulated(model, loss_of, [torch.arange(8)], 8)
    torch.manual_seed(rank)
    batches = torch.arange(8)[rank::size].chunk(2)
    torch.testing.assert_close(
        accumulated(DistributedDataParallel(model), loss_of, batches, 8 / size), expected
    )


def check_fsdp_initialisation(rank, size):
    def initialised(shard):
        with torch.device("meta"):
            model = MODELS["Llama"]()[0]
        if shard:
            fully_shard(model, mesh=init_device_mesh("cpu", (size,)))
        model.to_empty(device="cpu")
        torch.manual_seed(rank if shard else 0)
        for module in model.modules():
            model._init_weights(module)
        return [each.full_tensor() if shard else each for each in model.parameters()]

    torch.testing.assert_close(initialised(True), initialised(False), rtol=0, atol=0)


def check_libraries(rank, size):
    pr.take_over_torch()
    check_accumulation(rank, size)
    check_fsdp_initialisation(rank, size)


def test_two_ranks_equal_one_process(tmp_path):
    pytest.importorskip("transformers")
    run(check_libraries, 2, tmp_path)


# These make plain tensors whatever their input, or need what DTensor lacks.
NOT_ON_DTENSORS = ("rand", "rand out", "randn", "randint", "randint below a size", "randperm")
NOT_ON_DTENSORS += ("normal of numbers", "randn complex")


def check_dtensors(rank, size):
    pr.take_over_torch()
    mesh, whole = init_device_mesh("cpu", (size,)), an_input(batch=3)

    def both(function, x, plain, seed=rank):
        torch.manual_seed(seed)  # Ranks follow the first one, however they are seeded.
        result, after = function(x), torch.rand(1)
        torch.manual_seed(0)
        expected = function(plain)
        assert rank > 0 or after == torch.rand(1)
        return result, expected

    names = [name for name in CALLS if name not in NOT_ON_DTENSORS and "attention" not in name]
    for name, placement in itertools.product(names, [Shard(0), Shard(1)]):
        result, expected = both(CALLS[name][0], distribute_tensor(whole, mesh, [placement]), whole)
        assert_alike(name, result.full_tensor(), expected)

    for placement in Shard(2), Replicate(), Partial():
        x, plain = distribute_tensor(whole, mesh, [placement]), whole.clone()
        result, expected = both(CALLS["dropout"][0], x.requires_grad_(), plain.requires_grad_())
        result.full_tensor().sum().backward()
        same(x.grad.full_tensor(), torch.autograd.grad(expected.sum(), plain)[0])

    x = distribute_tensor(whole, mesh, [Shard(0)]).requires_grad_()
    for draw in torch.poisson, torch.bernoulli, torch.normal:
        result, expected = both(draw, x, whole)
        same(result.full_tensor().detach(), expected)

    torch.manual_seed(rank)
    drawn = dtensor.randn(5, 3, device_mesh=mesh, placements=[Shard(0)], requires_grad=True)
    torch.manual_seed(0)
    same(drawn.full_tensor().detach(), torch.randn(5, 3))

    compiled = torch.compile(lambda x: F.dropout(x + torch.randn_like(x)), backend="aot_eager")
    calls = [CALLS[name][0] for name in ("dropout", "normal_")]
    placements = Shard(0), Shard(1), Shard(3), _StridedShard(1, split_factor=2)
    blocks = [
        pr.per_sample(KEY, [4, 5, 6]),
        pr.per_sample(KEY, [4, 5, 6], positions=[[0, 0, 0, 1], [0, 1, 2, 3], [0, 0, 1, 2]]),
        pr.per_sample(KEY, [4, 5, 6, 7], batch_axis=1),
    ]
    for block, placement in itertools.product(blocks, placements):
        for call in *calls, *[torch.poisson, compiled] * (placement == Shard(1)):
            with block:
                result, after = call(distribute_tensor(whole, mesh, [placement])), torch.rand(())
            with block:
                # torch 2.11 cannot gather a strided shard that is alone on its mesh.
                expected = distribute_tensor(call(whole), mesh, [placement])
                same(result.to_local(), expected.to_local())
                assert after == torch.rand(())

    x = distribute_tensor(whole, mesh, [Shard(0)])
    result, expected = both(compiled, x, whole)
    same(result.full_tensor(), expected)


@pytest.mark.every_torch
def test_routed_calls_on_dtensors_give_the_one_device_result(tmp_path):
    run(check_dtensors, 2, tmp_path)


@pytest.mark.parametrize("stream", [None, "portable", "paddle"])
def test_the_trainer_resumes_exactly_with_gradient_checkpointing(stream, tmp_path):
    transformers = pytest.importorskip("transformers")
    data = [{"input_ids": row, "labels": row} for row in tokens_of(torch.arange(12))]

    def trained(resume=None, checkpointing=True):
        pr.seed(1, stream) if stream else torch.manual_seed(1)
        arguments = transformers.TrainingArguments(
            tmp_path,
            max_steps=8,
            save_steps=4,
            per_device_train_batch_size=4,
            learning_rate=0.01,
            gradient_checkpointing=checkpointing,
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
        )
        model = MODELS["GPT-2"]()[0]
        transformers.Trainer(model, arguments, train_dataset=data).train(resume)
        return list(model.parameters())

    unbroken = trained()
    torch.testing.assert_close(trained(str(tmp_path / "checkpoint-4")), unbroken, rtol=0, atol=0)
    torch.testing.assert_close(trained(checkpointing=False), unbroken)


@pytest.mark.parametrize("stream", [None, "paddle"])
def test_lightning_resumes_exactly_with_the_callback(stream, tmp_path):
    lightning = pytest.importorskip("lightning")
    from paddle_rng.lightning import RandomState

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(4, 9), nn.Dropout(), nn.Linear(9, 1))

        def training_step(self, x):
            return self.layers(x).square().mean()

        def validation_step(self, x):
            torch.randn_like(x)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def trained(seed, callbacks, resume=None):
        torch.manual_seed(seed)
        if stream:
            pr.seed(seed, stream)
        saving = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path / str(seed), "{epoch}", save_top_k=-1
        )
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=3,
            callbacks=[saving, *callbacks],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        module, data = Module(), values_of(torch.arange(12), 4)
        trainer.fit(module, DataLoader(data, 4, shuffle=True), DataLoader(data), ckpt_path=resume)
        return module.layers[0].weight

    unbroken, file = trained(1, [RandomState()]), tmp_path / "1" / "epoch=0.ckpt"
    same(trained(2, [RandomState()], file), unbroken)
    assert not torch.equal(trained(3, [], file), unbroken)
