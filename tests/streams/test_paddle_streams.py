"""Paddle's streams on either device, beyond the recorded vectors."""

import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, SAMPLERS, ramp, same
from vectors.reference_kernels import ReferenceKernels

import paddle_rng as pr

STRETCH = 106 * 312  # kShortestStretch
seeds = st.integers(0, 2**64 - 1)
sizes = st.one_of(
    st.integers(0, 3000),
    st.builds(
        lambda m, d: m * STRETCH + d,
        st.sampled_from([1, 3, 4, 17, 40, 128, 129]),
        st.integers(-400, 400),
    ),
    st.integers(0, 2_000_000),
)
ranges = st.sampled_from(
    [1, 1000, 2**32 - 1, 2**32, 2**50 + 1, 2**58 + 2**57, 3 * 2**61, 2**63 + 1, 2**64]
)


def pair(seed, stream, skipped=0, card=None):
    generators = [pr.Generator(seed, stream, card, device) for device in ("cpu", "cuda")]
    for generator in generators:
        pr.randint(0, 2, skipped, generator=generator)
    return generators


def check_both_devices(draw, generators):
    on_cpu, on_cuda = generators
    same(draw(on_cuda), draw(on_cpu))
    same(on_cuda.get_state(), on_cpu.get_state())


def with_zero_words(generator, places):
    """Word 0 tempers to 0, which every range but a power of two rejects."""
    generator.random64()
    stored = generator.get_state()
    stored[[8 + 1 + place for place in places]] = 0
    stored[-1] = zlib.crc32(stored[:-1].numpy().tobytes())
    return generator.set_state(stored)


def below(generator, size):
    while (product := generator.random64() * size) % 2**64 < 2**64 % size:
        pass
    return product >> 64


@given(seeds, ranges)
def test_paddle_cpu_randint_over_any_range(device, seed, size):
    ours, words = (with_zero_words(pr.Generator(seed, "paddle_cpu"), [3, 4]) for _ in range(2))
    values = pr.randint(-(2**63), size - 2**63, 400, generator=ours.to(device))
    assert values.tolist() == [below(words, size) - 2**63 for _ in range(400)]
    same(ours.get_state(), words.get_state())


@pytest.mark.parametrize("n", [200, 201, 5000])
@pytest.mark.parametrize("places", [[5], [5, 6, 7, 90], range(2, 300)], ids=["one", "some", "most"])
def test_paddle_cpu_randperm_after_forced_rejections(n, places, device):
    ours, words = (with_zero_words(pr.Generator(1, "paddle_cpu"), places) for _ in range(2))
    order = list(range(n))
    for i in range(n % 2, n, 2):
        for step, target in enumerate(divmod(below(words, (i + 1) * (i + 2)), i + 2), i):
            order[step], order[target] = order[target], order[step]
    assert pr.randperm(n, generator=ours.to(device)).tolist() == order
    same(ours.get_state(), words.get_state())


@pytest.mark.cuda
@given(seeds, st.integers(0, 700), sizes, ranges, st.booleans())
def test_paddle_cpu_randint_on_cuda(seed, skipped, n, size, forced):
    generators = pair(seed, "paddle_cpu", skipped)
    if forced:
        generators = [with_zero_words(generator, [310, 311]) for generator in generators]
    check_both_devices(lambda g: pr.randint(-(2**63), size - 2**63, n, generator=g), generators)


@pytest.mark.cuda
@given(seeds, st.integers(0, 700), sizes, st.sampled_from(FLOATS))
def test_paddle_cpu_on_cuda(seed, skipped, n, dtype):
    generators = pair(seed, "paddle_cpu", skipped)
    for name in "randperm", "uniform", "bernoulli", "bernoulli_", "dropout":
        check_both_devices(
            lambda g, name=name: SAMPLERS[name](pr, n, dtype, g.device, generator=g), generators
        )


@pytest.mark.cuda
@pytest.mark.parametrize("doublings", range(8))
def test_every_length_of_jump(doublings):
    n = (100 * STRETCH << doublings) + 11
    check_both_devices(
        lambda g: pr.randint(0, 1000, n, dtype="int32", generator=g),
        pair(doublings, "paddle_cpu", 5),
    )


@pytest.mark.cuda
@pytest.mark.parametrize("n", [2**24, 2**26 + 1, 10 * 2**24])
def test_shuffles_long_enough_to_reject(n):
    check_both_devices(lambda g: pr.randperm(n, dtype="int32", generator=g), pair(n, "paddle_cpu"))


@pytest.mark.cuda
@pytest.mark.parametrize("stream", ["paddle_cpu", "paddle_gpu"])
def test_a_batch_is_successive_calls(stream):
    on_cpu, on_cuda = pair(1, stream, card="V100")
    expected = torch.stack([pr.randperm(50, generator=on_cpu) for _ in range(6)])
    same(pr.randperm(50, batch=(2, 3), generator=on_cuda), expected.view(2, 3, 50))


@pytest.mark.cuda
@pytest.mark.parametrize("stream", ["paddle_gpu", "paddle_hip"])
@given(
    seeds,
    st.integers(0, 7),
    st.integers(0, 400_000),
    st.sampled_from([(40, 1024), (1, 256), (3, 1000)]),
    st.sampled_from(FLOATS),
)
def test_a_cards_stream_on_the_cpu_is_exact(stream, seed, shift, n, card, dtype):
    generators = pair(seed, stream, card=card)
    check_both_devices(lambda g: pr.randperm(shift, generator=g), generators)
    for name in "randint", "uniform", "bernoulli", "bernoulli_", "dropout", "randperm":
        check_both_devices(
            lambda g, name=name: SAMPLERS[name](pr, n, dtype, g.device, generator=g), generators
        )


@pytest.mark.cuda
@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 4e-6), (torch.float64, 1e-14)])
@pytest.mark.parametrize("seed", [0, 5])
@pytest.mark.parametrize(
    ("name", "float64_bound"),
    [("gaussian", None), ("exponential", 4e-6), ("truncated_normal", 4e-6)],
)
def test_paddle_gpu_on_the_cpu_is_close(name, float64_bound, seed, dtype, bound):
    results = []
    for device in "cpu", "cuda":
        pr.seed(1, "paddle_gpu", "A100")
        options = {"seed": seed, "stream": "paddle_gpu", "card": "A100", "dtype": dtype}
        results.append(getattr(pr, name)(2**24, device=device, **options).cpu())
    error = (results[0] - results[1]).abs().max().item()
    print(f"largest difference: {name} {dtype} seed={seed} {error:.2g}")
    assert error <= (float64_bound or bound)


@pytest.mark.cuda
@pytest.mark.parametrize(("low", "high"), [(0, 63.9), (4001, 10**6)])
def test_paddle_gpu_poisson_on_the_cpu(low, high):
    x = torch.linspace(low, high, 2**24)
    on_cpu, on_cuda = (
        pr.poisson(x.to(g.device), generator=g).cpu() for g in pair(1, "paddle_gpu", card="A100")
    )
    print(f"unequal counts from rate {low} to {high}: {(on_cpu != on_cuda).sum()} of {len(x)}")
    assert (on_cpu != on_cuda).double().mean() < 1e-6
    assert (on_cpu - on_cuda).abs().max() <= 1


def test_paddle_gpu_poisson_does_not_saturate(device):
    x = torch.full((100,), 1e12, dtype=torch.float64, device=device)
    counts = pr.poisson(x, generator=pr.Generator(1, "paddle_gpu"))
    assert ((counts - 1e12).abs() < 6e6).all()


@pytest.fixture(scope="module")
def curand():
    return ReferenceKernels()


@pytest.mark.cuda
@pytest.mark.parametrize("shift", range(4))
def test_against_curand_itself(shift, curand):
    def generator():
        made = pr.Generator(9, "paddle_gpu", (2**13, 2048), "cuda")
        pr.randperm(4 + shift, generator=made)
        return made

    rates = torch.tensor(np.geomspace(0.01, 1e7, 2**23), device="cuda")
    for x in rates, rates.float():
        counts = pr.poisson(x, generator=generator())
        assert counts.dtype == x.dtype
        same(counts.double(), curand.poisson(x, 9, 8 + shift))
    for dtype in torch.float32, torch.float64:
        expected = curand.gaussian(2**24, dtype, 0, 1, 9, 8 + shift, threads=2**24)
        same(pr.gaussian(2**24, dtype=dtype, generator=generator()), expected)


@pytest.mark.cuda
@pytest.mark.parametrize("stream", ["paddle_cpu", "paddle_gpu", "portable"])
def test_a_sequence_goes_on_across_devices(stream):
    def draws(generator):
        return pr.randint(0, 10**6, 400_000, generator=generator)

    moving, staying = (pr.Generator(1, stream, device="cuda") for _ in range(2))
    pr.seed(1, stream, staying.card)
    for device in "cuda", "cpu", "cuda", "cpu":
        expected = draws(staying)
        same(draws(moving.to(device)), expected)
        same(pr.randint(0, 10**6, 400_000, device=device), expected)
    loaded = pr.Generator(0)
    loaded.load_state_dict(staying.state_dict())
    same(pr.randint(0, 10**6, 400_000, generator=loaded, device="cuda"), draws(staying))
    same(pr.randint(0, 10**6, 400_000, generator=staying, device="cpu"), draws(loaded))


@pytest.mark.cuda
def test_paddle_has_a_generator_for_each_device():
    pr.seed(1)
    mixed = [pr.uniform(5, device=device) for device in ("cpu", "cuda", "cpu", "cuda")]
    for start, stream, device in (0, "paddle_cpu", "cpu"), (1, "paddle_gpu", "cuda"):
        pr.seed(1, stream)
        for values in mixed[start::2]:
            same(values, pr.uniform(5, device=device))


def test_per_op_seeds_leave_the_generators_alone(device):
    pr.seed(1)
    before = pr.get_rng_state()
    x = ramp(50, 1, device=device)
    for _ in range(2):
        same(pr.dropout(x, seed=pr.seed_tensor(-7, device=device)), pr.dropout(x, seed=-7))
        same(torch.ops.paddle_rng.randperm_raw(9, 3, device=device), pr.randperm(9, seed=3))
        same(
            torch.ops.paddle_rng.randint_raw(0, 9, [9], 3, device=device),
            pr.randint(0, 9, 9, seed=3),
        )
    after = pr.get_rng_state()
    same(after["generator"], before["generator"])
    assert not any(after["cuda_offsets"])
