"""A routed call takes what torch's takes, and refuses the rest with torch's error.

Stock torch is the oracle: each call is made before and after the take-over.
"""

import itertools
import math
import warnings

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, INTEGERS

import paddle_rng as pr

pytestmark = pytest.mark.every_torch

DTYPES = [*FLOATS, *INTEGERS, torch.complex64, torch.complex128, torch.float8_e4m3fn]
INF, NAN, LEAST, GREATEST = math.inf, math.nan, -(2**63), 2**63 - 1


def outcome(call):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = call()
    except Exception as error:
        return type(error), str(error).partition("\n")[0]
    return [
        (each.dtype, each.shape, each.layout, each.layout == torch.strided and each.stride())
        for each in (result if isinstance(result, tuple) else [result])
    ]


def assert_as_in_torch(calls):
    calls = dict(calls)
    stock = {name: outcome(call) for name, call in calls.items()}
    pr.take_over_torch()
    routed = {name: outcome(call) for name, call in calls.items()}
    unlike = [f"{n}: {stock[n]} became {routed[n]}" for n in calls if stock[n] != routed[n]]
    assert not unlike, "\n".join(unlike)


FILLS = {
    "normal_": [(), (1, 0), (0, -1), (INF, 1), (NAN, 1), (0, INF), (0, NAN), (1e30, 1)],
    "uniform_": [(), (2, 2), (3, 2), (1, 1 + 1e-9), (-INF, 0), (0, NAN), (-3e38, 3e38), (0, 7e4)],
    "exponential_": [(), (0,), (-1,), (INF,), (NAN,), (1e-6,)],
    "cauchy_": [(), (0, 0), (0, -1)],
    "log_normal_": [(), (0, 0), (0, -1)],
    "geometric_": [(0.3,), (0,), (1,), (NAN,)],
    "bernoulli_": [(), (0,), (1,), (1.5,), (NAN,)],
    "random_": [
        *[(), (0,), (1,), (2,), (200,), (2**40,), (5, 5), (6, 5), (-3, 3), (-3, None), (1, None)],
        *[(LEAST, None), (LEAST, GREATEST), (2**24 + 1, 2**24 + 9), (0, 257), (0, 2**53 + 9)],
    ],
}


@pytest.mark.parametrize("name", FILLS)
def test_fills_in_every_dtype(name):
    def fill(dtype, shape, arguments):
        return lambda: getattr(torch.empty(shape, dtype=dtype), name)(*arguments)

    cases = itertools.product(DTYPES, [(), (3, 2), (0, 2)], FILLS[name])
    assert_as_in_torch((case, fill(*case)) for case in cases)


@pytest.mark.parametrize("name", FILLS)
def test_fills_of_odd_tensors(name):
    tensors = {
        "expanded": lambda: torch.empty(1).expand(3),
        "a leaf": lambda: torch.empty(3, requires_grad=True),
        "not a leaf": lambda: torch.empty(3, requires_grad=True) * 2,
        "negated": lambda: torch.empty(3, dtype=torch.complex64).conj().imag,
        "sparse": lambda: torch.eye(3).to_sparse(),
        "meta": lambda: torch.empty(3, device="meta"),
        "many axes": lambda: torch.empty([1] * 40 + [2]),
    }
    assert_as_in_torch(
        (kind, lambda make=make: getattr(make(), name)(*FILLS[name][0]))
        for kind, make in tensors.items()
    )


def test_factories():
    calls = {}
    for dtype, n in itertools.product(DTYPES, [-1, 0, 1, 100, 258, 2049, 2050]):
        if dtype not in (torch.uint16, torch.uint32, torch.uint64):  # We take these as well.
            calls["randperm", dtype, n] = lambda n=n, d=dtype: torch.randperm(n, dtype=d)
        calls["randint", dtype, n] = lambda n=n, d=dtype: torch.randint(n, (2,), dtype=d)
    calls["into a strided out"] = lambda: torch.randperm(3, out=torch.empty(6).long()[::2])
    calls["into an out of another size"] = lambda: torch.randperm(3, out=torch.empty(2, 4).long())
    calls["a negative size"] = lambda: torch.randn(-1)
    assert_as_in_torch(calls)


def _ones(*shape, dtype=None):
    return torch.ones(shape, dtype=dtype)


def _of(*values):
    return torch.tensor(values)


TENSOR_CALLS = [
    lambda: torch.normal(_ones(2, 1), _ones(3)),
    lambda: torch.normal(_ones(2), _ones(3)),
    lambda: torch.normal(_ones(2), -1.0),
    lambda: torch.normal(_ones(2), 0.0),
    lambda: torch.normal(0.0, _of(1.0, -1.0)),
    lambda: torch.normal(_of(INF, NAN), 1.0),
    lambda: torch.normal(_ones(2), _ones(2, dtype=torch.float64)),
    lambda: torch.normal(_ones(2, dtype=torch.complex64), 1.0),
    lambda: torch.normal(0.0, _ones(2, dtype=torch.complex64)),
    lambda: torch.normal(_ones(2, dtype=torch.int64), 1.0),
    lambda: torch.normal(_ones(), _ones()),
    lambda: torch.normal(_ones(0), _ones(0)),
    lambda: torch.normal(_ones(3, 2).T, 1.0),
    lambda: torch.normal(_ones(2), 1.0, out=torch.empty(2)),
    lambda: torch.normal(_ones(2), 1.0, out=torch.empty(2).double()),
    lambda: torch.normal(_ones(3), 1.0, out=torch.empty(2, 3)),
    lambda: torch.normal(_ones(3), 1.0, out=torch.empty(0)),
    lambda: torch.normal(_ones(3).long(), 1.0, out=torch.empty(3)),
    lambda: torch.normal(_ones(3), _ones(3), out=torch.empty(3).long()),
    lambda: torch.bernoulli(_ones(0).long()),
    lambda: torch.bernoulli(_of(0.5, 1.5)),
    lambda: torch.bernoulli(_of(NAN)),
    lambda: torch.bernoulli(_of(0, 1)),
    lambda: torch.bernoulli(_ones(2), out=torch.empty(0).bool()),
    lambda: _ones(2, 3).bernoulli_(_ones(2)),
    lambda: _ones(3).bernoulli_(_ones(2, 3)),
    lambda: _ones(3).byte().bernoulli_(_ones()),
    lambda: torch.poisson(_of(-1.0)),
    lambda: torch.poisson(_of(0.0, 1e9)),
    lambda: torch.poisson(_of(1, 2)),
    lambda: torch.poisson(_ones(3, 2).T.bfloat16()),
    lambda: torch._standard_gamma(_of(0.0, 1.0)),
    lambda: torch._standard_gamma(_of(1, 2)),
    lambda: torch._sample_dirichlet(_of(0.0, 1.0)),
    lambda: torch._sample_dirichlet(_ones(0, 3)),
    lambda: torch.binomial(_ones(2, 3), _ones(2, 3) / 2),
    lambda: torch.binomial(_ones(3).double(), _ones(3) / 2),
    lambda: torch.binomial(_ones(3).long(), _ones(3).long()),
    lambda: torch.multinomial(_ones(3), 0),
    lambda: torch.multinomial(_ones(3), 4),
    lambda: torch.multinomial(_ones(3), 4, replacement=True),
    lambda: torch.multinomial(_ones(), 1),
    lambda: torch.multinomial(_ones(2, 2, 2), 1),
    lambda: torch.multinomial(_ones(0, 3), 2),
    lambda: torch.multinomial(_ones(3, 0), 1),
    lambda: torch.multinomial(_ones(3).long(), 1),
    lambda: torch.multinomial(_ones(2, 3).half(), 2),
    lambda: torch.multinomial(_of(0.0, 0.0), 1),
    lambda: torch.multinomial(_of(0.0, 0.0), 2),
    lambda: torch.multinomial(_of(0.0, 0.0), 2, replacement=True),
    lambda: torch.multinomial(_of(0.0, 1.0, 0.0), 3),
    lambda: torch.multinomial(_of(-1.0, 1.0), 1),
    lambda: torch.multinomial(_of(NAN, 1.0), 2),
    lambda: torch.multinomial(_of(INF, 1.0), 2, replacement=True),
    lambda: torch.multinomial(_ones(3), 1, out=torch.empty(0)),
    lambda: torch.multinomial(_ones(3), 2, out=torch.empty(0).long()),
    lambda: torch.dropout(_ones(3), 1.5, True),
    lambda: torch.dropout(_ones(3), 1.0, True),
    lambda: torch.dropout(_ones(0), 0.5, True),
    lambda: torch.dropout(_ones(), 0.5, True),
    lambda: torch.dropout(_ones(3).long(), 0.5, True),
    lambda: torch.dropout(_ones(1).expand(3), 0.5, True),
    lambda: torch.dropout_(_ones(3).requires_grad_(), 0.5, True),
    lambda: torch.native_dropout(_ones(3), 0.5, None),
    lambda: torch.native_dropout(_ones(3), 0.5, False),
    lambda: torch.native_dropout(_ones(3), 1.0, True),
    lambda: torch.native_dropout(_ones(3), 1.5, True),
    lambda: torch.feature_dropout(_ones(3), 0.5, True),
    lambda: torch.feature_alpha_dropout(_ones(3), 0.5, True),
    lambda: torch.alpha_dropout(_ones(3).half(), 0.5, True),
    lambda: torch.alpha_dropout(_ones(3), -0.5, True),
    lambda: F.rrelu(-_ones(3), 0.5, 0.1, training=True),
    lambda: F.rrelu(-_ones(3), 0.5, 0.5, training=True),
    lambda: F.rrelu(-_ones(3).long(), training=True),
    lambda: F.rrelu(-_ones(3), training=False),
    lambda: F.scaled_dot_product_attention(_ones(2, 3), _ones(4, 3), _ones(4, 5), None, 0.5),
    lambda: F.scaled_dot_product_attention(_ones(2, 3), _ones(4, 2), _ones(4, 5), None, 0.5),
    lambda: F.scaled_dot_product_attention(_ones(2, 3), _ones(4, 3).half(), _ones(4, 5), None, 0.5),
    lambda: F.scaled_dot_product_attention(*[_ones(2, 2)] * 3, _ones(2, 2).long(), 0.5),
    lambda: F.scaled_dot_product_attention(*[_ones(2, 2)] * 3, None, 1.5),
    lambda: F.scaled_dot_product_attention(*[_ones(0, 2, 2)] * 3, None, 0.5),
    lambda: torch.nn.init.trunc_normal_(_ones(0)),
    lambda: torch.nn.init.trunc_normal_(torch.nn.Parameter(_ones(3).half())),
]


def test_calls_with_tensors():
    assert_as_in_torch((f"line {f.__code__.co_firstlineno}", f) for f in TENSOR_CALLS)


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.bernoulli(_ones(3), out=_ones(5)),
        lambda: torch.multinomial(_ones(3), 2, out=_ones(5).long()),
        lambda: torch.normal(_ones(3), _ones(3), out=_ones(5)),
        lambda: torch.randperm(3, out=_ones(5).long()),
    ],
)
def test_resizing_out_warns_where_torch_warns(call):
    def count_warnings():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call()
        return len(caught)

    expected = count_warnings()
    pr.take_over_torch()
    assert count_warnings() == expected


def test_a_complex_out_gets_complex_noise():
    def spread_of_parts():
        out = torch.empty(2**16, dtype=torch.complex64)
        return torch.view_as_real(torch.normal(_ones(2**16), 2.0, out=out)).std(0)

    expected = spread_of_parts()
    pr.take_over_torch()
    # Six standard errors of the difference.
    torch.testing.assert_close(spread_of_parts(), expected, rtol=6 / 2**8, atol=0)


def test_native_dropout_of_complex_values():
    pr.take_over_torch()
    x = torch.randn(99, dtype=torch.complex64)
    result, mask = torch.native_dropout(x, 0.5, True)
    assert 0 < mask.sum() < len(x)
    torch.testing.assert_close(result, 2 * x * mask)


def test_values_at_the_edges(device):
    pr.take_over_torch()

    def values(dtype, fill):
        return set(fill(torch.empty(4000, dtype=dtype, device=device)).tolist())

    assert values(torch.float32, lambda x: x.uniform_(2, 2)) == {2}
    assert values(torch.float32, lambda x: x.exponential_(INF)) == {0}
    assert values(torch.float32, lambda x: x.normal_(INF, 1)) == {INF}
    assert values(torch.bool, lambda x: x.random_()) == {False, True}
    assert values(torch.int8, lambda x: x.random_()) == set(range(128))
    assert values(torch.int8, lambda x: x.random_(-128, None)) == set(range(-128, 128))
    assert values(torch.bfloat16, lambda x: x.random_()) == set(range(257))
    beyond = values(torch.float32, lambda x: x.random_(2**24 + 1, 2**24 + 8))
    assert beyond == {2**24 + 2, 2**24 + 4, 2**24 + 6}
    whole = values(torch.int64, lambda x: x.random_(LEAST, None))
    assert min(whole) < LEAST // 2 and max(whole) > GREATEST // 2
    tokens = torch.multinomial(torch.tensor([0.0, 1e-40, 0.0, 1.0], device=device), 4).tolist()
    assert tokens[:2] == [3, 1] and sorted(tokens[2:]) == [0, 2]


def test_nested_tensors_are_dropped_from_the_global_source():
    pr.take_over_torch()
    for layout in torch.strided, torch.jagged:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            x = torch.nested.nested_tensor([_ones(2, 4), _ones(3, 4)], layout=layout)
        with pr.record_draws() as draws:
            F.dropout(x, 0.5)
        assert [(draw.operator, math.prod(draw.shape)) for draw in draws] == [("dropout", 20)]


@pytest.mark.parametrize("stream", ["portable", "paddle"])
@pytest.mark.parametrize(("mean", "std"), [(1, 1e-9), (1, 1e300), (1e9 + 0.5, 1), (-1e300, 1)])
def test_normal_has_the_precision_and_range_of_a_wider_out(mean, std, stream, device):
    """A parameter of 1 is a float32 tensor."""
    pr.take_over_torch()
    pr.seed(0, stream)
    given = [torch.ones(999, device=device) if each == 1 else each for each in (mean, std)]
    out = torch.normal(*given, out=torch.empty(999, dtype=torch.float64, device=device))
    pr.seed(0, stream)
    noise = torch.randn(999, dtype=torch.float64, device=device)
    torch.testing.assert_close(out, noise * std + mean, rtol=1e-15, atol=0)


CALLS_OF_TWO_TENSORS = {
    "normal": torch.normal,
    "normal, out": lambda a, b: torch.normal(a, 1.0, out=b),
    "binomial": torch.binomial,
    "bernoulli_": lambda a, b: a.bernoulli_(b),
    "bernoulli, out": lambda a, b: torch.bernoulli(a, out=b),
    "multinomial": lambda a, b: torch.multinomial(a.view(1), 1, out=b.view(1).long()),
    "rrelu": lambda a, b: torch.ops.aten.rrelu_with_noise(a, b, training=True),
}


@pytest.mark.cuda
@pytest.mark.parametrize("name", CALLS_OF_TWO_TENSORS)
@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_tensors_on_two_devices(name, shape, devices):
    def device_or_error():
        try:
            return CALLS_OF_TWO_TENSORS[name](
                *(torch.ones(shape, device=d) for d in devices)
            ).device
        except RuntimeError as error:
            return str(error)

    expected = device_or_error()
    # A call that is left to torch must not get torch's numbers.
    assert isinstance(expected, str) or "bernoulli" in name
    pr.take_over_torch()
    assert device_or_error() == expected
