"""The library against docs/portable.md, at ordinary words and at chosen extreme ones."""

import itertools
import math

import mpmath
import numpy as np
import pytest
import scipy.stats
import torch
from support import FLOATS, ramp, same

import paddle_rng as pr
from streams import portable_model as model

KEY = (0x0123456789ABCDEF, 0xFEDCBA9876543210)
REALS = {torch.float32: np.float32, torch.float64: np.float64}
HUGE = 2**63 - 1
both_widths = pytest.mark.parametrize("dtype", REALS)


def as_key(words, device="cpu"):
    return torch.tensor(words, dtype=torch.uint64).view(torch.int64).to(device)


def as_words(key):
    return key.cpu().view(torch.uint64).tolist()


def agree(actual, expected):
    same(actual, torch.tensor(np.array(expected)).to(actual.dtype))


# From Random123's kat_vectors: counter, key, result.
@pytest.mark.parametrize(
    "line",
    [
        "0 0 0 0 0 0 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
        "ffffffff " * 6 + "408f276d 41c83b0e a20bc7c6 6d5451fd",
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
    ],
)
def test_philox_known_answers(line, device):
    halves = [int(text, 16) for text in line.split()]
    index, high, key, *expected = (halves[i] | halves[i + 1] << 32 for i in range(0, 10, 2))
    assert as_words(pr.fold_in(as_key([key, high ^ 5 << 56], device), index)) == expected
    assert model.block((key, high), 0, index) == expected


def test_keys(device):
    for seed in 0, 1, 1 + 2**32, 2**64 - 1:
        expected = model.block((seed, 0), 1, 0)
        assert as_words(pr.key(seed, device)) == expected
        assert as_words(pr.key(torch.tensor(seed, dtype=torch.uint64).to(device))) == expected
        generator = pr.Generator(seed, "portable", device=device)
        for call in range(3):
            assert as_words(pr.next_key(generator=generator)) == model.block((seed, 0), 2, call)
    key = as_key(KEY, device)
    assert as_words(pr.split(key, 3)) == [model.block(KEY, 4, i) for i in range(3)]
    minus_two = torch.tensor(-2, dtype=torch.int32, device=device)
    assert as_words(pr.fold_in(key, minus_two)) == model.block(KEY, 5, 2**64 - 2)
    same(pr.gaussian(9, seed=-3, stream="portable", device=device), pr.gaussian(9, key=pr.key(-3)))


def test_keys_from_the_cpu_generator_of_torch():
    words = np.random.RandomState(5).randint(0, 2**32, 4, dtype=np.uint32).tolist()
    a, b = words[0] << 32 | words[1], words[2] << 32 | words[3]
    torch.manual_seed(5)
    assert as_words(pr.next_key()) == model.block((a, 0), 3, b)


@pytest.mark.cuda
def test_keys_from_the_cuda_generator_of_torch():
    torch.manual_seed(5)
    for offset in 0, 4:
        assert as_words(pr.next_key("cuda")) == model.block((5, 0), 3, offset)
    assert torch.cuda.default_generators[0].get_offset() == 8


@pytest.mark.parametrize(
    ("low", "high"),
    [
        (0, 1),
        (-7, 1000),
        (0, 4_000_000),
        (0, 260_000_000),
        (0, 2**32),
        (0, 2**32 + 1),
        (0, 3 * 2**61),
        (-(2**63), 2**63),
    ],
)
def test_randint(low, high, device):
    expected = model.randint(KEY, range(3001), low, high)
    assert pr.randint(low, high, 3001, key=as_key(KEY, device)).tolist() == expected
    if high < 2**31:
        assert (
            pr.randint(low, high, 3001, dtype="int32", key=as_key(KEY, device)).tolist() == expected
        )


@both_widths
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("gaussian", (0.3, 1.7)),
        ("uniform", (-0.3, 1.7)),
        ("exponential", (0.3,)),
        ("gumbel", ()),
        ("cauchy", (0.3, 1.7)),
        ("log_normal", (0.3, 1.7)),
        ("log_normal", (0.0, 400.0)),
        ("log_normal", (-90.0, 9.0)),
        ("geometric", (0.3,)),
        ("geometric", (1e-12,)),
        ("geometric", (1.0,)),
        ("truncated_normal", (0.1, 0.7, -0.3, 1.9)),
        ("truncated_normal", (0.0, 1.0, -0.5, 0.4)),
        ("truncated_normal", (0.0, 1.0, 3.0, 3.2)),
        ("truncated_normal", (0.0, 2.0, -math.inf, -30.0)),
        ("truncated_normal", (0.0, 1.0, 0.5, 2.5)),
    ],
)
def test_real_samplers(name, parameters, dtype, device):
    actual = getattr(pr, name)(601, *parameters, dtype=dtype, key=as_key(KEY, device))
    agree(actual, getattr(model, name)(KEY, range(601), REALS[dtype], *parameters))


@both_widths
def test_masks(dtype, device):
    x, key = torch.full((601,), 0.3, dtype=dtype, device=device), as_key(KEY)
    agree(pr.dropout(x, 0.4, key=key), model.dropout(KEY, range(601), REALS[dtype], 0.3, 0.4))
    expected = model.bernoulli(KEY, range(601), REALS[dtype], 0.3)
    agree(pr.bernoulli(x, key=key), expected)
    agree(pr.bernoulli_(x, 0.3, key=key), expected)


@pytest.mark.parametrize("rate", [0, 1e-6, 0.5, 1, 9.99, 10, 63.5, 4001, 1e10, 1e16, 1e300])
def test_poisson(rate, device):
    x = torch.full((601,), rate, dtype=torch.float64, device=device)
    agree(pr.poisson(x, key=as_key(KEY)), model.poisson(KEY, range(601), rate))


@both_widths
@pytest.mark.parametrize("a", [1e-35, 1e-3, 0.5, 1, 2.5, 100, 1e8, 1e30])
def test_gamma_and_beta(a, dtype, device):
    x, key, real = torch.full((301,), a, dtype=dtype, device=device), as_key(KEY), REALS[dtype]
    agree(pr.gamma(x, key=key), model.gamma(KEY, range(301), real, a))
    for b in a, 0.7:
        agree(pr.beta(x, x.new_tensor(b), key=key), model.beta(KEY, range(301), real, a, b))


@both_widths
@pytest.mark.parametrize("width", [1, 3, 16, 21, 128, 301])
@pytest.mark.parametrize("scale", [1e-4, 0.02, 30])
def test_dirichlet(scale, width, dtype, device):
    x = (ramp(width, 1, dtype) + 0.1) * scale
    expected = [model.dirichlet(KEY, row, REALS[dtype], x.tolist()) for row in range(3)]
    agree(pr.dirichlet(x.to(device).expand(3, width), key=as_key(KEY)), expected)


BINOMIALS = [
    (0, 0.3),
    (1, 0.5),
    (9, 0),
    (9, 1),
    (19, 0.5),
    (20, 0.5),
    (99, 0.93),
    (1000, 0.3),
    (1e9, 9e-9),
    (1e9, 0.7),
    (2**53, 0.5),
    (1e300, 1e-299),
    (1e300, 0.1),
]


@pytest.mark.parametrize(("n", "p"), BINOMIALS)
def test_binomial(n, p, device):
    count, prob = torch.tensor([[n], [p]], dtype=torch.float64, device=device).repeat(1, 601)
    agree(pr.binomial(count, prob, key=as_key(KEY)), model.binomial(KEY, range(601), n, p))


@pytest.mark.parametrize(
    ("dtype", "shape"), [(torch.bfloat16, (8, -126)), (torch.float16, (11, -14))]
)
@pytest.mark.parametrize("x", [0.3, -1000.7, 1.0, 0.0, 6.1e-5, -1e-6, 1e-8, 1e-39, 65510.0, 3.4e38])
def test_stochastic_round(x, dtype, shape, device):
    given = torch.full((601,), x, device=device)
    expected = model.stochastic_round(KEY, range(601), given[0].item(), *shape)
    agree(pr.stochastic_round(given, dtype, key=as_key(KEY)), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    "settings",
    [
        (),
        (0,),
        (1e-3,),
        (0.7, 9),
        (30.0, 40, 0.5),
        (1.0, None, 0.2),
        (2.0, 0, 0.0),
        (3.0, 90, 0.8, 0.6),
    ],
)
def test_categorical(settings, dtype, device):
    logits = (pr.gaussian((12, 203), key=pr.key(1)) * 2).to(dtype)
    logits[:, ::7] = -math.inf
    expected = [model.categorical(KEY, i, row, *settings) for i, row in enumerate(logits.tolist())]
    assert pr.categorical(logits.to(device), *settings, key=as_key(KEY)).tolist() == expected


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial(replacement, device):
    weights = ramp(5 * 300, 7).view(5, 300)
    expected = [
        model.multinomial(KEY, i, w, 40, replacement) for i, w in enumerate(weights.tolist())
    ]
    assert pr.multinomial(weights.to(device), 40, replacement, key=as_key(KEY)).tolist() == expected


@pytest.mark.cuda
@pytest.mark.parametrize("top", [30, 1e4, 1e20])
def test_the_float32_shortcut_on_cuda_changes_no_count(top, request):
    n = 2**28 if request.config.getoption("--long") else 2**24
    x = torch.logspace(1, math.log10(top), n, dtype=torch.float64)
    assert torch.equal(pr.poisson(x.cuda(), key=pr.key(1)).cpu(), pr.poisson(x, key=pr.key(1)))


@pytest.mark.parametrize(
    "n", [1, 2, 7, 16, 17, 1024, 1025, 2**24 + 1, 2**30 + 1, 2**31, 2**31 + 1, 10**12, 2**61]
)
def test_randperm(n, device):
    count = min(n, 128 + 32 + 8 + 3)  # Each number of lanes that the CPU takes at once.
    for columns in range(count), range(n - count, n):
        region = (..., slice(columns.start, columns.stop))
        rows = pr.randperm(n, batch=3, key=as_key(KEY, device), region=region)
        assert rows.tolist() == [model.randperm(KEY, columns, n, row) for row in range(3)]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["gaussian", "exponential", "gumbel", "cauchy", "log_normal"])
def test_half_types_are_float32_rounded(name, dtype, device):
    draw = getattr(pr, name)
    same(draw(70001, dtype=dtype, key=pr.key(1, device)), draw(70001, key=pr.key(1)).to(dtype))


# Each takes concentrations, and has many values that are tiny, or next to 1.
AT_THE_EDGES = {
    "exponential": lambda a, **o: pr.exponential(a.shape, 1e6, dtype=a.dtype, **o),
    "exponential of a tensor": lambda a, **o: pr.exponential(
        a.shape, torch.full_like(a, 2**15), **o
    ),
    "log_normal": lambda a, **o: pr.log_normal(a.shape, -15, 2, dtype=a.dtype, **o),
    "gamma": pr.gamma,
    "strided gamma": lambda a, **o: pr.gamma(a.T, **o),
    "beta": lambda a, **o: pr.beta(a, a, **o),
    "dirichlet": pr.dirichlet,
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", AT_THE_EDGES)
def test_half_types_stay_inside_the_support(name, dtype, device):
    a = torch.full((20_001, 2), 0.125, dtype=dtype)
    expected = AT_THE_EDGES[name](a.float(), key=pr.key(1)).to(dtype)
    zero, one = torch.tensor([0, 1], dtype=dtype)
    assert dtype == torch.bfloat16 or (expected == 0).any()
    expected[expected == 0] = zero.nextafter(one)
    if name in ("beta", "dirichlet"):
        assert (expected == 1).any()
        expected[expected == 1] = one.nextafter(zero)
    same(AT_THE_EDGES[name](a.to(device), key=pr.key(1, device)), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_torchs_distributions_in_half_types_have_finite_densities(dtype, device):
    pr.take_over_torch()
    a = torch.full((20_001,), 0.125, dtype=dtype, device=device, requires_grad=True)
    x = torch.distributions.Beta(a, a).rsample()
    assert ((x > 0) & (x < 1)).all() and torch._standard_gamma(a).min() > 0
    assert torch.distributions.Beta(a.float(), a.float()).log_prob(x.float()).isfinite().all()


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint64])
def test_an_integer_count_that_float64_would_round(dtype, device):
    certain = torch.ones((), dtype=torch.float64, device=device)
    counts = torch.tensor([2**53, 2**53 + 1, torch.iinfo(dtype).max], dtype=dtype).to(device)
    assert pr.binomial(counts[:1], certain).tolist() == [2**53]
    if device == "cuda":
        assert pr.binomial(counts, certain).isnan().tolist() == [False, True, True]
    for count in counts[1:] if device == "cpu" else ():
        with pytest.raises(ValueError, match=r"no integer above 2\^53"):
            pr.binomial(count, certain)


def script(name, block, size):
    """A key, and indices of ``size`` elements, whose block is ``block``: Philox run backwards."""
    inverses = [pow(multiplier, -1, 2**32) for multiplier in model.MULTIPLIERS]
    for k0 in itertools.count():
        c = [block >> 32 * i & model.M32 for i in range(4)]
        for r in reversed(range(10)):
            x0, x2 = c[3] * inverses[0] & model.M32, c[1] * inverses[1] & model.M32
            x1 = c[0] ^ x2 * model.MULTIPLIERS[1] >> 32 ^ (k0 + r * model.KEY_STEPS[0]) & model.M32
            x3 = c[2] ^ x0 * model.MULTIPLIERS[0] >> 32 ^ r * model.KEY_STEPS[1] & model.M32
            c = [x0, x1, x2, x3]
        index, high = c[0] | c[1] << 32, c[2] | c[3] << 32
        if index < 2**60:
            return (k0, high ^ model.DOMAINS[name] << 56), range(index * size, (index + 1) * size)


def extreme_blocks(bits):
    words = [0, 1, 2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 2, 2**bits - 1]
    pairs = [first | second << bits for first, second in itertools.product(words, repeat=2)]
    return pairs if bits == 64 else [pair | pair << 64 for pair in pairs]


def scripted(name, block, dtype, device, *parameters):
    key, indices = script(name, block, 2 if dtype == torch.float64 else 4)
    region = slice(indices.start, indices.stop)
    values = getattr(pr, name)(
        HUGE, *parameters, dtype=dtype, key=as_key(key, device), region=region
    )
    return key, indices, values.cpu()


@pytest.mark.parametrize(("dtype", "reach"), [(torch.float32, 6.66), (torch.float64, 8.57)])
def test_extreme_gaussians_and_exponentials(dtype, reach, device):
    largest = 0
    for block in extreme_blocks(8 * dtype.itemsize):
        key, indices, values = scripted("gaussian", block, dtype, device)
        agree(values, model.gaussian(key, indices, REALS[dtype]))
        assert values.isfinite().all()
        largest = max(largest, values.abs().max().item())
        _, _, values = scripted("exponential", block, dtype, device)
        assert (values > 0).all() and values.isfinite().all()
    assert largest == pytest.approx(reach, abs=0.005)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 0), (0.1, 0.3), (100, 101), (-3e4, 3e4)])
def test_uniform_stays_below_max(low, high, dtype, device):
    for block in 0, 2**128 - 1:
        _, _, values = scripted("uniform", block, dtype, device, low, high)
        assert (values.double() >= low).all() and (values.double() < high).all()
        assert (values < high).all()


def test_extreme_bernoulli(device):
    for block, dtype, p in itertools.product([0, 2**128 - 1], REALS, [0, 1]):
        key, indices = script("bernoulli", block, 16 // dtype.itemsize)
        x = torch.full((len(indices),), p, dtype=dtype, device=device)
        region = slice(indices.start, indices.stop)
        same(pr.bernoulli(x, key=as_key(key), region=region, full_shape=HUGE), x)


@pytest.mark.parametrize("rate", [0, 1e-30, 0.999, 1, 9.999999, 10, 1e4, 1e300])
def test_extreme_poisson(rate, device):
    x = torch.full((1,), rate, dtype=torch.float64, device=device)
    for block in extreme_blocks(64):
        key, indices = script("poisson", block, 1)
        region = slice(indices.start, indices.stop)
        count = pr.poisson(x, key=as_key(key), region=region, full_shape=HUGE)
        with np.errstate(all="ignore"):
            agree(count, model.poisson(key, indices, rate))
        assert 0 <= count.item() <= rate + 20 * math.sqrt(rate) + 20 * (rate > 1e-20)


@pytest.mark.parametrize(("dtype", "reach"), [(torch.float32, 22.18), (torch.float64, 36.74)])
def test_extreme_words_of_the_other_inversions(dtype, reach, device):
    largest = 0
    for block in extreme_blocks(8 * dtype.itemsize):
        for name, parameters in (
            ("cauchy", ()),
            ("log_normal", ()),
            ("geometric", (0.3,)),
            ("gumbel", ()),
        ):
            key, indices, values = scripted(name, block, dtype, device, *parameters)
            agree(values, getattr(model, name)(key, indices, REALS[dtype], *parameters))
            assert values.isfinite().all() and (name != "geometric" or values.min() >= 1)
        largest = max(largest, values.max().item())
    assert largest == pytest.approx(reach, abs=0.005)


def scripted_element(name, block, device, *inputs, dtype=torch.float64):
    key, indices = script(name, block, 1)
    tensors = [torch.full((1,), x, dtype=dtype, device=device) for x in inputs]
    region = slice(indices.start, indices.stop)
    return (
        key,
        indices,
        getattr(pr, name)(*tensors, key=as_key(key), region=region, full_shape=HUGE),
    )


@pytest.mark.parametrize("a", [1e-3, 1, 1e8])
def test_extreme_gamma(a, device):
    for block in extreme_blocks(32):
        key, indices, value = scripted_element("gamma", block, device, a, dtype=torch.float32)
        agree(value, model.gamma(key, indices, np.float32, a))
        assert 0 < value.item() < a + 7 * math.sqrt(a) + 40


@pytest.mark.parametrize(("n", "p"), BINOMIALS)
def test_extreme_binomial(n, p, device):
    for block in extreme_blocks(64):
        key, indices, count = scripted_element("binomial", block, device, n, p)
        with np.errstate(all="ignore"):
            agree(count, model.binomial(key, indices, n, p))
        assert 0 <= count.item() <= n
        assert abs(count.item() - n * p) <= 20 * math.sqrt(n * p) + 20


def test_extreme_words_leave_exact_values_alone(device):
    for block, dtype in itertools.product([0, 2**128 - 1], [torch.bfloat16, torch.float16]):
        key, indices = script("stochastic_round", block, 4)
        options = {
            "key": as_key(key),
            "region": slice(indices.start, indices.stop),
            "full_shape": HUGE,
        }
        x = torch.tensor([1.5, torch.finfo(dtype).max, -math.inf, math.nan], device=device)
        same(pr.stochastic_round(x, dtype, **options), x.to(dtype))


def test_a_rejected_word_is_drawn_again(device):
    key, indices = script("randint", 0, 4)
    region = slice(indices.start, indices.stop)
    values = pr.randint(0, 1000, HUGE, key=as_key(key, device), region=region).tolist()
    assert values == model.randint(key, indices, 0, 1000) != [0] * 4


@both_widths
def test_error_of_the_normals(dtype):
    real, bits, count = REALS[dtype], 8 * dtype.itemsize, 4000
    values = pr.gaussian(2 * count, dtype=dtype, key=as_key(KEY)).tolist()

    def exact(w0, w1):
        radius = mpmath.sqrt(-2 * mpmath.log(float(model.open_unit(w0, real)))) * (-1) ** (w0 & 1)
        turn = mpmath.mpf(float(model.signed(w1, real))) / 4
        return [radius * mpmath.sinpi(turn), radius * mpmath.cospi(turn)][:: (-1) ** (w1 & 1)]

    with mpmath.workdps(30):
        expected = model.elements(KEY, "gaussian", range(2 * count), bits, exact, 2, 2)
        worst = max(abs(value / e - 1) for value, e in zip(values, expected, strict=True))
    assert worst < 2.5 * torch.finfo(dtype).eps


def check_hat(law, hat):
    """The hat is the model's, whose draws the library must match bit for bit."""
    a, b, shift, (top, bottom), is_in_squeeze = hat
    u = np.linspace(-0.4999, 0.4999, 40001)
    edge = 0.5 - abs(u)
    mass = law.pmf(np.floor((2 * a / edge + b) * u + law.mean() + shift))
    acceptance = mass * (a / edge**2 + b) * bottom / top
    assert acceptance.max() <= 1
    assert not is_in_squeeze(edge, acceptance).any()


@pytest.mark.parametrize("rate", [*np.linspace(10, 40, 61), *np.geomspace(40, 1e8, 20)])
def test_the_poisson_hat_and_squeeze_enclose_the_distribution(rate):
    check_hat(scipy.stats.poisson(rate), model.poisson_hat(rate))


@pytest.mark.parametrize("q", [1e-6, 0.1, 0.3, 0.45, 0.5])
def test_the_binomial_hat_and_squeeze_enclose_the_distribution(q):
    for mean in *np.linspace(10, 30, 41), *np.geomspace(30, 1e8, 12):
        n = math.ceil(mean / q)
        check_hat(scipy.stats.binom(n, q), model.binomial_hat(n * q, q))
