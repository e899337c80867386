"""Draws with batches of keys, tensor parameters, any strides and any dtype, against the dense
draw with one key and scalar parameters, made on the CPU."""

import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, INTEGERS, PORTABLE_SAMPLERS, ops, ramp, same, slow_except

import paddle_rng as pr

# Sizes at which tiles are whole, ragged or missing.
sizes = st.sampled_from([0, 1, 2, 3, 4, 5, 8, 12, 33, 68])
shapes = st.lists(sizes, max_size=3)
floats = st.sampled_from(FLOATS)
slices = st.builds(slice, st.integers(0, 5), st.none() | st.integers(-3, 9), st.integers(1, 3))


def values(shape, top, dtype=torch.float32, device="cpu"):
    return ramp(math.prod(shape), top, dtype, device).view(shape)


def _shaped(name, *parameters):
    return lambda x, **o: getattr(pr, name)(
        o.pop("full_shape", x.shape), *parameters, dtype=x.dtype, device=x.device, **o
    )


def _randint(x, full_shape=None, **options):
    high = 3 * 2**61 if x.dtype == torch.float64 else 9
    dtype = torch.int64 if x.dtype == torch.float64 else x.dtype
    return pr.randint(0, high, full_shape or x.shape, dtype=dtype, device=x.device, **options)


# Each takes a tensor of values in [0, 1].
WITH_INPUT = {
    "poisson": lambda x, **o: pr.poisson(x * 40, **o),
    "bernoulli": pr.bernoulli,
    "dropout": pr.dropout,
    "dropout along an axis": lambda x, **o: pr.dropout(x, axis=[-1][: x.dim()], **o),
    "gaussian_like": pr.gaussian_like,
    "uniform_like": pr.uniform_like,
    "bernoulli_": lambda x, **o: pr.bernoulli_(x.clone(), **o),
    "gamma": lambda x, **o: pr.gamma(x + 0.25, **o),
    "beta": lambda x, **o: pr.beta(x + 0.25, x.new_tensor(2), **o),
    "binomial": lambda x, **o: pr.binomial(torch.full_like(x, 60), x, **o),
    "stochastic_round": lambda x, **o: pr.stochastic_round(
        x.float() * 0.3, x.dtype if x.itemsize == 2 else torch.float16, **o
    ),
}
DRAWS = {
    **WITH_INPUT,
    "gaussian": _shaped("gaussian"),
    "exponential": _shaped("exponential"),
    "wide": _shaped("truncated_normal"),
    "tail": _shaped("truncated_normal", 0, 1, 2, 9),
    "randint": _randint,
    "gumbel": _shaped("gumbel"),
    "cauchy": _shaped("cauchy"),
    "log_normal": _shaped("log_normal"),
    "geometric": _shaped("geometric", 0.1),
    "dropout_mask": lambda x, **o: pr.dropout_mask(
        o.pop("full_shape", x.shape), device=x.device, **o
    ),
}


@st.composite
def layouts(draw):
    """A function from a tensor to an equal one in other memory, and all of that memory."""
    order, steps = (
        draw(st.permutations(range(5))),
        draw(st.lists(st.sampled_from([1, 1, 1, 2]), min_size=5, max_size=5)),
    )
    start = draw(st.sampled_from([0, 0, 1, 4]))

    def lay_out(x):
        strides, reach = [0] * x.dim(), 1
        for axis in filter(x.dim().__gt__, order):
            strides[axis] = reach * steps[axis]
            reach = strides[axis] * max(x.shape[axis], 1)
        memory = x.new_full([start + reach], 1)
        return memory.as_strided(x.shape, strides, start).copy_(x), memory

    return lay_out


def keys_for(batch, device="cpu"):
    return pr.split(pr.key(5, device), math.prod(batch)).view(*batch, 2)


@pytest.mark.parametrize("name", DRAWS)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=2), shapes, floats, layouts())
def test_each_row_is_the_draw_of_its_key(name, device, batch, shape, dtype, lay_out):
    shape = shape or [1] * ("axis" in name)
    draw, x, keys = DRAWS[name], values([*batch, *shape], 1, dtype), keys_for(batch)
    result = draw(lay_out(x.to(device))[0], key=lay_out(keys.to(device))[0])
    assert result.shape == x.shape
    for row in itertools.product(*map(range, batch)):
        same(result[row], draw(x[row], key=keys[row]))


WITH_ROWS = {
    "dirichlet": lambda x, **o: pr.dirichlet(x + 0.25, **o),
    "categorical": lambda x, **o: pr.categorical(x, 0.3, 20, 0.9, **o),
    "multinomial": lambda x, **o: pr.multinomial(x + 0.25, 1, **o),
    "multinomial with replacement": lambda x, **o: pr.multinomial(x + 0.25, 3, True, **o),
}


@pytest.mark.parametrize("name", WITH_ROWS)
@given(
    st.integers(0, 4),
    st.integers(0, 3),
    sizes.filter(bool),
    floats,
    layouts(),
    st.lists(slices, max_size=2),
)
def test_samplers_of_rows(name, device, batch, rows, width, dtype, lay_out, region):
    draw, x, keys = WITH_ROWS[name], values([batch, rows, width], 1, dtype), keys_for([batch])
    given, region = lay_out(x.to(device))[0], tuple(region)
    result = draw(given, key=keys)
    for row in range(batch):
        same(result[row], draw(x[row], key=keys[row]))
    same(torch.vmap(lambda x, key: draw(x, key=key))(given, keys.to(device)), result)
    for key in keys, pr.key(1):
        part = draw(given[region], key=key, region=region, full_shape=x.shape)
        same(part, draw(x, key=key)[region])


@pytest.mark.parametrize("n", [0, 1, 9, 99, 2001])
def test_permutations_from_a_batch_of_keys(n, device):
    keys = keys_for([3], device)
    for batch, each in (None, None), ((3, 2), 2):
        expected = [pr.randperm(n, batch=each, key=key.cpu()) for key in keys]
        same(pr.randperm(n, batch=batch, key=keys), torch.stack(expected))
    part = pr.randperm(n, key=keys, region=(..., slice(1, None, 2)))
    same(part, pr.randperm(n, key=keys)[:, 1::2])


@pytest.mark.parametrize("name", DRAWS)
@given(st.lists(slices, min_size=1, max_size=3), st.booleans())
def test_regions_take_the_whole_batch_of_keys_or_their_part(name, device, region, is_cut):
    draw, x, keys, region = DRAWS[name], values([5, 6, 9], 1), keys_for([5]), tuple(region)
    given = keys[region[0]] if is_cut and len(keys[region[0]]) != 1 else keys
    part = draw(x.to(device)[region], key=given, region=region, full_shape=x.shape)
    same(part, draw(x, key=keys)[region])


@pytest.mark.parametrize("name", sorted(DRAWS.keys() - {"bernoulli_"}))
def test_vmap_over_keys_is_one_draw(name, device):
    x, keys = values([2, 3, 9], 1, device=device), keys_for([2, 3], device)
    mapped = torch.vmap(torch.vmap(lambda x, key: DRAWS[name](x, key=key)))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = mapped(x, keys)
    same(result, DRAWS[name](x, key=keys))
    draws = [event for event in profile.events() if event.name == "paddle_rng::_sample"]
    parents = {id(event.cpu_parent) for event in draws}
    assert 0 < len(draws) == len(parents)  # Each level passes the draw on once.


def test_keys_of_vectors(device):
    seeds = [3, 2**64 - 1, 0]
    words = torch.tensor(seeds, dtype=torch.uint64).to(device)
    keys = torch.stack([pr.key(seed) for seed in seeds])
    for many in words, seeds:
        same(pr.key(many, device), keys)
        same(
            pr.fold_in(keys[0].to(device), many),
            torch.stack([pr.fold_in(keys[0], s) for s in seeds]),
        )
    table = pr.fold_in(keys.to(device)[:, None], torch.arange(4, dtype=torch.int32))
    same(table, torch.stack([pr.fold_in(keys, i) for i in range(4)], 1))
    assert pr.key(words[0]).shape == (2,) and pr.key(words[:0]).shape == (0, 2)


def test_one_seed_or_id_in_a_list_or_tensor_is_a_batch_of_one(device):
    key, one = pr.key(1, device), torch.tensor([5], device=device)
    for listed in [5], one:
        same(pr.key(listed), pr.key([5, 6])[:1])
        same(pr.fold_in(key, listed), pr.fold_in(key, [5, 6])[:1])
    same(ops.key(one), pr.key([5, 6])[:1])
    same(ops.fold_in(key, one), pr.fold_in(key, [5, 6])[:1])
    same(pr.randperm(20, key=pr.key([5])), pr.randperm(20, key=pr.key([5, 6]))[:1])


def test_the_overloads_in_stored_programs_take_one_element_for_a_number():
    same(ops.key.tensor(torch.tensor([5])), pr.key(5))
    same(ops.fold_in.tensor(pr.key(1), torch.tensor([[5]])), pr.fold_in(pr.key(1), 5))


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("shape", [(), (1,), (7,), (1, 5), (3, 5), (0, 2)])
def test_a_batch_of_one_key_draws_as_that_key(name, shape, device):
    x, key = values(shape, 1, device=device), pr.key(5, device)
    for keys in key[None], key[None, None]:
        same(DRAWS[name](x, key=keys), DRAWS[name](x, key=key))


def test_a_batch_of_one_key_serves_rows_regions_blocks_and_graphs(device):
    key, row = pr.key(5, device), values([9], 1, device=device) + 0.1

    def draws(key):
        return [
            pr.categorical(row, key=key),
            pr.dirichlet(row, key=key),
            pr.multinomial(row, 3, key=key),
            pr.multinomial(row.expand(2, 9), 3, True, key=key),
            pr.randperm(30, batch=2, key=key),
            pr.gaussian((6, 4), key=key, region=slice(2, 5)),
            pr.gaussian((6, 4), key=key, region=slice(2, 3)),
            pr.gaussian(3, dtype="complex64", key=key),
            pr.next_key(key=key),
        ]

    for function in draws, torch.compile(draws, backend="aot_eager", fullgraph=True):
        torch.testing.assert_close(function(key[None]), draws(key), rtol=0, atol=0)
    with pr.per_sample(key[None], [1, 2]):
        first = pr.gaussian((2, 3))
    with pr.per_sample(key, [1, 2]):
        same(first, pr.gaussian((2, 3)))


def test_folding_in_a_string():
    # The SHA-256 of "abc" begins ba7816bf 8f01cfea (FIPS 180-4).
    key = pr.key(1)
    same(pr.fold_in(key, "abc"), pr.fold_in(key, 0xEACF018FBF1678BA))
    compiled = torch.compile(lambda key: pr.fold_in(key, "é"), backend="eager", fullgraph=True)
    same(compiled(key), pr.fold_in(key, "é"))


def _bernoulli(shape, p, dtype, device, **options):
    return pr.bernoulli_(torch.empty(shape, dtype=dtype, device=device), p, **options)


def _dropout(shape, p, dtype, device, **options):
    return pr.dropout(values(shape, 8, dtype, device), p, **options)


# A sampler, and three values for each parameter. Any choice among them is valid.
PARAMETERS = {
    "gaussian": (pr.gaussian, [[0.1, -3, 0], [0.7, 0, 2]]),
    "uniform": (pr.uniform, [[-0.3, 0.1, 1.5], [1.5, 1.7, 300.1]]),
    "exponential": (pr.exponential, [[0.3, 1, 77.7]]),
    "truncated_normal": (
        pr.truncated_normal,
        [[0.1, 9, 0], [0.7, 3, 0.1], [-0.3, 0.2, -math.inf], [0.4, 1.9, 5]],
    ),
    "cauchy": (pr.cauchy, [[0.1, -3, 0], [0.7, 0, 2]]),
    "log_normal": (pr.log_normal, [[0.1, -3, 0], [0.7, 0, 2]]),
    "geometric": (pr.geometric, [[0.3, 1, 1e-9]]),
    "bernoulli_": (_bernoulli, [[0.3, 0, 1]]),
    "dropout": (_dropout, [[0.3, 0, 1]]),
    "randint": (
        lambda shape, low, high, dtype, **o: pr.randint(low, high, shape, **o),
        [[-5, 0, -(2**63)], [1, 260_000_000, 3 * 2**61]],
    ),
}


@pytest.mark.parametrize("name", PARAMETERS)
@given(shapes, floats, layouts(), st.data())
def test_an_element_gets_the_scalar_form_at_its_parameters(
    name, device, shape, dtype, lay_out, data
):
    draw, palettes = PARAMETERS[name]
    choices, parameters = [], []
    for number, palette in enumerate(palettes):
        kept = [size if data.draw(st.booleans()) else 1 for size in shape]
        choice = (values(kept[data.draw(st.integers(0, len(shape))) :], 256).long() + number) % 3
        is_tensor = data.draw(st.booleans())
        tensor = torch.tensor(palette, dtype=torch.int64 if name == "randint" else torch.float64)
        choices.append(choice if is_tensor else torch.tensor(0))
        parameters.append(lay_out(tensor[choice].to(device))[0] if is_tensor else palette[0])
    result = draw(shape, *parameters, dtype=dtype, device=device, key=pr.key(1)).cpu()

    choices = torch.stack([choice.expand(shape) for choice in choices], -1)
    for chosen in {*map(tuple, choices.view(-1, len(palettes)).tolist())}:
        scalars = [palette[i] for palette, i in zip(palettes, chosen, strict=True)]
        expected = draw(shape, *scalars, dtype=dtype, device="cpu", key=pr.key(1))
        where = (choices == torch.tensor(chosen)).all(-1)
        same(result[where], expected[where])


@pytest.mark.parametrize("api", [pr, ops], ids=["python", "ops"])
@pytest.mark.parametrize("kind", [*FLOATS, torch.int32])
def test_parameters_of_any_dtype(api, kind, device):
    mean, key = torch.full((64, 8), 3, dtype=kind, device=device), pr.key(1)
    dtype = kind if kind.is_floating_point else torch.float32
    result = api.gaussian((64, 8), mean, std=mean[0], key=key)
    assert result.device == mean.device
    same(result, pr.gaussian((64, 8), 3, 3, dtype=dtype, key=key))
    same(
        api.gaussian((64, 8), mean, dtype=torch.float32, key=key), pr.gaussian((64, 8), 3, key=key)
    )


@pytest.mark.parametrize("shape", [(), (1,)])
def test_one_element_stands_for_a_number(shape, device):
    std = torch.full(shape, 0.3, dtype=torch.float64, device=device)
    for stream in "paddle", "portable":
        same(
            pr.gaussian(5, 0, std, seed=1, stream=stream),
            pr.gaussian(5, 0, 0.3, seed=1, stream=stream),
        )


@given(st.lists(slices, max_size=2), st.booleans())
def test_regions_take_a_whole_parameter_or_its_part(device, region, is_cut):
    mean, region = values([7, 9], 5), tuple(region)
    given = mean.to(device)[region if is_cut else ()]
    part = pr.gaussian((7, 9), given, key=pr.key(1, device), region=region)
    same(part, pr.gaussian((7, 9), mean, key=pr.key(1))[region])


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_bad_element(name, device):
    draw, palettes = PARAMETERS[name]
    *others, last = [palette[0] for palette in palettes]
    tensor = torch.full((3, 40_001), last, device=device)
    tensor[2, -2] = -7
    generator = pr.Generator(1, "portable", device=device)
    options = {"dtype": torch.float32, "device": device, "generator": generator}
    if device == "cuda":
        result = draw(tensor.shape, *others, tensor, **options)
        assert result.isnan().nonzero().tolist() == [[2, 39_999]] or result[2, -2] == -1
        return
    with pytest.raises(ValueError, match=r"-[78]"):
        draw(tensor.shape, *others, tensor, **options)
    same(generator.get_state(), pr.Generator(1, "portable").get_state())


@pytest.mark.parametrize("name", WITH_INPUT)
@given(shapes, floats, layouts(), layouts())
def test_any_strides(name, device, shape, dtype, lay_out_input, lay_out_output):
    draw, x = WITH_INPUT[name], values(shape, 1, dtype)
    expected, given = draw(x, key=pr.key(1)), lay_out_input(x.to(device))[0]
    result = draw(given, key=pr.key(1))
    same(result, expected)
    assert x.numel() == 0 or layout_of(result) == layout_of(torch.empty_like(given))
    if name != "bernoulli_":
        out, memory = lay_out_output(torch.zeros_like(expected, device=device))
        draw(given, key=pr.key(1), out=out)
        same(memory, lay_out_output(expected)[1])


def layout_of(x):
    return [stride for stride, size in zip(x.stride(), x.shape, strict=True) if size > 1]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(9, 64, 28, 28), (33, 70, 7, 7), (3, 3, 300, 300)])
@pytest.mark.parametrize("stream", ["paddle_cpu", "portable"])
def test_channels_last(stream, shape, dtype, device):
    source, dense = {"seed": 1, "stream": stream}, values(shape, 8, dtype).requires_grad_()
    x = dense.detach().to(device, memory_format=torch.channels_last).requires_grad_()
    for axis in None, [0, 1]:
        expected, result = (pr.dropout(each, 0.3, axis, **source) for each in (dense, x))
        traced = torch.func.vjp(lambda x, axis=axis: pr.dropout(x, 0.3, axis, **source), x)[0]
        for each in result, traced, *torch.autograd.grad(result, x, x):
            same(each, expected)
            assert each.is_contiguous(memory_format=torch.channels_last)
    same(pr.normal_(x.detach(), **source), pr.gaussian(shape, dtype=dtype, **source))


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("dtype", slow_except([torch.float32, torch.float64], torch.float32))
def test_threads_that_take_many_tiles(name, dtype, device):
    draw, x, keys = DRAWS[name], values([3, 517, 1028], 1, dtype), keys_for([3])
    expected = draw(x, key=keys)
    for region in (...,), (..., slice(1, None)), (..., slice(None, None, 2)):
        for whole in x.to(device), x.to(device).mT.contiguous().mT:
            same(draw(whole[region], key=keys, region=region, full_shape=x.shape), expected[region])


def peak_bytes(call, device):
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - before
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())


def test_strides_take_no_scratch(device):
    x = torch.ones(512, 1024, device=device).t()
    assert peak_bytes(lambda: pr.exponential_(x), device) == 0
    x.fill_(0.5)
    assert peak_bytes(lambda: pr.uniform_(x[::2], 0, 1), device) == 0
    for draw in pr.dropout, pr.poisson, pr.bernoulli, lambda x: pr.gaussian_like(x, x):
        assert peak_bytes(lambda draw=draw: draw(x), device) == x.nbytes


@pytest.mark.long
def test_more_axes_than_a_grid_holds():
    x = torch.empty([2] * 27, dtype=torch.bool).permute(*reversed(range(27)))
    same(pr.bernoulli_(x, key=pr.key(1)), pr.bernoulli_(x.contiguous(), key=pr.key(1)))


def exact_range(dtype):
    if dtype.is_floating_point:
        return -int(2 / torch.finfo(dtype).eps), int(2 / torch.finfo(dtype).eps)
    if dtype == torch.bool:
        return 0, 1
    return torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, 2**63 - 1)


@pytest.mark.parametrize("stream", ["paddle_cpu", "portable"])
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_integers_in_any_dtype_that_holds_them(dtype, stream, device):
    (low, last), source = exact_range(dtype), {"seed": 1, "stream": stream}
    for shape in (1001,), (64, 64):
        expected = pr.randint(low, last + 1, shape, **source).to(dtype)
        same(pr.randint(low, last + 1, shape, dtype=dtype, device=device, **source), expected)
        out = torch.empty(shape[::-1], dtype=dtype, device=device).t()
        same(pr.randint(low, last + 1, shape, out=out, **source), expected)
    if dtype != torch.bool:
        n = min(last + 1, 3000)
        same(
            pr.randperm(n, dtype=dtype, device=device, **source), pr.randperm(n, **source).to(dtype)
        )
    if last < 2**63 - 1:
        with pytest.raises(ValueError, match=f"high={last + 2}"):
            pr.randint(low, last + 2, 3, dtype=dtype, device=device, **source)
        with pytest.raises(ValueError, match=f"low={low - 1}"):
            pr.randint(low - 1, last, 3, dtype=dtype, device=device, **source)
        with pytest.raises((TypeError, ValueError), match=f"n={last + 2}|bool"):
            pr.randperm(last + 2, dtype=dtype, device=device, **source)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bernoulli_fills_any_dtype(dtype, device):
    x, p = torch.empty(3, 1004, dtype=dtype, device=device), ramp(1004, 1)
    for each in 0.3, p:
        expected = pr.bernoulli_(torch.empty(x.shape), each, key=pr.key(1))
        same(pr.bernoulli_(x, torch.as_tensor(each).to(device), key=pr.key(1)), expected.to(dtype))


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_complex_values(dtype, device):
    key, real, shape = pr.key(1), dtype.to_real(), (5, 12)
    parts = pr.gaussian((*shape, 2), 0.5, 3 * math.sqrt(0.5), dtype=real, key=key)
    expected, x = torch.view_as_complex(parts), torch.empty(12, 5, dtype=dtype, device=device).t()
    same(pr.gaussian(shape, 0.5, 3, dtype=dtype, device=device, key=key), expected)
    same(pr.normal_(x, 0.5, torch.full((12,), 3, device=device), key=key), expected)
    same(pr.normal_(x.conj(), 0.5, 3, key=key), expected)
    same(torch.vmap(lambda key: pr.gaussian_like(x, 0.5, 3, key=key))(key[None])[0], expected)
    parts = pr.uniform((*shape, 2), -1, 2, dtype=real, key=key)
    same(pr.uniform_like(x, -1, 2, key=key), torch.view_as_complex(parts))
    assert pr.gaussian(10**5, dtype=dtype, key=key).abs().square().mean() == pytest.approx(1, 0.02)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_convert_as_torchs_do(dtype, device):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    finite = every[every.isfinite()]
    same(pr.gaussian_like(finite.to(device), finite.to(device), 0, dtype="float32"), finite.float())
    ties = (finite[1:].double() + finite[:-1]).div(2).float()
    for x in ties, ties.nextafter(torch.tensor(0.0)), ties.nextafter(ties * 2):
        same(pr.gaussian(x.shape, x.to(device), 0, dtype=dtype), x.to(dtype))
    mask = pr.dropout_mask(every.shape, 0.3, key=pr.key(1))
    scaled = (every.float() * (1 / 0.7)).to(dtype)
    same(pr.dropout(every.to(device), 0.3, key=pr.key(1)), torch.where(mask, scaled, 0))


@pytest.mark.parametrize("stream", ["paddle", "paddle_cpu", "portable"])
@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_the_mask_is_dropouts(p, stream, device):
    first, second = (pr.Generator(1, stream, device=device) for _ in "ab")
    x = torch.ones(33, 65, device=device)
    same(pr.dropout_mask(x.shape, p, generator=first), pr.dropout(x, p, generator=second) != 0)
    same(first.get_state(), second.get_state())


@pytest.mark.parametrize(
    "name", [n for n in PORTABLE_SAMPLERS if not n.startswith(("multinomial", "log_normal"))]
)
def test_paddles_streams_refuse_the_samplers_that_they_lack(name):
    generator = pr.Generator(1)
    with pytest.raises(ValueError, match=f"only the portable stream has {name.split()[0]}"):
        PORTABLE_SAMPLERS[name](pr, 9, torch.float32, "cpu", generator=generator)
    same(generator.get_state(), pr.Generator(1).get_state())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda **o: pr.gaussian(3, torch.ones(3), **o), "a tensor for mean"),
        (lambda **o: pr.uniform(3, 0, torch.ones((), requires_grad=True), **o), "a tensor for max"),
        (lambda **o: pr.dropout(torch.ones(3), torch.zeros(3), **o), "a tensor for p"),
        (lambda **o: pr.gaussian(3, dtype="complex64", **o), "complex values"),
        (lambda **o: pr.bernoulli_(torch.ones(3).bool(), **o), "bernoulli_ in torch.bool"),
    ],
)
def test_paddles_streams_refuse_the_rest(call, message):
    generator = pr.Generator(1)
    with pytest.raises(ValueError, match=f"only the portable stream has {message}"):
        call(generator=generator)
    same(generator.get_state(), pr.Generator(1).get_state())
