"""Exported programs store the private operators, so those check their input like the rest."""

import contextlib
import math
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FLOATS, ROOT, STREAMS, ops, same

import paddle_rng as pr

DISTRIBUTIONS = [
    re.search(r'(?:\.name = |::kSpec, )"(\w+)"', path.read_text().partition("Spec kSpec")[2])[1]
    for path in sorted(ROOT.glob("csrc/core/distributions/*.h"))
]
REFUSALS = (TypeError, ValueError)
DTYPES = [*FLOATS, torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64, torch.complex64]
GOOD = {"shape": [4], "region": None, "parameters": [0.5, 1.0, -2.0, 2.0], "low": 0, "last": 3}


def draw(name, dtype, device, **changes):
    like, key = torch.ones(4, dtype=dtype, device=device), pr.key(1, device)
    return ops._draw_pure(like, name, *(GOOD | changes).values(), None, None, 0, None, key)


def with_tables(like, rows, shifts=None):
    return ops._sample(like, "uniform", *GOOD.values(), pr.key(1), *[None] * 5, 0, rows, shifts)


def sample(like, name, first=None, second=None):
    return ops._sample(like, name, *GOOD.values(), pr.key(1), first, second, None, None, None)


@pytest.mark.parametrize(
    ("name", "dtype", "changes", "message"),
    [
        ("gaussian", torch.uint8, {}, "dtype.*torch.uint8"),
        ("randint", torch.complex64, {}, "dtype.*torch.complex64"),
        ("dropout_mask", torch.float32, {}, "dtype.*torch.float32"),
        ("dropout", torch.float32, {"parameters": [0.5] * 4}, "'dropout_mask'"),
        ("zeta", torch.float32, {}, "'zeta'"),
        ("key", torch.int64, {"shape": [1]}, r"shape \[1\]"),
        ("randperm", torch.int64, {"last": 99}, "no permutation of 0 to 99"),
        ("randint", torch.int64, {"low": 9}, "from 9 to 3"),
        ("poisson", torch.float32, {"shape": [99]}, "input shape"),
        ("truncated_normal", torch.float32, {"parameters": [0, 1, 2, math.nan]}, "b=nan"),
        ("uniform", torch.float32, {"parameters": [0.0]}, "parameters"),
    ],
)
def test_bad_draws(name, dtype, changes, message, device):
    with pytest.raises(REFUSALS, match=message):
        draw(name, dtype, device, **changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops._apply_mask(x, x[:2].byte(), 0.5), "mask does not fit"),
        (lambda x: ops._apply_mask(x, x.byte().to_sparse(), 0.5), "mask must be"),
        (lambda x: ops._apply_mask(x, x.byte(), 1.5), r"p.*1\.5"),
        (lambda x: ops._derive_keys(x[:2].long(), x.long(), 5), "data does not fit"),
        (lambda x: ops._derive_keys(x[:2].long(), x[0].long(), 99), "domain 99"),
        (lambda x: sample(x, "poisson"), "needs its input"),
        (lambda x: sample(x, "poisson", x.double()), "x must have dtype"),
        (lambda x: sample(x, "exponential", x, x), "no parameter number 2"),
        (lambda x: sample(x, "gaussian", x[:3]), "mean must broadcast"),
        (lambda x: sample(x.long(), "randperm", x), "no parameter number 1"),
        (lambda x: with_tables(x, x.long().view(2, 2)), "does not fit a draw"),
        (lambda x: with_tables(x, x[None, :3]), "does not fit a draw"),
        (lambda x: with_tables(x, x[None, :3].long(), x[:3].long()), "does not fit a draw"),
        (lambda x: with_tables(x, None, x.long()), "cannot take those tables"),
        (lambda x: ops._sample_table(x, [4, 2], None, 2, 0, None, 0, None), "no table over 2"),
        (lambda x: ops._sample_table(x, [4, 2], None, 1, 9, None, 0, None), "bad hint 9"),
        (lambda x: ops._greatest_weights(x[:0]), "something to choose from"),
        (lambda x: ops._search_weights(x, x, x.double()), "do not fit the weights"),
        (lambda x: ops._word(x, 1), "dtype of like"),
        (lambda x: ops._next_seed(x, "unheard of", None), "unknown rng_name"),
    ],
)
def test_other_bad_calls(call, message, device):
    with pytest.raises(REFUSALS, match=message):
        call(torch.ones(4, device=device))


_integers = st.integers(-2, 5) | st.sampled_from([-(2**63), 2**31, 2**63 - 1])
_sizes = st.lists(st.integers(-1, 4), max_size=3)


@settings(max_examples=1500)
@given(
    name=st.sampled_from(DISTRIBUTIONS),
    dtype=st.sampled_from(DTYPES),
    stream=st.sampled_from(STREAMS),
    changes=st.fixed_dictionaries(
        {},
        optional={
            "shape": _sizes,
            "region": _sizes,
            "parameters": st.lists(st.floats(), min_size=4, max_size=4),
            "low": _integers,
            "last": _integers,
        },
    ),
)
def test_any_draw_is_made_or_leaves_the_state(name, dtype, stream, changes, device):
    generator = pr.Generator(1, stream, (108, 2048), device)
    before, like = generator.get_state(), torch.ones(4, dtype=dtype, device=device)
    request = (GOOD | changes).values()
    with contextlib.suppress(*REFUSALS):
        result = ops._draw_from(like, name, *request, stream, generator.card, generator.state)
        assert result.dtype == dtype
        return
    same(generator.get_state(), before)
