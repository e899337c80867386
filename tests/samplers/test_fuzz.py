"""Whatever the arguments, a right result or a clear error."""

import collections
import contextlib
import functools
import math

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from support import FLOATS, STREAMS, ops, same

import paddle_rng as pr

REFUSAL = (ValueError, TypeError)
int64 = st.integers(-(2**63), 2**63 - 1)
integers = st.integers(-3, 40) | st.integers(-(2**64), 2**65)
scalars = st.floats() | st.floats(-3, 3) | st.floats(0, 1)
shapes = st.lists(st.integers(-1, 9) | st.sampled_from([0, 1, 257]), max_size=3).filter(
    lambda shape: math.prod(shape) < 10**5
)
dtypes = st.sampled_from([*FLOATS, torch.int32, torch.int64, torch.bool, torch.complex64, None])


@st.composite
def views(draw, dtypes=st.sampled_from(FLOATS)):  # noqa: B008
    """A function from a device to a buffer and a view of it, perhaps misaligned or overlapping."""
    shape = draw(st.lists(st.integers(0, 11), max_size=3))
    strides = draw(st.none() | st.tuples(*[st.sampled_from([0, 1, 2, 13, 150])] * len(shape)))
    offset, dtype = draw(st.integers(0, 9)), draw(dtypes)

    def make(device):
        buffer = (torch.arange(5000) % 17 / 16).to(dtype).to(device)
        return buffer, buffer.as_strided(shape, strides or torch.empty(shape).stride(), offset)

    return make


@st.composite
def generators(draw):
    arguments = (
        draw(int64),
        draw(st.sampled_from(STREAMS)),
        draw(st.sampled_from([(1, 256), (40, 1024)])),
    )
    return lambda device: pr.Generator(*arguments, device=device)


_outcomes = collections.Counter()


def attempt(call, generator):
    """The result, or None after a refusal that has left the generator alone."""
    before = generator.get_state()
    try:
        result = call(generator=generator)
    except REFUSAL:
        same(generator.get_state(), before)
        result = None
    _outcomes["refused" if result is None else "served"] += 1
    return result


def often_served(test):
    """A property of results holds trivially if the calls are refused, so a tenth must not be."""

    @functools.wraps(test)
    def counted(*args, **kwargs):
        _outcomes.clear()
        test(*args, **kwargs)
        assert _outcomes["served"] > _outcomes.total() / 10, _outcomes

    return counted


@often_served
@given(integers, integers | st.integers(1, 2**40), shapes, st.booleans(), dtypes, generators())
def test_randint(device, low, width, shape, has_dtype, dtype, make):
    high, dtype = low + width, dtype if has_dtype else None
    values = attempt(lambda **o: pr.randint(low, high, shape, dtype=dtype, **o), make(device))
    if values is not None:
        assert list(values.shape) == shape
        assert all(low <= value < high for value in values.flatten().tolist())


@often_served
@given(
    st.integers(-2, 3000),
    st.none() | st.lists(st.integers(-1, 3), max_size=2),
    dtypes,
    generators(),
)
def test_randperm(device, n, batch, dtype, make):
    rows = attempt(lambda **o: pr.randperm(n, batch=batch, dtype=dtype, **o), make(device))
    if rows is not None:
        assert (rows.sort().values == torch.arange(n, device=device)).all()


# Chance seldom makes all of a sampler's parameters valid at once, so some keep these values.
USUAL = {
    "gaussian": (0.5, 2.0),
    "uniform": (-1.0, 50.0),
    "exponential": (0.3,),
    "truncated_normal": (0.25, 0.5, -1.0, 41.0),
    "cauchy": (0.5, 2.0),
    "log_normal": (0.5, 2.0),
    "geometric": (0.1,),
    "gamma": (2.5,),
    "beta": (0.5, 3.0),
    "binomial": (40.0, 0.3),
    "dirichlet": ([0.5, 1.0, 7.0],),
}
four_flags = st.lists(st.sampled_from([True, True, False]), min_size=4, max_size=4)


def mixed(usual, parameters, flags):
    return [a if flag else b for a, b, flag in zip(usual, parameters, flags, strict=False)]


@pytest.mark.parametrize("name", ["gaussian", "uniform", "exponential", "truncated_normal"])
@often_served
@given(
    shapes,
    st.lists(scalars, min_size=4, max_size=4),
    four_flags,
    st.sampled_from(FLOATS) | dtypes,
    generators(),
)
def test_real_factories(name, device, shape, parameters, keep_usual, dtype, make):
    generator, parameters = make(device), mixed(USUAL[name], parameters, keep_usual)
    values = attempt(lambda **o: getattr(pr, name)(shape, *parameters, dtype=dtype, **o), generator)
    if values is None or generator.stream != "portable":
        return
    assert list(values.shape) == shape and not values.isnan().any()
    values = torch.view_as_real(values) if values.is_complex() else values
    dtype, values = values.dtype, values.double()
    if name == "uniform" and parameters[0] == parameters[1]:
        assert (values == torch.tensor(parameters[0], dtype=torch.float64).to(dtype)).all()
    elif name == "uniform":
        assert ((values >= parameters[0]) & (values < parameters[1])).all()
    if name == "truncated_normal":
        assert ((values >= parameters[2]) & (values <= parameters[3])).all()


@often_served
@given(st.lists(scalars, max_size=40), st.sampled_from(FLOATS), generators())
def test_poisson_at_any_rate(device, rates, dtype, make):
    x = torch.tensor(rates, dtype=torch.float64).abs().to(dtype).to(device)
    counts = attempt(lambda **o: pr.poisson(x, **o), make(device))
    if counts is not None:
        sound = x.isfinite() & (x < torch.finfo(dtype).max / 2)
        rate, counts = x[sound].double(), counts[sound].double()
        assert (
            (counts - rate).abs() <= 12 * rate.sqrt() + 12 + rate * torch.finfo(dtype).eps
        ).all()
        assert (counts == counts.floor()).all() and (counts >= 0).all()


@pytest.mark.parametrize("name", ["poisson", "bernoulli", "dropout"])
@given(views(), st.none() | st.integers(0, 9), generators())
def test_any_view_in_and_an_overlapping_one_out(name, device, view, out_offset, make):
    buffer, x = view(device)
    expected = getattr(pr, name)(
        x.clone(memory_format=torch.contiguous_format), generator=make(device)
    )
    out = None if out_offset is None else buffer[out_offset:][: x.numel()].view(x.shape)
    same(getattr(pr, name)(x, generator=make(device), out=out), expected)


@pytest.mark.parametrize(
    "name", ["normal_", "uniform_", "exponential_", "truncated_normal_", "bernoulli_"]
)
@often_served
@given(views(st.sampled_from([*FLOATS, torch.int32])), generators())
def test_filling_any_view_touches_nothing_else(name, device, view, make):
    (buffer, x), (expected, same_view) = view(device), view(device)
    if attempt(lambda **o: getattr(pr, name)(x, **o), make(device)) is not None:
        same_view.copy_(getattr(pr, name)(x.new_empty(x.shape), generator=make(device)))
    same(buffer, expected)


@often_served
@given(views(st.sampled_from([torch.int32, torch.int64])), generators())
def test_randint_into_any_view(device, view, make):
    (buffer, x), (expected, same_view) = view(device), view(device)
    if attempt(lambda **o: pr.randint(0, 99, x.shape, out=x, **o), make(device)) is not None:
        same_view.copy_(pr.randint(0, 99, x.shape, generator=make(device)))
    same(buffer, expected)


@given(st.lists(st.integers(-50, 50) | int64, max_size=7), st.lists(st.integers(0, 30), max_size=2))
def test_raw_regions(device, region, shape):
    index = tuple(slice(*region[i : i + 3]) for i in range(0, len(region), 3))
    try:
        part = ops.uniform(shape, key=pr.key(1, device), region=region)
    except (*REFUSAL, RuntimeError):
        assert len(region) % 3 or len(index) > len(shape) or any(each.step < 1 for each in index)
    else:
        assert part.tolist() == pr.uniform(shape, key=pr.key(1)).numpy()[index].tolist()


EXTREMES = [0.0, -0.0, 5e-324, 1e-45, 1e-38, 1e-20, 1 - 2**-53, 1.0, 2.0**24, 2.0**53, 1e38, 1e308]
elements = st.sampled_from([*EXTREMES, math.inf]) | st.floats(0, 1) | st.integers(0, 99) | scalars


@st.composite
def tensors(draw, shapes=((), (1,), (3,), (2, 1), (2, 3), (2, 0), (2, 130))):
    """Of a few values, so that all of them are often valid, and of shapes that often broadcast."""
    shape = draw(st.sampled_from(shapes))
    palette = torch.tensor(draw(st.lists(elements, min_size=1, max_size=3)), dtype=torch.float64)
    picks = torch.arange(math.prod(shape)).view(shape) % len(palette)
    return palette[picks].to(draw(st.sampled_from(FLOATS)))


def on_cpu_and(device, call, arguments):
    """The CPU's result, or None if it refuses. Only the CPU looks at elements."""
    result = attempt(lambda **o: call(*arguments, **o), pr.Generator(1, "portable"))
    if result is not None:
        moved = [each.to(device) if torch.is_tensor(each) else each for each in arguments]
        same(call(*moved, generator=pr.Generator(1, "portable", device=device)), result)
    return result


def of_shape(sampler):
    return lambda *parameters, **options: sampler((2, 3), *parameters, **options)


# The sampler, and what holds of its values.
SUPPORTS = {
    "gaussian": (of_shape(pr.gaussian), lambda x, mean, std: ~x.isnan()),
    "uniform": (of_shape(pr.uniform), lambda x, min, max: (x < max) | (min == max)),
    "exponential": (of_shape(pr.exponential), lambda x, lam: x >= 0),
    "truncated_normal": (of_shape(pr.truncated_normal), lambda x, *p: (x >= p[2]) & (x <= p[3])),
    "cauchy": (of_shape(pr.cauchy), lambda x, median, sigma: ~x.isnan()),
    "log_normal": (of_shape(pr.log_normal), lambda x, mean, std: x >= 0),
    "geometric": (of_shape(pr.geometric), lambda x, p: (x >= 1) & (x == x.floor())),
    "gamma": (pr.gamma, lambda x, concentration: x >= 0),
    "beta": (pr.beta, lambda x, a, b: (x >= 0) & (x <= 1)),
    "binomial": (pr.binomial, lambda x, n, p: (x >= 0) & (x <= n) & (x == x.floor())),
    "dirichlet": (pr.dirichlet, lambda x, _: ((x.sum(-1) - 1).abs() < 0.02) | (x.numel() == 0)),
}


@pytest.mark.parametrize("name", SUPPORTS)
@often_served
@given(st.lists(tensors(), min_size=4, max_size=4), four_flags)
@example([torch.tensor([-1e38, 0.0, 40.0])] * 4, [True, True, False, True])
def test_any_tensors_as_parameters(name, device, parameters, keep_usual):
    sampler, is_in_support = SUPPORTS[name]
    parameters = mixed(map(torch.tensor, USUAL[name]), parameters, keep_usual)
    values = on_cpu_and(device, sampler, parameters)
    if values is not None:
        assert is_in_support(values.double(), *(each.double() for each in parameters)).all()


shares = st.floats(0, 1) | elements | tensors()
# The first kind is finite, and has positive weights at its even places.
rows = (
    tensors([(3,), (2, 3), (2, 130)]).map(
        lambda x: x.nan_to_num().abs().clamp(max=99) + (torch.arange(x.shape[-1]) % 2 == 0)
    )
    | tensors()
)


@often_served
@given(rows, st.booleans(), st.tuples(elements | tensors(), integers, shares, shares), four_flags)
def test_a_token_is_one_that_may_be_chosen(device, logits, negates, filters, keep_usual):
    logits, filters = (
        -logits if negates else logits,
        mixed((1.0, None, None, None), filters, keep_usual),
    )
    tokens = on_cpu_and(device, pr.categorical, (logits, *filters))
    if tokens is not None:
        assert (logits.gather(-1, tokens[..., None]) > -math.inf).all()


@often_served
@given(rows, st.integers(1, 2) | st.integers(-1, 4), st.booleans())
def test_multinomial_takes_only_positive_weights(device, weights, count, replaces):
    indices = on_cpu_and(device, pr.multinomial, (weights, count, replaces))
    if indices is not None:
        assert (weights.gather(-1, indices) > 0).all()
        assert replaces or indices.sort().values.diff().all()


@given(views(st.sampled_from([torch.int64, torch.int32, torch.float32])))
def test_any_tensor_as_a_key(device, view):
    _, key = view(device)
    if key.shape[-1:] == (2,) and key.dtype == torch.int64:
        shape = (*key.shape[:-1], 5)
        copy = key.cpu().clone(memory_format=torch.contiguous_format)
        same(pr.gaussian(shape, key=key), pr.gaussian(shape, key=copy))
    else:
        with pytest.raises(ValueError, match="key must be"):
            pr.gaussian(5, key=key)


@given(st.integers(0, 321), int64, st.booleans(), generators())
def test_a_damaged_stored_state_is_refused(index, value, truncate, make):
    generator = make("cpu")
    good, damaged = generator.get_state(), generator.get_state()
    damaged[index] ^= value | 1
    with pytest.raises(ValueError, match="state"):
        generator.set_state(good[:index] if truncate else damaged)
    same(generator.get_state(), good)


@given(st.lists(st.tuples(st.integers(0, 5), int64), max_size=4), st.booleans(), generators())
def test_a_damaged_live_state_neither_hangs_nor_crashes(device, damage, zeroed, make):
    generator = make(device)
    generator.state.mul_(not zeroed)
    for index, value in damage:
        generator.state[index] = value
    with contextlib.suppress(*REFUSAL):
        assert pr.randint(0, 1000, 700, generator=generator).max() < 1000
        assert len(pr.randperm(700, generator=generator).unique()) == 700


json_like = st.recursive(
    st.none() | integers | st.text(max_size=2) | st.just(torch.ones(2)),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
)


@given(
    st.booleans(),
    st.sampled_from(["version", "named", "children", "torch", "generator", "cuda_offsets"]),
    json_like,
)
@example(False, "version", torch.ones(2))
def test_a_damaged_global_state_is_taken_whole_or_not_at_all(seeded, field, value):
    pr.seed(1) if seeded else pr.follow_torch()
    state = {**pr.get_rng_state(), "named": {}, field: value}
    pr.seed(2)
    try:
        pr.set_rng_state(state)
    except REFUSAL:
        same(pr.gaussian(3), pr.gaussian(3, generator=pr.Generator(2)))
