"""Real gloo processes. Each test starts them once and makes all its checks there."""

import functools
import itertools
import math

import pytest
import torch
import torch.distributed as dist
from support import ramp, same, slow_except
from support.ranks import run
from torch import nn
from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import paddle_rng as pr

FILLS = [pr.normal_, pr.uniform_, pr.truncated_normal_, pr.exponential_, pr.bernoulli_]
WITH_INPUT = [
    pr.dropout,
    functools.partial(pr.dropout, axis=1),
    functools.partial(pr.dropout, training=False),
    functools.partial(pr.poisson, grad="straight_through"),
    pr.bernoulli,
    pr.gaussian_like,
]


def check_fill(fill, shape, mesh, placements):
    x = distribute_tensor(torch.zeros(shape), mesh, placements, src_data_rank=None)
    with torch.profiler.profile(record_shapes=True, profile_memory=True) as profile:
        fill(x, key=pr.key(1))
    assert max(event.cpu_memory_usage for event in profile.events()) <= max(16, x.to_local().nbytes)
    same(x.full_tensor(), fill(torch.empty(shape), key=pr.key(1)))


def check_inputs(rank, mesh, placements, shape=(7, 13)):
    whole = ramp(shape[0] * shape[1], 1).view(shape).requires_grad_()
    x = distribute_tensor(whole.detach(), mesh, placements).requires_grad_()
    for draw, stream in itertools.product(WITH_INPUT, ["portable", "paddle"]):
        # Portable ranks follow the first one, however they are seeded.
        ours, reference = (
            pr.Generator(rank * (stream == "portable"), stream),
            pr.Generator(0, stream),
        )
        for _ in range(2):
            result, expected = draw(x, generator=ours), draw(whole, generator=reference)
            assert result.placements == x.placements
            same(result.full_tensor().detach(), expected.detach())
        assert rank > 0 or torch.equal(ours.get_state(), reference.get_state())
        if expected.requires_grad:
            (gradient,) = torch.autograd.grad(result.full_tensor().square().sum(), x)
            same(gradient.full_tensor(), torch.autograd.grad(expected.square().sum(), whole)[0])


def check_rounding(rank, mesh, placements):
    whole = ramp(91, 3.3).view(7, 13)
    torch.manual_seed(rank)
    rounded = pr.stochastic_round(distribute_tensor(whole, mesh, placements), torch.bfloat16)
    torch.manual_seed(0)
    same(rounded.full_tensor(), pr.stochastic_round(whole, torch.bfloat16))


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
        pr.gaussian((7, 13), x)
    for placement in Shard(0), Shard(1), Replicate():
        check_inputs(rank, mesh, [placement])
        check_rounding(rank, mesh, [placement])
    check_inputs(rank, mesh, [Shard(0)], shape=(1, 13))
    for source in {"key": pr.key([1])}, {"seed": 0, "stream": "portable"}:
        rows = distribute_tensor(torch.ones(size, 64), mesh, [Shard(0)])  # One for each rank.
        same(pr.dropout(rows, **source).full_tensor(), pr.dropout(torch.ones(size, 64), **source))

    halves = DTensor.from_local(torch.ones(9), mesh, [Partial()])
    same(
        pr.poisson(halves, key=pr.key(1)).full_tensor(),
        pr.poisson(torch.full((9,), float(size)), key=pr.key(1)),
    )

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
        pr.init.orthogonal_(model[2].out_proj.weight, transposed=True, key=pr.key(2))
    for part, whole in zip(*(model.parameters() for model in models), strict=True):
        same(part.full_tensor().detach(), whole.detach())
        same(pr.dropout(part, key=pr.key(1)).full_tensor(), pr.dropout(whole, key=pr.key(1)))


def check_compiled(rank, size):
    def draws(x, **source):
        rounded = pr.stochastic_round(x * 1, torch.bfloat16, **source)
        others = pr.dropout, pr.gaussian_like, pr.poisson, pr.bernoulli, pr.gamma
        return rounded, *(draw(x / 2 + 0.25, **source) for draw in others)

    mesh = init_device_mesh("cpu", (size,))
    for placement in Shard(0), Shard(1), Replicate(), _StridedShard(0, split_factor=2):
        for source in {"key": pr.key(1)}, {}:
            torch.compiler.reset()
            compiled = torch.compile(draws, fullgraph=True, backend="aot_eager")
            for shape in (12, 7), (8, 1):  # The second would make the sizes symbolic.
                whole = ramp(math.prod(shape), 1.1).view(shape)
                x = distribute_tensor(whole, mesh, [placement], src_data_rank=None)
                torch.manual_seed(1)
                expected = draws(whole, **source)
                torch.manual_seed(1 + rank)
                for actual, each in zip(compiled(x, **source), expected, strict=True):
                    part = distribute_tensor(each, mesh, [placement], src_data_rank=None)
                    same(actual.to_local(), part.to_local())


@pytest.mark.every_torch
def test_draws_on_a_dtensor_compile_whole(tmp_path):
    run(check_compiled, 2, tmp_path)


def check_two_axes(rank, size):
    for shape in (2, 3), (3, 2):
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("data", "tensor"))
        for placements in itertools.product([Shard(0), Shard(1), Replicate()], repeat=2):
            check_fill(pr.normal_, (7, 13), mesh, placements)

    check_inputs(rank, mesh, [Shard(0), Shard(1)])

    def shard(model):  # This gives strided shards.
        parallelize_module(model[0], mesh["tensor"], ColwiseParallel())
        fully_shard(model, mesh=mesh["data"])

    check_model(shard)


@pytest.mark.parametrize("size", slow_except([2, 3], 3))
def test_one_mesh_axis(size, tmp_path):
    run(check_one_axis, size, tmp_path)


def test_two_mesh_axes(tmp_path):
    run(check_two_axes, 6, tmp_path)


@pytest.mark.cuda
def test_cpu_offload_under_nccl():
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        sharded, plain = (nn.Sequential(nn.Linear(8, 8), nn.Embedding(5, 3, 1)) for _ in range(2))
        fully_shard(sharded, offload_policy=CPUOffloadPolicy())
        for model in sharded, plain:
            torch.manual_seed(1)
            pr.init.like_paddle(model)
        for part, whole in zip(sharded.parameters(), plain.parameters(), strict=True):
            assert part.to_local().is_cpu
            same(part.to_local().detach(), whole.detach())
    finally:
        dist.destroy_process_group()
