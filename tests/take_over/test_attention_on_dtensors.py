"""Attention with dropout on gloo processes, against the same call on one."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from support.ranks import run
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.experimental import context_parallel, implicit_replication
from torch.distributed.tensor.experimental._attention import context_parallel_unshard
from torch.nn.attention import SDPBackend

import paddle_rng as pr
from take_over.attention_cases import choosing

pytestmark = pytest.mark.every_torch


def _gaussians(*shapes):
    return [pr.gaussian(shape, key=pr.key(seed)) for seed, shape in enumerate(shapes)]


def _attend(query, key, value, mask=None, **options):
    return F.scaled_dot_product_attention(query, key, value, mask, 0.3, **options)


def _results(function, inputs, stream, **options):
    """The output, each input's gradient and the next draw, all gathered."""
    pr.seed(1, stream) if stream else (pr.follow_torch("cpu"), torch.manual_seed(1))
    output = function(*(x.requires_grad_() for x in inputs), **options)
    found = output, *torch.autograd.grad(output.sin().sum(), inputs), torch.rand(3)
    return output.stride(), [x.full_tensor() if hasattr(x, "placements") else x for x in found]


def check_placements(rank, size):
    def check(shapes, cut, stream=None, function=_attend, **options):
        whole = _gaussians(*shapes)
        cuts = [cut] * 3 + [Replicate()]
        parts = [distribute_tensor(x, mesh, [each]) for x, each in zip(whole, cuts, strict=False)]
        torch.testing.assert_close(
            _results(function, parts, stream, **options),
            _results(_attend, whole, stream, **options),
        )

    pr.take_over_torch()
    mesh = init_device_mesh("cpu", (size,))
    query, key = (3, 6, 5, 8), (3, 6, 7, 8)
    for cut, stream in itertools.product([Replicate(), *map(Shard, range(4))], [None, "paddle"]):
        check([query, key, key], cut, stream, is_causal=True)
        for bias in (5, 7), (3, 1, 1, 7), (1, 6, 5, 7):
            check([query, key, (3, 6, 7, 4), bias], cut, stream, scale=0.2)
        check([query, *[(3, 1, 7, 8)] * 2], cut, stream, is_causal=True)
        for heads in 2, 3:
            check([query, *[(3, heads, 7, 8)] * 2], cut, stream, enable_gqa=True)
    with choosing(SDPBackend.EFFICIENT_ATTENTION):
        check([query, key, key, (5, 7)], Shard(1), is_causal=True)
    compiled = torch.compile(_attend, fullgraph=True, backend="aot_eager")
    check([query, key, key], Shard(1), function=compiled, is_causal=True)


def check_awkward_shards_and_modes(rank, size):
    def second_derivative(query, key):
        torch.manual_seed(1)
        loss = _attend(query.requires_grad_(), key, key).square().sum()
        (first,) = torch.autograd.grad(loss, query, create_graph=True)
        return torch.autograd.grad(first.square().sum(), query)[0]

    pr.take_over_torch()
    mesh = init_device_mesh("cpu", (size,))
    whole = [x.double() for x in _gaussians((2, 3, 1, 6), (2, 3, 4, 6))]
    for cut in map(Shard, range(3)):  # Even, uneven, and with one shard empty.
        parts = [distribute_tensor(x.detach(), mesh, [cut]) for x in whole]
        torch.testing.assert_close(
            second_derivative(*parts).full_tensor(), second_derivative(*whole)
        )
        for drop in F.dropout, F.dropout2d, lambda x: _attend(x, x, x):
            with torch.inference_mode():
                torch.manual_seed(1)
                actual = drop(parts[1]).full_tensor()
            torch.manual_seed(1)
            torch.testing.assert_close(actual, drop(whole[1]))
    if torch.__version__ < "2.16":
        return  # Stock torch 2.11 cannot compile this with dynamic shapes either.
    dynamic = torch.compile(_attend, backend="aot_eager", dynamic=True)
    whole = _gaussians(*[(1, 3, 4, 6)] * 3)
    parts = [distribute_tensor(x, mesh, [Shard(1)]) for x in whole]
    torch.testing.assert_close(_results(dynamic, parts, None), _results(_attend, whole, None))


def check_two_mesh_axes(rank, size):
    pr.take_over_torch()
    mesh = init_device_mesh("cpu", (2, size // 2))
    whole = _gaussians((3, 4, 5, 8), *[(3, 2, 7, 8)] * 2)
    options = {"is_causal": True, "enable_gqa": True}
    expected = _results(_attend, whole, None, **options)
    for cuts in itertools.product(map(Shard, range(3)), repeat=2):
        parts = [distribute_tensor(x.detach(), mesh, cuts) for x in whole]
        torch.testing.assert_close(_results(_attend, parts, None, **options), expected)
    torch.manual_seed(1)
    with torch.no_grad():
        torch.testing.assert_close(_attend(*parts, **options).full_tensor(), expected[1][0])


def check_context_parallelism(rank, size):
    pr.take_over_torch()
    mesh = init_device_mesh("cpu", (size,))
    inputs = _gaussians(*[(2, 2, 16, 8)] * 3)
    expected = F.scaled_dot_product_attention(*inputs)
    with context_parallel(mesh, buffers=inputs, buffer_seq_dims=[2, 2, 2]):
        output = F.scaled_dot_product_attention(*inputs, dropout_p=1e-12)
        torch.testing.assert_close(context_parallel_unshard(mesh, [output], [2])[0], expected)
        for mixing in torch.enable_grad, implicit_replication:
            with mixing(), pytest.raises(RuntimeError, match='attention="torch"'):
                _attend(*inputs, is_causal=True)


def test_any_placement_gives_the_result_of_one_device(tmp_path):
    run(check_placements, 2, tmp_path)


def test_second_derivatives_inference_mode_and_dynamic_shapes(tmp_path):
    run(check_awkward_shards_and_modes, 2, tmp_path)


@pytest.mark.slow
def test_two_mesh_axes(tmp_path):
    run(check_two_mesh_axes, 4, tmp_path)


def test_context_parallelism_is_right_or_refused_with_the_cure(tmp_path):
    run(check_context_parallelism, 2, tmp_path)
