"""The general kernels of the GPU, in layouts made at random, against dense draws on the CPU."""

import math
import random
from functools import partial

import pytest
import torch

import paddle_rng as pr

pytestmark = pytest.mark.cuda
SIZES = [1, 2, 3, 4, 7, 8, 16, 31, 49, 64, 65, 197, 256, 300, 1031, 4096, 70001]
FLOATS = [torch.bfloat16, torch.float32, torch.float64]


def random_view(chooser, dtype):
    """Some axes are permuted, cut or stepped over. It is zeros, within a tensor of zeros."""
    shape = [math.inf]
    while math.prod(shape) > 2**21:
        shape = chooser.choices(SIZES, k=chooser.randint(1, 5))
    cuts = [chooser.choice([(0, 0, 1)] * 5 + [(1, 0, 1), (0, 1, 1), (0, 0, 2)]) for _ in shape]
    whole = [
        before + n * step + after for n, (before, after, step) in zip(shape, cuts, strict=True)
    ]
    order = chooser.sample(range(len(shape)), len(shape))
    if chooser.random() < 0.3:
        order.sort()
    base = torch.zeros([whole[axis] for axis in order], dtype=dtype, device="cuda")
    view = base.permute([order.index(axis) for axis in range(len(shape))])
    slices = [slice(a, a + n * step, step) for n, (a, _, step) in zip(shape, cuts, strict=True)]
    return base, view[tuple(slices)]


def dropout_and_its_gradient(x, **source):
    leaf = x.detach().requires_grad_()
    y = pr.dropout(leaf, 0.3, **source)
    return torch.stack([y, *torch.autograd.grad(y, leaf, x)])


DRAWS = {
    "normal_": (FLOATS, pr.normal_),
    "uniform_": (FLOATS, pr.uniform_),
    "truncated_normal_": (FLOATS, lambda x, **source: pr.truncated_normal_(x, a=3, b=4, **source)),
    "bernoulli_": ([torch.bool, torch.float16], pr.bernoulli_),
    "randint": (
        [torch.int8, torch.int32, torch.int64],
        lambda x, **source: pr.randint(-5, 99, x.shape, out=x, **source),
    ),
    "bernoulli": (FLOATS, pr.bernoulli),
    "stochastic_round": ([torch.float32], partial(pr.stochastic_round, dtype=torch.bfloat16)),
    "dropout": (FLOATS, dropout_and_its_gradient),
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("keys", ["one key", "a key for each sample", "per_sample"])
def test_any_layout_has_the_numbers_of_a_dense_one(name, keys):
    chooser, (dtypes, draw) = random.Random(name + keys), DRAWS[name]

    def drawn(x):
        if keys != "per_sample":
            return draw(x, key=pr.key(1) if keys == "one key" else pr.split(pr.key(1), len(x)))
        with pr.per_sample(pr.key(1), torch.arange(len(x)), batch_axis=0):
            return draw(x)

    for _ in range(60):
        base, x = random_view(chooser, chooser.choice(dtypes))
        x.copy_(pr.uniform(x.shape, key=pr.key(2, "cuda")))
        expected = drawn(x.cpu().clone(memory_format=torch.contiguous_format))
        assert torch.equal(drawn(x).cpu(), expected), (x.shape, x.stride(), x.dtype)
        x.zero_()
        assert not base.any(), "it wrote outside the view"


@pytest.mark.parametrize("dtype", FLOATS)
def test_weights_whose_keys_have_positions(dtype):
    places, rows = torch.arange(197), torch.arange(5)[:, None]
    x = pr.uniform((5, 3, 197, 197), key=pr.key(2), dtype=dtype)

    def drawn(x, positions):
        with pr.per_sample(pr.key(1), rows[:, 0], positions=positions):
            return dropout_and_its_gradient(x), pr.bernoulli(x), pr.gaussian_like(x.mT)

    for positions in (places - 7 * rows).clamp_min(0), places % (60 + rows):
        for layout in x, x.mT:
            on_gpu = [each.cpu() for each in drawn(layout.cuda(), positions)]
            assert all(map(torch.equal, on_gpu, drawn(layout, positions)))


@pytest.mark.parametrize("draw", [pr.normal_, pr.uniform_, pr.dropout])
def test_a_run_that_crosses_the_2_to_the_32nd_block(draw):
    part = {"region": slice(2**34 - 3001, 2**34 + 5000), "full_shape": (2**35,), "key": pr.key(1)}
    assert torch.equal(draw(torch.ones(8001).cuda(), **part).cpu(), draw(torch.ones(8001), **part))
