"""Each rank goes on from its own state, under torch.distributed.checkpoint and Lightning."""

import copy
import functools
import importlib.util
import warnings
from unittest.mock import patch

import pytest
import torch
import torch.distributed.checkpoint as dcp
from support import STREAMS, run_python, same, slow, through_a_file
from support.ranks import as_under_torchrun, of_all_ranks, run
from torch import nn
from torch.distributed.checkpoint import state_dict_saver
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    set_model_state_dict,
)
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import init_device_mesh
from torch.utils.data import DataLoader

import paddle_rng as pr


def noisy(seed, stream="portable"):
    return nn.Sequential(nn.Linear(4, 4), pr.nn.GaussianNoise(generator=pr.Generator(seed, stream)))


class Program:
    """It has each kind of state, all from one seed."""

    def __init__(self, seed, stream):
        pr.seed(seed, stream) if stream else (pr.follow_torch(), torch.manual_seed(seed))
        self.model, self.bare = noisy(seed), pr.Generator(seed)
        self.sampler = pr.data.PaddleRandomSampler(9, seed)

    def draws(self):
        sources = None, self.model[1].generator, self.bare
        return [pr.uniform(2, generator=each).tolist() for each in sources], list(self.sampler)

    def state_dict(self):
        return {
            "model": get_model_state_dict(self.model),
            "bare": [self.bare.get_state()],
            "rng": pr.get_rng_state(),
            "sampler": self.sampler.state_dict(),
        }

    def load_state_dict(self, state):
        set_model_state_dict(self.model, state["model"])
        self.bare.set_state(state["bare"][0])
        pr.set_rng_state(state["rng"])
        self.sampler.load_state_dict(state["sampler"])


def state_once_cuda_has_started():
    """Saving a distributed checkpoint starts it, if there is a GPU."""
    with (
        patch("torch.cuda.is_initialized", lambda: True),
        patch("torch.cuda.get_rng_state_all", lambda: [torch.zeros(16, dtype=torch.uint8)]),
    ):
        return pr.get_rng_state()


def save_in_a_thread(*args, **kwargs):
    dcp.async_save(*args, **kwargs).result()


def save_in_a_process(*args, **kwargs):
    kind = state_dict_saver.AsyncCheckpointerType.PROCESS
    save_in_a_thread(*args, **kwargs, async_checkpointer_type=kind)


def check_each_rank_goes_on(save, folder, rank, size):
    warnings.filterwarnings("error", ".*Generator")
    for stream in None, "portable":
        (saved := Program(10 + rank, stream)).draws()
        save({"program": saved}, checkpoint_id=folder / str(stream))
        expected = saved.draws()
        dcp.load({"program": (loaded := Program(0, stream))}, checkpoint_id=folder / str(stream))
        assert loaded.draws() == expected

    state = {"program": Program(0, stream).state_dict()}
    for _ in range(2):
        dcp.load(state, checkpoint_id=folder / stream)
    save(state, checkpoint_id=folder / "portable again")
    if importlib.util.find_spec("safetensors") and save is dcp.save:
        writer = dcp.HuggingFaceStorageWriter(str(folder / "hub"), save_distributed=True)
        dcp.save(saved.model.state_dict(), storage_writer=writer)
    dcp_to_torch_save(folder / "portable again", file := folder / f"{rank}.pt")
    whole, loaded = torch.load(file)["program"], Program(0, None)
    loaded.model.load_state_dict(whole["model"])
    pr.set_rng_state(whole["rng"])
    assert loaded.draws()[0][:2] == expected[0][:2]


@pytest.mark.every_torch
@pytest.mark.parametrize("save", [dcp.save, slow(save_in_a_thread), slow(save_in_a_process)])
def test_distributed_checkpoints(save, tmp_path):
    run(functools.partial(check_each_rank_goes_on, save, tmp_path), 2, tmp_path)


def check_other_sizes(folder, rank, size):
    for apart in 0, 1:
        model, unbroken = noisy(10 + apart * rank), noisy(10 + apart * rank)
        torch.manual_seed(apart * rank), unbroken(pr.uniform(4))
        if size == 2:
            dcp.save(
                {**unbroken.state_dict(), "rng": pr.get_rng_state()},
                checkpoint_id=folder / str(apart),
            )
        expected = pr.uniform(4)
        torch.manual_seed(apart * rank)
        dcp.load(
            state := {**model.state_dict(), "rng": pr.get_rng_state()},
            checkpoint_id=folder / str(apart),
        )
        pr.set_rng_state(state.pop("rng")), model.load_state_dict(state)
        same(model[1](torch.zeros(4)), unbroken[1](torch.zeros(4)))
        if apart and rank == 2:
            pr.uniform(4)  # This rank is new, so it starts at its own seed.
        same(pr.uniform(4), expected)


def test_a_distributed_checkpoint_on_more_ranks_and_on_fewer(tmp_path):
    for size in 2, 3, 1:
        (folder := tmp_path / str(size)).mkdir()
        run(functools.partial(check_other_sizes, tmp_path / "saved"), size, folder)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("saved", ["torch", "portable", "paddle_cpu", "named", "cuda"])
@pytest.mark.parametrize("loading", ["torch", "portable", "paddle_cpu", "named", "cuda"])
def test_the_state_that_is_loaded_into_may_have_other_entries(saved, loading, tmp_path):
    def state_under(kind, seed):
        pr.seed(seed, kind) if kind in STREAMS else (pr.follow_torch(), torch.manual_seed(seed))
        state = state_once_cuda_has_started() if kind == "cuda" else pr.get_rng_state()
        if kind == "named":
            state["named"][f"made by {seed}"] = pr.Generator(seed, "paddle_cpu").get_state()
        return {"rng": state}

    dcp.save(state_under(saved, 1), checkpoint_id=tmp_path)
    expected = pr.uniform(3)
    dcp.load(state := state_under(loading, 2), checkpoint_id=tmp_path)
    pr.set_rng_state(state["rng"])
    same(pr.uniform(3), expected)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_distributed_checkpoint_of_an_earlier_release(tmp_path):
    """It has no entry for any rank, like one from a process that has never made a state."""
    with patch("torch.cuda.is_initialized", lambda: False):
        stored = {"model": (saved := noisy(1)).state_dict(), "rng": pr.get_rng_state()}
    torch.save(stored, tmp_path / "a")
    script = "import sys, torch, torch.distributed.checkpoint as dcp; "
    run_python(
        "-c",
        script + "dcp.save(torch.load(sys.argv[1]), checkpoint_id=sys.argv[2])",
        tmp_path / "a",
        tmp_path / "b",
    )
    expected, loaded = pr.uniform(3), noisy(2)
    dcp.load(
        state := {"model": loaded.state_dict(), "rng": state_once_cuda_has_started()},
        checkpoint_id=tmp_path / "b",
    )
    loaded.load_state_dict(state["model"]), pr.set_rng_state(state["rng"])
    same(pr.uniform(3), expected)
    same(loaded[1].generator.get_state(), saved[1].generator.get_state())


def check_one_ranks_file(of_one_process, rank, size):
    x = torch.zeros(4)
    for stream, seed in ("portable", 10 + rank), ("paddle_cpu", 10 + rank), ("paddle_cpu", 1):
        saved, loaded = noisy(seed, stream), noisy(seed, stream)
        before = saved[1](x).tolist()
        loaded.load_state_dict(of_all_ranks(through_a_file(saved.state_dict()))[0])
        after = loaded[1](x).tolist()
        if stream == "paddle_cpu" and seed != 1:
            assert len({*map(tuple, of_all_ranks(before) + of_all_ranks(after))}) == 2 * size
        else:
            assert after == saved[1](x).tolist()

    with pytest.warns(UserWarning, match="names no rank"):
        noisy(10 + rank).load_state_dict(of_one_process)

    # As loaders of FSDP2 models do: rank 0 alone reads the file.
    model = copy.deepcopy(whole := noisy(1))
    whole(x)
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    fully_shard(model, mesh=init_device_mesh("cpu", (size,)))
    set_model_state_dict(model, whole.state_dict() if rank == 0 else {}, options=options)
    same(model[1].generator.get_state(), whole[1].generator.get_state())


def test_ranks_that_are_seeded_apart_stay_so_on_loading_one_file(tmp_path):
    run(functools.partial(check_one_ranks_file, noisy(1).state_dict()), 2, tmp_path)


def check_lightning(strategy, device, folder, rank, size):
    import lightning
    from lightning.fabric.plugins.environments import TorchElasticEnvironment

    from paddle_rng.lightning import RandomState

    as_under_torchrun(rank, size)
    strategies = lightning.pytorch.strategies
    is_fsdp2 = strategy == "ModelParallelStrategy"
    options = {"data_parallel_size": size, "tensor_parallel_size": 1} if is_fsdp2 else {}

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.drawn = nn.Linear(2, 2), []

        def configure_model(self):
            if is_fsdp2:
                fully_shard(self.layer, mesh=self.device_mesh["data_parallel"])

        def training_step(self, x):
            self.drawn.append(pr.uniform((), device=x.device).item())
            return self.layer(x).sum()

        def validation_step(self, x):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1, momentum=0.5)

    def trainer(seed):
        pr.seed(seed + rank, "portable")
        saving = lightning.pytorch.callbacks.ModelCheckpoint(
            folder / str(seed), "{epoch}", save_top_k=-1
        )
        return lightning.Trainer(
            accelerator=device,
            devices=size,
            strategy=getattr(strategies, strategy)(**options),
            plugins=[TorchElasticEnvironment()],
            max_epochs=2,
            callbacks=[saving, RandomState()],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )

    data, file = DataLoader(torch.ones(2 * size, 2)), folder / "10/epoch=0.ckpt"
    trainer(10).fit(unbroken := Module(), data)
    trainer(20).fit(resumed := Module(), data, ckpt_path=file)
    assert len(resumed.drawn) == 2 and resumed.drawn == unbroken.drawn[2:]

    (later := trainer(30)).validate(Module(), data, ckpt_path=file, verbose=False)
    later.fit(fresh := Module(), data)
    assert fresh.drawn[0] == pr.uniform((), generator=pr.Generator(30 + rank, "portable")).item()


@pytest.mark.parametrize(
    ("strategy", "device", "size"),
    [
        slow("DDPStrategy", "cpu", 2),
        ("ModelParallelStrategy", "cpu", 2),  # It is FSDP2, and loads as FSDP and DeepSpeed do.
        pytest.param("FSDPStrategy", "cuda", 1, marks=pytest.mark.cuda),
    ],
)
def test_lightnings_callback(strategy, device, size, tmp_path):
    pytest.importorskip("lightning")
    run(functools.partial(check_lightning, strategy, device, tmp_path), size, tmp_path)


@pytest.mark.cuda
def test_a_state_that_is_set_before_cuda_starts_outlasts_an_earlier_seed(tmp_path):
    script = "import sys, torch, paddle_rng as pr; torch.manual_seed(0); {}; "
    script += "print(pr.uniform(4, device='cuda').tolist())"
    saving = "pr.uniform(4, device='cuda'); torch.save(pr.get_rng_state(), sys.argv[1])"
    loading = "pr.set_rng_state(torch.load(sys.argv[1]))"
    unbroken, resumed = (
        run_python("-c", script.format(s), tmp_path / "a") for s in (saving, loading)
    )
    assert resumed == unbroken
