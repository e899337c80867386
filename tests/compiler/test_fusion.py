"""Draws inside Inductor's own kernels. On the CPU their PTX is translated: see offline.py."""

import math
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from support import ramp, same, slow, slow_except
from support.offline import fusing_on, kernels_in, philox_multiplications, triton_source
from torch._inductor.utils import run_and_get_code
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr
from paddle_rng._compiler import fusion, lowering

FUSED_DTYPES = [torch.float32, torch.bfloat16, torch.float16]
SPECIAL = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 1e-42, 3e-6, -5e-8, 65519.0, 3.4e38]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def compiled_run(function, *arguments, device, **options):
    """The result, and how many draws the graphs left to the operator's own kernel."""
    with fusing_on(device):
        compiled = torch.compile(function, fullgraph=True, **options)
        result, sources = run_and_get_code(compiled, *arguments)
    calls = [line for text in sources for line in text.splitlines() if " = torch.ops.pa" in line]
    return result, sum("._sample." in line or "._draw_" in line for line in calls)


def same_bits(actual, expected):
    for name in expected:
        a, e = actual[name], expected[name]
        torch.testing.assert_close(a, e, rtol=0, atol=0, equal_nan=True, msg=name)
        if e.is_floating_point():
            assert torch.equal(a.signbit() | a.isnan(), e.signbit() | e.isnan()), name


def every_sampler(x, wide, shape=None, **source):
    """``x`` holds probabilities. The conversion would show a rounding that was left out."""
    like, shape = {"dtype": x.dtype, "device": x.device, **source}, shape or x.shape
    part = {"full_shape": shape, **source} if "region" in source else source
    draws = {
        "gaussian": pr.gaussian(shape, 0.3, 1.7, **like),
        "uniform": pr.uniform(shape, -1.1, 3.001, **like),
        "narrow uniform": pr.uniform(shape, 1, 1.02, **like),
        "exponential": pr.exponential(shape, 0.7, **like),
        "tiny exponential": pr.exponential(shape, 1e7, **like),
        "gumbel": pr.gumbel(shape, **like),
        "bernoulli": pr.bernoulli(x, **part),
        "bernoulli_": pr.bernoulli_(torch.empty_like(x), 0.3, **part),
        "bernoulli_ of integers": pr.bernoulli_(torch.empty_like(x).long(), 0.6, **part),
        "dropout": pr.dropout(wide.to(x.dtype), 0.3, **part),
        "dropout_mask": pr.dropout_mask(shape, 0.9, device=x.device, **source),
    }
    if x.dtype != torch.float32:
        draws["stochastic_round"] = pr.stochastic_round(wide, x.dtype, **part)
    return {name: each.float() for name, each in draws.items()}


def inputs(shape, dtype, device):
    count = math.prod(shape)
    wide = pr.gaussian(count, key=pr.key(1)) * pr.uniform(count, -20, 9, key=pr.key(2)).exp()
    wide[: len(SPECIAL)] = torch.tensor(SPECIAL)[:count]
    x = torch.linspace(0, 1, count, device=device).to(dtype)
    return x.view(shape), wide.view(shape).to(device)


@pytest.mark.every_torch
@pytest.mark.parametrize("dtype", slow_except(FUSED_DTYPES, torch.bfloat16), ids=str)
def test_every_fused_sampler_has_eagers_bits(dtype, device):
    def function(x, wide, key):
        return every_sampler(x, wide, key=key)

    shape = (257, 1021) if device == "cpu" else (4099, 4111)
    arguments = *inputs(shape, dtype, device), pr.key(-7, device)
    actual, unfused = compiled_run(function, *arguments, device=device)
    same_bits(actual, function(*arguments))
    assert unfused == 0


def _some_samplers(x, wide, shape=None, **source):
    draws = every_sampler(x, wide, shape, **source)
    return {name: draws[name] for name in ("gaussian", "dropout", "stochastic_round")}


@pytest.mark.parametrize(
    ("key_axes", "region", "fuses"),
    [
        slow(0, (), True),
        slow(1, (), True),
        (2, (slice(1, None),), True),
        slow(0, (slice(1, None), slice(-3, None, 2), slice(4, None)), True),
        slow(1, (slice(None), slice(2, 99), slice(-8, -4)), True),
        slow(0, (..., slice(2, None, 3)), False),
    ],
    ids=str,
)
def test_batches_of_keys_regions_and_dynamic_sizes(key_axes, region, fuses, device):
    def function(x, wide, keys, whole):
        part = {"region": region} if region else {}
        return _some_samplers(x, wide, whole.shape, key=keys, **part)

    with fusing_on(device):
        compiled = torch.compile(function, fullgraph=True, dynamic=True)
        for shape in (4, 5, 12), (7, 9, 11), (6, 7, 16):
            x, wide = (each[region].contiguous() for each in inputs(shape, torch.float16, device))
            keys = pr.split(pr.key(3, device), math.prod(shape[:key_axes]))
            arguments = x, wide, keys.view(*shape[:key_axes], 2), torch.empty(shape)
            same_bits(compiled(*arguments), function(*arguments))
    assert (compiled_run(function, *arguments, device=device)[1] == 0) == fuses


@pytest.mark.slow
def test_a_gradient_is_right_when_rows_stop_being_whole_blocks(device):
    def function(x, keys):
        return pr.dropout(x, key=keys) * 2

    with fusing_on(device):
        compiled, keys = torch.compile(function, dynamic=True), pr.split(pr.key(1, device), 3)
        for width in 32, 33, 36:
            x = torch.ones(3, width, device=device, requires_grad=True)
            same(torch.autograd.grad(compiled(x, keys).sum(), x)[0], function(x, keys).detach())
    torch.compiler.reset()
    gradient = torch.compile(function, dynamic=True)
    with fusing_on(device):
        _, sources = run_and_get_code(lambda: gradient(x, keys).sum().backward())
    assert len(sources) == 2 and not any("_sample.default(" in text for text in sources)


def test_views_and_edge_sizes(device):
    def function(key):
        def noise(*shape):
            return pr.gaussian(shape, key=key)

        return {
            "empty": noise(0, 3),
            "scalar": noise(),
            "three": noise(3),
            "permuted": -noise(3, 5, 7).permute(2, 0, 1),
            "sliced": -noise(9, 10)[1::2, 3:],
            "broadcast": noise(5).expand(6, 5) * 2,
            "padded": F.pad(noise(4, 6), (1, 2)),
            "joined": torch.cat([noise(2, 3), noise(5, 3)]),
            "reduced": noise(6, 32).amax(1),
            "two results": noise(4, 4).frexp().mantissa,
            "far": pr.gaussian((2**20, 2**20), key=key, region=(slice(-2, None), slice(7))),
            "float64": pr.gaussian(9, dtype=torch.float64, key=key),
            "tensor mean": pr.gaussian(3, noise(3), key=key),
        }

    key = pr.key(5, device)
    same_bits(compiled_run(function, key, device=device)[0], function(key))


def _layer(x, source):
    y = F.layer_norm(x + pr.dropout(x.sin(), 0.2, **source), x.shape[-1:])
    return y * F.dropout(y, 0.3) + pr.gaussian_like(x, **source) * torch.rand_like(x)


def _layers(x, source):
    return _layer(checkpoint(_layer, x, source, use_reentrant=False), source)


SOURCES = ["torch's CPU generator", "torch's own generator", "pr.seed", "Generator", "per_sample"]


def steps(function, kind, device, count=2):
    """Results and gradients, and then the sources' next draws."""
    pr.take_over_torch()
    torch.manual_seed(3)
    if kind == "pr.seed":
        pr.seed(3, "portable")
    elif kind == "torch's own generator":
        pr.follow_torch()
    source = (
        {"generator": pr.Generator(1, "portable", device=device)} if kind == "Generator" else {}
    )
    found = []
    for step in range(count):
        torch.compiler.cudagraph_mark_step_begin()
        x = ramp(6 * 32, 3, device=device).view(6, 32).requires_grad_()
        with pr.per_sample(pr.key(step), range(6)) if kind == "per_sample" else nullcontext():
            y = function(x, source)
        found += y.detach().clone(), torch.autograd.grad(y.square().sum(), x)[0].clone()
    return found, pr.uniform(2, device=device), pr.uniform(2, device=device, **source)


def close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", slow_except(SOURCES, SOURCES[0]))
def test_stateful_and_routed_draws_fuse_and_each_source_is_fetched_once(kind, device):
    compiled = torch.compile(_layers, fullgraph=True)
    with fusing_on(device):
        actual, sources = run_and_get_code(steps, compiled, kind, device)
    close(actual, steps(_layers, kind, device))
    calls = [line for text in sources for line in text.splitlines() if "torch.ops.pad" in line]
    fetches = [line for line in calls if "_keys.default(" in line]
    assert len(fetches) == 1 + (kind == "Generator")
    assert not any("_sample.default(" in line or "_masked.default(" in line for line in calls)


@pytest.mark.cuda
@pytest.mark.parametrize("kind", SOURCES)
def test_reduce_overhead(kind, monkeypatch):
    # torch 2.11 zeroes its generator's offset on the capturing stream, and does not wait for that.
    # On a GPU that the tests' workers share, the first replay can then read the zero.
    end_capture = torch.cuda.CUDAGraph.capture_end
    monkeypatch.setattr(
        torch.cuda.CUDAGraph, "capture_end", lambda g: (end_capture(g), torch.cuda.synchronize())
    )
    compiled = torch.compile(_layers, fullgraph=True, mode="reduce-overhead")
    close(steps(compiled, kind, "cuda", 5), steps(_layers, kind, "cuda", 5))


@pytest.mark.cuda
def test_a_bad_probability_gives_nan():
    x = torch.tensor([-0.1, 0, 1, 1.1, math.nan], device="cuda")
    same(torch.compile(pr.bernoulli)(x), pr.bernoulli(x))


def _step(x, key):
    return 0.9 * x + 0.1 * pr.gaussian_like(x, key=key)


def _norm(x, key):
    return F.layer_norm(x + pr.dropout(x, 0.1, key=key), x.shape[-1:])


def _images(memory_format):
    return torch.zeros(8, 64, 14, 14).to(memory_format=memory_format)


def _with_dynamic_axis(x, axis):
    torch._dynamo.mark_dynamic(x, axis)
    return x


KEY, KEYS = pr.key(1), pr.split(pr.key(1), 64)
# name: the function, what makes its input, its key, and whether the draw should fuse.
KERNELS = {
    "noise": (_step, lambda: torch.zeros(64, 1024), KEY, True),
    "noise in bfloat16": (_step, lambda: torch.zeros(64, 1024).bfloat16(), KEY, True),
    "noise of any length": (_step, lambda: _with_dynamic_axis(torch.zeros(99, 64), 0), KEY, True),
    "a key for each row": (_step, lambda: torch.zeros(64, 768), KEYS, True),
    "a key for each odd row": (_step, lambda: torch.zeros(64, 767), KEYS, False),
    "a shard of each row": (
        lambda x, key: x + pr.gaussian((64, 999 * 4), key=key, region=(..., slice(8, 776))),
        lambda: torch.zeros(64, 768),
        KEY,
        True,
    ),
    "norm with a key for each row": (_norm, lambda: torch.zeros(64, 3, 768), KEYS, True),
    "gelu": (
        lambda x, k: pr.dropout(F.gelu(x + x[0]), key=k),
        lambda: torch.ones(64, 768),
        KEY,
        True,
    ),
    "norm": (_norm, lambda: torch.zeros(64, 1024).bfloat16(), KEY, True),
    "norm of any batch": (_norm, lambda: _with_dynamic_axis(torch.ones(99, 768), 0), KEY, True),
    "norm of odd rows": (_norm, lambda: torch.zeros(64, 1023), KEY, False),
    "norm of any rows": (_norm, lambda: _with_dynamic_axis(torch.ones(64, 768), 1), KEY, False),
    "channels last": (_step, lambda: _images(torch.channels_last), KEY, False),
    "dropout, channels last": (
        lambda x, key: pr.dropout(x.relu(), key=key) + x,
        lambda: _images(torch.channels_last),
        KEY,
        False,
    ),
}
# A thread has 8 elements here. That is two blocks of 20 multiplications, if neighbours share one.
BLOCKS = {"pointwise": {"XBLOCK": 1024}, "reduction": {"R0_BLOCK": 1024}}


@pytest.mark.parametrize("name", slow_except(KERNELS, "noise", "norm", "channels last"))
def test_neighbours_share_a_block_or_the_draw_keeps_its_own_kernel(name, tmp_path):
    pytest.importorskip("triton")
    function, make_input, key, fuses = KERNELS[name]
    source = triton_source(function, make_input(), key)
    assert ("_sample.default(" not in source) == fuses
    if fuses:
        (kernel,) = kernels_in(
            source, tmp_path, **BLOCKS["reduction" if "norm" in name else "pointwise"]
        )
        assert 30 <= philox_multiplications(kernel, tmp_path) <= 40


def _blocks(rows, length):
    """For tensors of shape (rows, length, n), or (length, rows, n) for the one that says so."""
    ids, places = torch.arange(rows) + length, torch.arange(length)
    late = places >= ids[:, None] % length
    return {
        "plain": pr.per_sample(KEY, ids),
        "left-padded": pr.per_sample(KEY, ids, positions=places - ids[:, None] % 3),
        "packed": pr.per_sample(KEY, 2 * ids[:, None] + late, positions=places - 4 * late),
        "time first": pr.per_sample(KEY, ids, batch_axis=1),
    }


@torch._dynamo.config.patch(error_on_recompile=True)
@pytest.mark.parametrize("kind", slow_except(list(_blocks(2, 2)), "packed"))
def test_draws_in_per_sample_fuse_once_for_all_ids_and_positions(kind, device):
    def function(x):
        part = pr.uniform(x.shape, device=x.device, region=(..., slice(4, 12)))
        return pr.dropout(x, 0.3) * pr.gaussian_like(x), part, pr.bernoulli(x / 3)

    compiled = torch.compile(function, fullgraph=True)
    for number, (rows, length) in enumerate([(3, 7), (5, 9), (2, 11)]):
        shape = (length, rows, 32) if kind == "time first" else (rows, length, 32)
        x = ramp(rows * length * 32, 3, device=device).view(shape).clone()
        torch._dynamo.mark_dynamic(x, (0, 1))
        with _blocks(rows, length)[kind], fusing_on(device):
            if number > 0:
                actual = compiled(x)
            else:
                actual, sources = run_and_get_code(compiled, x)
                assert "._sample.default(" not in sources[0] and "._sample_table." in sources[0]
                assert "._sample_in_block." not in sources[0]
        with _blocks(rows, length)[kind]:
            torch.testing.assert_close(actual, function(x), rtol=0, atol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["plain", "packed"])
def test_reduce_overhead_follows_new_ids_and_positions(kind):
    def function(x):
        heads = F.dropout(x).unflatten(2, (2, 16)).transpose(1, 2)
        attended = F.scaled_dot_product_attention(heads, heads, heads, None, 0.3)
        return F.dropout(attended.transpose(1, 2).reshape(-1, 32)) * torch.rand((), device="cuda")

    def step(run, number):
        x = ramp(3 * 9 * 32, 3, device="cuda").view(3, 9, 32).requires_grad_()
        ids, places = torch.arange(3) + number, torch.arange(9)
        is_late = places > ids[:, None]
        packed = {"ids": 2 * ids[:, None] + is_late, "positions": places - 4 * is_late}
        with pr.per_sample(KEY, **packed if kind == "packed" else {"ids": ids}):
            y = run(x)
        return y.detach().clone(), torch.autograd.grad(y.square().sum(), x)[0].clone()

    pr.take_over_torch()
    compiled = torch.compile(function, fullgraph=True, mode="reduce-overhead")
    for number in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        close(step(compiled, number), step(function, number))


@pytest.mark.parametrize("kind", slow_except(["plain", "packed"], "packed"))
@pytest.mark.parametrize("name", slow_except(["noise", "norm"], "noise"))
def test_neighbours_share_a_block_in_per_sample(name, kind, tmp_path):
    pytest.importorskip("triton")
    with _blocks(8, 9)[kind]:
        source = triton_source(KERNELS[name][0], torch.zeros(8, 9, 768), None)
    sizes = BLOCKS["reduction" if name == "norm" else "pointwise"]
    (kernel,) = kernels_in(source, tmp_path, **sizes)
    assert 30 <= philox_multiplications(kernel, tmp_path) <= 40


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[
            (name, torch.bfloat16)
            for name in every_sampler(*inputs((2,), torch.bfloat16, "cpu"), key=KEY)
        ],
        ("stochastic_round", torch.float16),
    ],
    ids=str,
)
def test_neighbours_share_a_block_in_every_sampler(name, dtype, tmp_path):
    def function(x, wide):
        return every_sampler(x, wide, key=KEY)[name]

    pytest.importorskip("triton")
    source = triton_source(function, *inputs((64, 1024), dtype, "cpu"))
    (kernel,) = kernels_in(source, tmp_path, **BLOCKS["pointwise"])
    assert 30 <= philox_multiplications(kernel, tmp_path) <= 40


@pytest.mark.every_torch
def test_a_torch_that_fails_the_check_gets_a_warning_and_no_lowering(monkeypatch):
    registered = []
    monkeypatch.setattr(lowering, "_register", lambda *arguments: registered.append(arguments))
    monkeypatch.setattr(lowering.INDUCTOR, "inline_asm", lambda text: text)
    with pytest.warns(UserWarning, match="cannot support fusing draws"):
        fusion._register.__wrapped__()
    assert not registered
