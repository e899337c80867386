"""Real gloo processes. Each test starts them once and makes all its checks there."""

import itertools

import pytest
import torch
import torch.distributed as dist
from support import same
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.multiprocessing import start_processes

import paddle_rng as pr

FILLS = [pr.normal_, pr.uniform_, pr.truncated_normal_, pr.exponential_, pr.bernoulli_]


def in_group(rank, check, size, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)
    check(rank, size)
    dist.barrier()
    dist.destroy_process_group()


def run(check, size, tmp_path):
    start_processes(in_group, (check, size, tmp_path / "store"), size)


def check_fill(fill, shape, mesh, placements):
    x = distribute_tensor(torch.zeros(shape), mesh, placements, src_data_rank=None)
    with torch.profiler.profile(record_shapes=True, profile_memory=True) as profile:
        fill(x, key=pr.key(1))
    assert max(event.cpu_memory_usage for event in profile.events()) <= max(16, x.to_local().nbytes)
    same(x.full_tensor(), fill(torch.empty(shape), key=pr.key(1)))


def check_one_axis(rank, size):
    mesh = init_device_mesh("cpu", (size,))
    for fill, placement in itertools.product(FILLS, [Shard(0), Shard(1), Replicate()]):
        check_fill(fill, (7, 13), mesh, [placement])
    check_fill(pr.normal_, (1, 13), mesh, [Shard(0)])

    x = distribute_tensor(torch.zeros(7, 13), mesh, [Shard(1)])
    seeded = {"seed": 5, "stream": "portable"}
    same(pr.normal_(x, **seeded).full_tensor(), pr.gaussian((7, 13), **seeded))
    torch.manual_seed(rank)
    pr.normal_(x)
    torch.manual_seed(0)
    same(x.full_tensor(), pr.gaussian((7, 13)))
    for stream in "portable", "paddle":
        ours, reference = pr.Generator(1, stream), pr.Generator(1, stream)
        for _ in range(2):
            same(
                pr.uniform_(x, generator=ours).full_tensor(),
                pr.uniform((7, 13), generator=reference),
            )

    with pytest.raises(ValueError, match="partial"):
        pr.normal_(DTensor.from_local(torch.ones(3), mesh, [Partial()]))
    with pytest.raises(TypeError, match="to_local"):
        pr.dropout(x)

    sampler = pr.data.PortableSampler(12)
    assert (sampler.rank, sampler.world_size) == (rank, size)
    check_ddp(rank)
    check_model(lambda model: fully_shard(model, mesh=mesh))


def check_ddp(rank):
    noise = pr.nn.GaussianNoise(generator=pr.Generator(rank))
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), noise)
    )
    reference = pr.Generator(rank)
    for _ in range(2):
        model(torch.randn(4, 3)).sum().backward()
        pr.gaussian((4, 3), generator=reference)
        same(noise.generator.get_state(), reference.get_state())


def check_model(shard):
    def build():
        layers = nn.Linear(13, 22), nn.Embedding(7, 5, padding_idx=3), nn.MultiheadAttention(4, 2)
        return nn.Sequential(*layers)

    with torch.device("meta"):
        sharded = build()
    shard(sharded)
    models = sharded.to_empty(device="cpu"), build()
    for model in models:
        pr.init.like_paddle(model, generator=pr.Generator(1, "portable"))
    for part, whole in zip(*(model.parameters() for model in models), strict=True):
        same(part.full_tensor().detach(), whole.detach())


def check_two_axes(rank, size):
    for shape in (2, 3), (3, 2):
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("data", "tensor"))
        for placements in itertools.product([Shard(0), Shard(1), Replicate()], repeat=2):
            check_fill(pr.normal_, (7, 13), mesh, placements)

    def shard(model):  # This gives strided shards.
        parallelize_module(model[0], mesh["tensor"], ColwiseParallel())
        fully_shard(model, mesh=mesh["data"])

    check_model(shard)


@pytest.mark.parametrize("size", [2, 3])
def test_one_mesh_axis(size, tmp_path):
    run(check_one_axis, size, tmp_path)


def test_two_mesh_axes(tmp_path):
    run(check_two_axes, 6, tmp_path)
