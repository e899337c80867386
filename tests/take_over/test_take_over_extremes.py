"""Each routed leaf at extreme parameters: what it takes, its warnings and errors, and its values.

Stock torch on the same device is the oracle.
"""

import itertools
import math
import warnings

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, ramp, run_python, same

import paddle_rng as pr

pytestmark = pytest.mark.every_torch

INF, NAN = math.inf, math.nan
SIZE = 4096
# Two sorted samples of one law are out of step by more places with probability 1e-10 (Smirnov).
SLACK = math.ceil(math.sqrt(SIZE * math.log(2 / 1e-10)))


def extremes(dtype):
    limits = torch.finfo(dtype)
    huge, tiny = [limits.max / 64, limits.max * 2, 1e300], [limits.tiny, 1e-300]
    return [NAN, INF, -INF, 0.0, -1.0, -1e-6, 0.3, 0.75, 1.0, 1.01, 40.0, *huge, -huge[1], *tiny]


def _fill(name):
    return lambda full, *parameters: getattr(full(0), name)(*parameters)


def _of_tensors(function):
    return lambda full, *parameters: function(*map(full, parameters))


def _rows(full, *columns):
    return torch.stack([full(each) for each in columns], 1)


# The number of parameters, and call(full, *parameters). full(value) makes a tensor of that value.
LEAVES = {
    **{name: (2, _fill(name)) for name in ("normal_", "uniform_", "cauchy_", "log_normal_")},
    **{name: (1, _fill(name)) for name in ("exponential_", "geometric_", "bernoulli_")},
    "normal": (2, _of_tensors(torch.normal)),
    "normal of a mean": (2, lambda full, mean, std: torch.normal(full(mean), std)),
    "normal of a std": (2, lambda full, mean, std: torch.normal(mean, full(std))),
    "bernoulli": (1, _of_tensors(torch.bernoulli)),
    "bernoulli into bool": (1, lambda full, p: full(0).bool().bernoulli_(full(p))),
    "poisson": (1, _of_tensors(torch.poisson)),
    "gamma": (1, _of_tensors(torch._standard_gamma)),
    "dirichlet": (1, lambda full, a: torch._sample_dirichlet(_rows(full, a, 2))[:, 0]),
    "binomial": (2, _of_tensors(torch.binomial)),
    "multinomial": (2, lambda full, *w: torch.multinomial(_rows(full, *w), 1)),
    "multinomial of all": (1, lambda full, w: torch.multinomial(_rows(full, 0, w, 0), 3)[:, 0]),
    "multinomial with replacement": (
        2,
        lambda full, *w: torch.multinomial(_rows(full, *w), 2, replacement=True)[:, 0],
    ),
    "native_dropout": (1, lambda full, p: torch.native_dropout(full(1), p, True)[0]),
    "rrelu": (2, lambda full, *bounds: F.rrelu(full(-1), *bounds, training=True)),
}
# On CUDA, a bad element of their tensors stops the device for the rest of the process.
ASSERTING = (
    *("normal", "normal of a std", "bernoulli", "bernoulli into bool", "poisson"),
    *("multinomial", "multinomial of all", "multinomial with replacement"),
)


def outcome(name, parameters, dtype, device):
    """The values or the error, and the warnings."""

    def full(value):
        return torch.full([SIZE], value, dtype=torch.float64, device=device).to(dtype)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = LEAVES[name][1](full, *parameters).cpu().flatten()
        except Exception as error:
            result = error
    return result, [each.category for each in caught]


def have_one_law(expected, got, dtype):
    """To within rounding. NaN sorts last, and so counts as a value of its own."""
    limits = torch.finfo(dtype)
    # In float32, torch's exponential function on CUDA is up to 105 steps off. Its Dirichlet divides
    # the least normal number by a sum.
    tolerance = {"rtol": (128 if dtype == torch.float32 else 4) * limits.eps}
    tolerance["atol"] = 16 * limits.tiny
    if 0 < expected.isnan().sum() < SIZE:
        # Infinities have met inside torch's kernel. Which become NaN depends on its order of steps.
        expected, got = (x.where(x.isfinite(), NAN) for x in (expected, got))

    def is_below(low, high):
        low, high = low.double().sort()[0][:-SLACK], high.double().sort()[0][SLACK:]
        return bool(((low <= high) | torch.isclose(low, high, **tolerance) | high.isnan()).all())

    return is_below(expected, got) and is_below(got, expected)


def in_dtype(parameters, dtype):
    return torch.tensor(parameters, dtype=torch.float64).to(dtype).tolist()


def has_meaning_in_torch(name, parameters, dtype, device):
    """Where it has none, the call must still be taken, but its values are not compared."""
    first = in_dtype(parameters, dtype)[0]
    if name in ("normal_", "normal of a mean") and device == "cpu" and torch.__version__ < "2.16":
        # Older CPU kernels round std to float16 first.
        return not (dtype == torch.float16 and parameters[1] == 2 * torch.finfo(dtype).max)
    if name == "geometric_" and device == "cuda":
        return not parameters[0] < 2**-24  # torch divides by log(1 - p), which rounds to zero.
    if name == "poisson":
        return not first >= 2**32  # torch's count overflows an integer.
    if name == "gamma":
        return not -2 / 3 < first < 0  # torch raises a uniform to a negative power.
    if name == "dirichlet":
        return not (first < 0 or first == INF)  # torch's shares need not sum to 1.
    return True


def is_missing_kernel(result):
    return isinstance(result, Exception) and "not implemented for" in str(result)


def shown(result, categories):
    if isinstance(result, Exception):
        return f"{result!r:.150} {categories}"
    return f"quantiles {result.double().sort()[0][SIZE // 10 :: SIZE // 5].tolist()} {categories}"


def is_safe_in_torch(name, parameters, dtype, device):
    held = in_dtype(parameters, dtype)
    if name == "binomial" and math.isnan(held[0]):
        return not 0 < held[1] < 1  # torch's loop would never end.
    if device == "cuda" and name in ASSERTING:
        return not isinstance(outcome(name, held, torch.float64, "cpu")[0], Exception)
    return True


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", LEAVES)
def test_a_leaf_at_extreme_parameters(name, dtype, device):
    every = itertools.product(extremes(dtype), repeat=LEAVES[name][0])
    cases = [(name, each, dtype, device) for each in every]
    cases = [case for case in cases if is_safe_in_torch(*case)]
    stock = [outcome(*case) for case in cases]
    pr.take_over_torch()
    unlike = []
    for case, (expected, expected_warnings) in zip(cases, stock, strict=True):
        if is_missing_kernel(expected):
            continue
        got, got_warnings = outcome(*case)
        agrees = type(got) is type(expected) and got_warnings == expected_warnings
        if agrees and isinstance(got, torch.Tensor) and has_meaning_in_torch(*case):
            agrees = got.dtype == expected.dtype and have_one_law(expected, got, dtype)
        if not agrees:
            before, after = shown(expected, expected_warnings), shown(got, got_warnings)
            unlike.append(f"{case[1]}: {before} became {after}")
    assert not unlike, f"{len(unlike)} of {len(cases)} differ:\n" + "\n".join(unlike[:30])


def test_overflowed_parameters_give_their_limits(device):
    pr.take_over_torch()
    rates = torch.tensor([1e30, INF], device=device)
    same(torch.poisson(rates), rates)
    shares = torch._sample_dirichlet(torch.tensor([[INF, 1.0], [-1.0, 1.0]]))
    torch.testing.assert_close(shares, torch.eye(2))


def test_paddles_poisson_refuses_an_infinite_rate_at_which_it_would_never_return():
    pr.take_over_torch()
    pr.seed(1, "paddle_cpu")
    with pytest.raises(ValueError, match="inf"):
        torch.poisson(torch.tensor([INF]))


# torch's call, ours, a valid input, and values that only torch's takes.
NEIGHBOURS = {
    "poisson": (torch.poisson, pr.poisson, 40, [INF]),
    "gamma": (torch._standard_gamma, pr.gamma, 3, [0, -1, INF, NAN]),
    "binomial count": (
        lambda x: torch.binomial(x, torch.full_like(x, 0.7)),
        lambda x: pr.binomial(x, torch.full_like(x, 0.7)),
        256,
        [-1, 2.5, INF, NAN],
    ),
    "binomial prob": (
        lambda x: torch.binomial(torch.full_like(x, 50), x),
        lambda x: pr.binomial(torch.full_like(x, 50), x),
        1,
        [-0.1, 1.1, INF, NAN],
    ),
    "normal mean": (lambda x: torch.normal(x, 2.0), lambda x: pr.gaussian_like(x, x, 2), 9, [INF]),
    "normal std": (lambda x: torch.normal(2.0, x), lambda x: pr.gaussian_like(x, 2, x), 9, [INF]),
    "bernoulli": (torch.bernoulli, pr.bernoulli, 1, [0]),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_an_odd_element_leaves_the_others_their_numbers(name, dtype, device):
    routed, ours, top, odd_values = NEIGHBOURS[name]
    pr.take_over_torch()
    valid = ramp(10_001, top, dtype, device)
    valid[valid == 0] = top
    is_odd = torch.arange(len(valid), device=device) % 7 == 0
    torch.manual_seed(0)
    expected = ours(valid)
    for value in odd_values:
        torch.manual_seed(0)
        same(routed(valid.masked_fill(is_odd, value))[~is_odd], expected[~is_odd])


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.empty(2).random_(0, 2**30),
        lambda: torch.empty(2, dtype=torch.bfloat16).random_(-300, None),
        lambda: torch.randint(3000, [2], dtype=torch.float16),
    ],
)
def test_bounds_that_the_dtype_cannot_hold_warn_at_each_call(call):
    def messages():
        with pytest.warns(UserWarning, match="out of bounds") as caught:
            call(), call()
        return [str(each.message) for each in caught]

    expected = messages()
    pr.take_over_torch()
    assert messages() == expected


_FAILS_ON_CUDA = """
import sys, torch, paddle_rng as pr
from math import inf, nan
if sys.argv[1] != "stock":
    pr.take_over_torch()
if sys.argv[1] == "paddle":
    pr.seed(1)
call = eval("lambda x: " + sys.argv[2])
x = torch.full([3, 1001], 0.5, device="cuda")
call(x).cpu()
x[-1, -1] = eval(sys.argv[3])
try:
    call(x).cpu()
except RuntimeError as error:
    print("refused:", error)
"""


@pytest.mark.cuda
@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "call", "bad"),
    [
        ("torch", "torch.multinomial(x, 1)", "nan"),
        ("torch", "torch.multinomial(x, 2, True)", "-1"),
        ("torch", "torch.multinomial(x[:, -1:], 1)", "0"),
        ("paddle", "torch.multinomial(x, 2)", "inf"),
        ("torch", "torch.bernoulli(x)", "1.5"),
        ("torch", "x.bool().T.bernoulli_(x.T)", "nan"),
        ("torch", "torch.poisson(x)", "-1"),
        ("torch", "torch.normal(0.0, x)", "-1"),
    ],
)
def test_a_bad_element_is_an_error_on_cuda(source, call, bad):
    """Each needs a process, since an assertion in a kernel ends all work on the device."""
    for each in "stock", source:
        assert "refused:" in run_python("-c", _FAILS_ON_CUDA, each, call, bad), each
