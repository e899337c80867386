"""The routed multinomial has the samples of pr.multinomial, in about the memory of torch's."""

import contextlib

import pytest
import torch
from support import FLOATS, ramp, same, slow_except
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr

pytestmark = pytest.mark.every_torch

CALLS = [(1, False), (3, False), (1, True), (3, True)]  # The number of samples, and replacement.
SOURCES = ["torch", "pr.seed", "per_sample", "use", "generator"]


def some_weights(rows, classes, dtype, device):
    return ramp(rows * classes, 3, dtype, device).view(rows, classes)


def weights_in_blocks(device):
    """So many that they are worked through in two blocks, of which the second is shorter."""
    row = some_weights(1, 2**20 + 1, torch.bfloat16, device)
    return torch.cat([row.roll(shift) for shift in range(10)])


def draw_twice(multinomial, source, weights, *arguments):
    """The second draw shows where the first has left the source."""
    torch.manual_seed(1)
    options, block = {}, contextlib.nullcontext()
    if source == "pr.seed":
        pr.seed(1, "portable")
    elif source == "per_sample":
        block = pr.per_sample(pr.key(1), range(len(weights)))
    elif source == "use":
        block = pr.use(pr.Generator(1, "portable", device=weights.device))
    elif source == "generator":
        options["generator"] = torch.Generator(weights.device).manual_seed(1)
    with block:
        drawn = [multinomial(w, *arguments, **options) for w in (weights, weights[..., :9] + 1)]
    return torch.cat(drawn)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("count", "replaces"), CALLS)
def test_it_has_our_samples(count, replaces, dtype, device):
    pr.take_over_torch()
    weights = some_weights(70, 33, dtype, device)
    for given in weights, weights[1], weights.T, weights[::2, ::3], weights[:0], weights[:1]:
        call = "torch", given, count, replaces
        same(draw_twice(torch.multinomial, *call), draw_twice(pr.multinomial, *call))


@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.parametrize("source", slow_except(SOURCES, "per_sample"))
def test_blocks_of_rows_have_the_samples_of_the_whole(source, replaces, device):
    pr.take_over_torch()
    call = source, weights_in_blocks(device), 3, replaces
    same(draw_twice(torch.multinomial, *call), draw_twice(pr.multinomial, *call))


@pytest.mark.slow
@pytest.mark.parametrize("replaces", [False, True])
def test_blocks_of_rows_under_transforms(replaces, device):
    pr.take_over_torch()
    weights = weights_in_blocks(device)

    def pick(weights):
        return torch.multinomial(weights, 2, replaces)

    def seeded(function, *inputs):
        pr.seed(1, "portable")
        return function(*inputs)

    expected = seeded(pr.multinomial, weights, 2, replaces)
    same(seeded(torch.vmap(pick, randomness="different"), weights), expected)
    for dynamic in False, True:
        torch.compiler.reset()
        compiled = torch.compile(pick, fullgraph=True, dynamic=dynamic, backend="aot_eager")
        same(seeded(compiled, weights), expected)
    x = torch.ones(expected.shape, device=device, requires_grad=True)
    seeded(lambda: checkpoint(lambda x: x * pick(weights), x, use_reentrant=False)).sum().backward()
    same(x.grad.long(), expected)


def test_a_refusal_of_the_last_block_moves_no_source():
    pr.take_over_torch()
    weights, state = weights_in_blocks("cpu"), torch.get_rng_state()
    weights[-1, -1] = -1
    with pytest.raises(RuntimeError):
        torch.multinomial(weights, 1)
    same(torch.get_rng_state(), state)


def test_a_positive_weight_comes_before_each_zero(device):
    weights = torch.tensor([0, 1e-300, 0, 1], dtype=torch.float64, device=device).expand(999, -1)
    expected = torch.multinomial(weights, 2).unique(dim=0)
    pr.take_over_torch()
    same(torch.multinomial(weights, 2).unique(dim=0), expected)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(("count", "replaces"), CALLS)
def test_it_needs_about_torchs_memory_and_does_not_wait(count, replaces, dtype):
    weights = torch.rand(256, 150_000, device="cuda", dtype=dtype)

    def peak_in_mib():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        torch.multinomial(weights, count, replaces)
        return (torch.cuda.max_memory_allocated() - before) >> 20

    stock = peak_in_mib()
    pr.take_over_torch()
    torch.cuda.set_sync_debug_mode("error")
    try:
        routed = peak_in_mib()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert routed <= 3 * stock, f"{routed} MiB against {stock}"
