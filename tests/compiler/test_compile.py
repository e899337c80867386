"""torch.compile. opcheck passes for operators that get these cases wrong, so each has a test."""

import numpy as np
import pytest
import torch
from support import (
    SAMPLERS,
    SOURCES,
    STATEFUL_SOURCES,
    Source,
    new_name,
    ops,
    same,
    slow,
    slow_except,
)
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr

both_apis = pytest.mark.parametrize("raw", [False, True], ids=["python", "ops"])
# It has all that can merge, drop or recompute a draw, and spares the C++ compiler.
PARTITIONING = "aot_eager_decomp_partition"


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    # A graph cached by an earlier version of the code would hide a fault.
    with torch._functorch.config.patch(enable_autograd_cache=False):
        yield


def steps(function, source, sizes=(6, 6, 6)):
    """Outputs and gradients of a few training steps."""
    source.reseed()
    results = []
    for size in sizes:
        x = torch.ones(size, device=source.device, requires_grad=True)
        y = function(x)
        y.sum().backward()
        results += [y.detach().clone(), x.grad.clone()]
    return results


def check_like_eager(function, source, sizes=(6, 6, 6), **options):
    expected = steps(function, source, sizes)
    actual = steps(torch.compile(function, fullgraph=True, **options), source, sizes)
    torch.testing.assert_close(actual, expected)
    return actual


@pytest.mark.parametrize("kind", SOURCES)
def test_identical_calls_are_not_merged(kind, device):
    r = Source(kind, device, raw=True)
    results = check_like_eager(lambda x: x * r(x) + 2 * x * r(x), r)
    assert torch.equal(results[0], results[2]) == (kind not in STATEFUL_SOURCES)


@pytest.mark.parametrize("kind", slow_except(SOURCES, "torch", "Generator"))
def test_dynamic_shapes_compile_once(kind, device):
    r = Source(kind, device)
    with torch._dynamo.config.patch(error_on_recompile=True):
        check_like_eager(lambda x: x * r(x), r, (5, 9, 14), dynamic=True)


@pytest.mark.parametrize("kind", slow_except(["torch", "pr.seed", "Generator"], "pr.seed"))
def test_unused_and_backward_only_draws_keep_their_place(kind, device):
    r = Source(kind, device)

    class NoisyGradient(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(r(x))
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.saved_tensors[0]

    def function(x):
        r(x)
        first, second = r(x), r(x)
        return NoisyGradient.apply(x) * second + first

    check_like_eager(function, r)


@pytest.mark.every_torch
@pytest.mark.parametrize("kind", slow_except(["torch", "pr.seed", "Generator"], "pr.seed"))
def test_order_in_inference(kind, device):
    r, x = Source(kind, device), torch.ones(6, device=device)

    def function(x):
        first, second = r(x), r(x)
        return second.sin(), first.cos()

    with torch.inference_mode():
        expected = function(x)
        r.reseed()
        torch.testing.assert_close(torch.compile(function, fullgraph=True)(x), expected)


@pytest.mark.every_torch
@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("wrap", [checkpoint, pr.checkpoint], ids=["torch", "pr"])
def test_checkpoints(wrap, reentrant, kind, device):
    r = Source(kind, device, raw=reentrant)

    def region(x):
        return x * r(x) + 2 * x * r(x)

    compiled = torch.compile(
        lambda x: wrap(region, x, use_reentrant=reentrant), fullgraph=True, backend=PARTITIONING
    )
    torch.testing.assert_close(steps(compiled, r), steps(region, r))


@pytest.mark.every_torch
@pytest.mark.parametrize("kind", slow_except(["torch", "pr.seed", "Generator", "key"], "Generator"))
def test_checkpointed_layers_under_inductor(kind, device):
    r = Source(kind, device)
    dropout = r.kwargs()

    def region(x):
        return pr.dropout(x.sin() * r(x), 0.3, **dropout) + x * pr.poisson(x * 9, **dropout)

    compiled = torch.compile(lambda x: checkpoint(region, x, use_reentrant=False), fullgraph=True)
    torch.testing.assert_close(steps(compiled, r), steps(region, r))


@pytest.mark.parametrize("kind", ["torch", "pr.seed", "Generator"])
def test_a_compiled_function_inside_an_eager_checkpoint(kind, device):
    r = Source(kind, device)
    region = torch.compile(lambda x: x * r(x), fullgraph=True, backend=PARTITIONING)
    actual = steps(lambda x: pr.checkpoint(region, x, use_reentrant=False), r)
    torch.testing.assert_close(actual, steps(lambda x: x * r(x), r))


@pytest.mark.parametrize("kind", ["torch", "pr.seed", "Generator"])
@pytest.mark.parametrize("budget", [0, 0.05, 0.3])
def test_memory_budgets(budget, kind, device):
    r = Source(kind, device)

    def function(x):
        return ((x * r(x)).sin() * r(x)).cos() * r(x)

    with torch._functorch.config.patch(activation_memory_budget=budget):
        check_like_eager(function, r, backend=PARTITIONING)


@both_apis
@pytest.mark.parametrize("kind", ["pr.seed", "Generator portable"])
def test_every_sampler(kind, raw, device):
    r = Source(kind, device, raw)

    def function():
        return [s(r.api, 20, torch.float32, device, **r.kwargs()) for s in SAMPLERS.values()]

    expected = function()
    r.reseed()
    torch.testing.assert_close(torch.compile(function, fullgraph=True)(), expected, rtol=0, atol=0)


def test_keys_regions_and_dtype_names(device):
    def function(key, step):
        child = pr.fold_in(pr.split(key, 3)[1], step)
        part = pr.gaussian((8, 9), dtype="float64", key=child, region=(..., slice(1, None, 2)))
        return part, pr.key(step, device), pr.gaussian(3, seed=step, device=device)

    counter = CompileCounterWithBackend("inductor")
    compiled, key = torch.compile(function, fullgraph=True, backend=counter), pr.key(1, device)
    for step in [*range(1, 13), 2**40 + 1, -(2**62) - 9, 2**63 + 1]:
        torch.testing.assert_close(compiled(key, step), function(key, step), rtol=0, atol=0)
    assert counter.frame_count <= 5


def test_a_moving_region_does_not_recompile_without_end():
    key = pr.key(1)
    compiled = torch.compile(
        lambda start: pr.gaussian((99, 2), key=key, region=(slice(start, start + 4), ...)),
        fullgraph=True,
        backend="aot_eager",
    )
    for start in range(2, 14):
        same(compiled(start), pr.gaussian((99, 2), key=key)[start : start + 4])


def test_our_checkpoint_around_a_graph_break():
    r = Source("pr.seed")

    def region(x):
        return x * r(x) * (2 if x.sum() > 0 else 3)

    compiled = torch.compile(
        lambda x: pr.checkpoint(region, x, use_reentrant=False), backend="aot_eager"
    )
    torch.testing.assert_close(steps(compiled, r), steps(region, r))


def test_seeds_past_int64_compile():
    compiled = torch.compile(
        lambda: pr.gaussian(3, seed=2**64 - 5), fullgraph=True, backend="eager"
    )
    same(compiled(), pr.gaussian(3, seed=-5))


def test_only_a_change_to_or_from_the_portable_stream_recompiles(device):
    generator, x = pr.Generator(0, device=device), torch.ones(50, device=device, requires_grad=True)

    def function(x):
        return pr.dropout(x, 0.3) + pr.gaussian(50, generator=generator)

    counter = CompileCounterWithBackend(PARTITIONING)
    compiled = torch.compile(function, fullgraph=True, backend=counter)
    compiled(x)
    for seed, stream in enumerate(["paddle", "portable", "paddle_cpu"] * 4):
        results = []
        for run in compiled, function:
            pr.seed(seed, stream)
            generator.manual_seed(seed)
            results.append(run(x).detach())
        same(*results)
    assert counter.frame_count == 2


@both_apis
def test_the_seed_operator_seeds_dropout(raw, device):
    generator = pr.set_random_seed_generator(name := new_name(), 4)

    def function(x):
        if raw:
            seeds = [ops.seed(0, True, name, device=device) for _ in range(2)]
            return sum(ops.dropout(x, seed_tensor=seed) for seed in seeds)
        return sum(pr.dropout(x, seed=pr.seed_tensor(0, True, name, device=device)) for _ in "ab")

    source = Source("torch", device)
    source.reseed = lambda: generator.manual_seed(4)
    compiled = torch.compile(lambda x: checkpoint(function, x, use_reentrant=False), fullgraph=True)
    torch.testing.assert_close(steps(compiled, source, [40] * 3), steps(function, source, [40] * 3))


@both_apis
def test_out_and_in_place(raw, device):
    r = Source("pr.seed", device, raw)

    def function(out, x):
        r.api.gaussian([4, 3], out=out)
        r.api.uniform_(x.t())
        return out + 1

    results = []
    for run in function, torch.compile(function, fullgraph=True):
        r.reseed()
        out, x = torch.zeros(2, 4, 3, device=device)
        results.append([run(out, x), out, x])
    torch.testing.assert_close(*results)


@both_apis
def test_the_default_device_and_dtype(raw):
    compiled = torch.compile(
        lambda: (ops if raw else pr).gaussian([3]), fullgraph=True, backend="aot_eager"
    )
    assert compiled().is_cpu
    with torch.device("meta"):
        assert compiled().is_meta
    torch.set_default_dtype(torch.float64)
    try:
        assert compiled().dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_torch_generator_breaks_the_graph_but_is_right():
    generator = torch.Generator()

    def function(x):
        return x * pr.gaussian(6, generator=generator) + x * pr.gaussian(6, generator=generator)

    source = Source("torch")
    source.reseed = lambda: generator.manual_seed(4)
    compiled = torch.compile(function, backend=PARTITIONING)
    torch.testing.assert_close(steps(compiled, source), steps(function, source))


def test_seeding_inside_a_compiled_function():
    def function(x):
        pr.seed(3)
        return x * pr.gaussian(6)

    compiled, x = torch.compile(function, backend=PARTITIONING), torch.ones(6)
    for _ in range(2):
        same(compiled(x), function(x))


def test_keys_inside_cond():
    def function(flag, key):
        branches = lambda k: pr.gaussian(4, key=k), lambda k: pr.uniform(4, key=k)
        return torch.cond(flag, *branches, (key,))

    compiled, key = torch.compile(function, fullgraph=True, backend="aot_eager"), pr.key(1)
    same(compiled(torch.tensor(False), key), pr.uniform(4, key=key))


@pytest.mark.every_torch
@pytest.mark.parametrize("kind", ["torch", "Generator"])
def test_vmap_inside_compile(kind):
    r = Source(kind)
    check_like_eager(
        lambda x: torch.vmap(lambda row: row * r(row), randomness="different")(x.view(2, 3)),
        r,
        backend=PARTITIONING,
    )


@pytest.mark.cuda
@pytest.mark.parametrize("kind", SOURCES)
def test_reduce_overhead(kind):
    r = Source(kind, "cuda")

    def function(x):
        return x * r(x) + 2 * x * checkpoint(lambda x: x * r(x), x, use_reentrant=False)

    def reference(x):
        return x * r(x) + 2 * x * (x * r(x))

    torch._dynamo.utils.counters.clear()
    compiled = torch.compile(function, fullgraph=True, mode="reduce-overhead")
    for _ in range(2):
        torch.testing.assert_close(steps(compiled, r, [6] * 5), steps(reference, r, [6] * 5))
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == 0


@pytest.mark.cuda
def test_reduce_overhead_follows_a_change_of_source():
    r = Source("torch", "cuda")
    compiled = torch.compile(lambda x: x * r(x), fullgraph=True, mode="reduce-overhead")
    steps(compiled, r, [6] * 4)
    with pytest.warns(UserWarning, match="CUDA graphs have captured"):
        seeded = Source("pr.seed", "cuda")
    expected = steps(lambda x: x * r(x), seeded, [6] * 4)
    torch.testing.assert_close(steps(compiled, seeded, [6] * 4), expected)


@pytest.mark.parametrize(
    ("real", "whole", "fullgraph"),
    [
        (np.float64, np.int64, True),
        slow(np.float32, np.int32, False),
        (lambda v: torch.tensor(v, dtype=torch.float64), torch.tensor, True),
        slow(torch.tensor, torch.tensor, False),
    ],
)
def test_numpy_scalars_and_tensors_as_numbers(real, whole, fullgraph):
    def function(x, p, n):
        key = pr.fold_in(pr.key(3), n)
        y = pr.dropout(x, p) + pr.randint(0, n, (6,)) + pr.gaussian((n,), p, seed=n).sum()
        return y + pr.uniform((9,), p, key=key, region=slice(n)).sum()

    compiled = torch.compile(function, backend=PARTITIONING, fullgraph=fullgraph)
    for p, n in (0.25, 5), (0.5, 7):
        with pr.fork_rng():
            expected = function(torch.ones(6), p, n)
        same(compiled(torch.ones(6), real(p), whole(n)), expected)


@pytest.mark.filterwarnings("error:Dynamo does not know")
def test_the_state_functions_inside_a_compiled_function():
    generator = pr.Generator(1)

    def function(x):
        x = x + pr.gaussian(6)
        with pr.fork_rng():
            x = x * pr.gaussian(6)
        states = pr.get_rng_state(), generator.get_state()
        x = x + pr.gaussian(6) + pr.gaussian(6, generator=generator)
        pr.set_rng_state(states[0]), generator.set_state(states[1])
        x = x * pr.gaussian(6, generator=generator) + generator.random64() % 9
        return x + pr.gaussian(6, generator=generator.manual_seed(2))

    def three_calls(function):
        pr.seed(1), generator.manual_seed(1)
        return torch.stack([function(torch.ones(6)) for _ in range(3)])

    same(three_calls(torch.compile(function, backend=PARTITIONING)), three_calls(function))


@pytest.mark.cuda
@pytest.mark.parametrize("backend", [PARTITIONING, "inductor"])
@pytest.mark.parametrize("kind", ["key", "Generator", "Generator portable"])
def test_a_source_on_the_cpu_serves_a_cuda_tensor(kind, backend):
    r = Source(kind)

    def function(x):
        x = x * pr.uniform(1).cuda() * pr.uniform(1, device="cuda")
        return pr.dropout(pr.dropout(x, 0.1, **r.kwargs()), seed=pr.seed_tensor(5))

    r.device, reseed = "cuda", r.reseed
    r.reseed = lambda: (reseed(), torch.manual_seed(1))
    check_like_eager(function, r, backend=backend)


def test_seed_zero_is_a_seed_of_the_portable_stream(device):
    def draws(x, seed):
        options = {"seed": seed, "stream": "portable"}
        return pr.gaussian(4, device=device, **options) + pr.dropout(x, **options)

    x, compiled = (
        torch.ones(4, device=device),
        torch.compile(draws, fullgraph=True, backend="aot_eager"),
    )
    for seed in 3, 2, 0, 1:
        key = pr.key(seed, device)
        same(compiled(x, seed), pr.gaussian(4, key=key) + pr.dropout(x, key=key))
