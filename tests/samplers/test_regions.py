"""A portable value depends on its logical index, and not on how the tensor is cut or laid out."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, SAMPLERS, ramp, same

import paddle_rng as pr

bounds = st.none() | st.integers(-45, 45)
slices = st.builds(slice, bounds, bounds, st.none() | st.integers(1, 7))
shapes = st.lists(st.integers(0, 40), min_size=1, max_size=3)

FACTORIES = {
    "gaussian": pr.gaussian,
    "uniform": pr.uniform,
    "exponential": pr.exponential,
    "truncated_normal": lambda shape, **o: pr.truncated_normal(shape, 0, 1, -0.2, 3, **o),
    "randint": lambda shape, dtype, **o: pr.randint(
        0, 3 * 2**61 if dtype.itemsize > 2 else 9, shape, **o
    ),
    "randperm": lambda shape, dtype, **o: pr.randperm(shape[-1], batch=shape[:-1], **o),
}
WITH_INPUT = {
    "poisson": lambda x, **o: pr.poisson(x * 40, **o),
    "bernoulli": pr.bernoulli,
    "dropout": pr.dropout,
    "dropout_axis": lambda x, **o: pr.dropout(x, axis=-1, **o),
    "normal_": lambda x, **o: pr.normal_(x.clone(), **o),
}


@pytest.mark.parametrize("name", FACTORIES)
@given(shapes, st.lists(slices, max_size=3), st.sampled_from(FLOATS))
def test_a_region_equals_the_whole_indexed(name, device, shape, region, dtype):
    region, draw = tuple(region[: len(shape)]), FACTORIES[name]
    part = draw(shape, dtype=dtype, key=pr.key(1, device), region=region)
    same(part, draw(shape, dtype=dtype, key=pr.key(1))[region])


@pytest.mark.parametrize("name", WITH_INPUT)
@given(shapes, st.lists(slices, max_size=3), st.sampled_from(FLOATS))
def test_a_region_of_an_input(name, device, shape, region, dtype):
    region, draw = tuple(region[: len(shape)]), WITH_INPUT[name]
    x = ramp(torch.Size(shape).numel(), 1, dtype).view(shape)
    part = draw(x.to(device)[region], key=pr.key(1), region=region, full_shape=shape)
    same(part, draw(x, key=pr.key(1))[region])


@pytest.mark.parametrize("name", FACTORIES)
def test_large_regions_on_many_threads(name, device):
    shape, draw = (1031, 2053), FACTORIES[name]
    whole = draw(shape, dtype=torch.float32, key=pr.key(1))
    for region in (slice(3, None),), (..., slice(5, -3)), (slice(1, None, 3), slice(None, None, 2)):
        same(draw(shape, dtype=torch.float32, key=pr.key(1, device), region=region), whole[region])


@pytest.mark.parametrize("name", ["normal_", "bernoulli", "dropout"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("columns", [slice(8, 2056), slice(8, 2057), slice(7, 2055), slice(8, 20)])
def test_column_shards_that_fill_the_card(name, dtype, columns, device):
    shape, region, draw = (2400, 2064), (..., columns), WITH_INPUT[name]
    x = torch.rand(shape, device=device).to(dtype)
    part = draw(x[region], key=pr.key(1), region=region, full_shape=shape)
    same(part, draw(x, key=pr.key(1))[region])


@pytest.mark.parametrize("start", [2**34 - 4000, 2**34 - 4, 2**34])
def test_a_region_across_the_counters_low_half(start, device):
    def draw(first, count):
        return pr.gaussian(2**40, key=pr.key(1, device), region=slice(first, first + count))

    same(draw(start, 50_000)[1:], draw(start + 1, 49_999))


def test_a_region_costs_only_its_size(device):
    key = pr.key(1, device)
    entries = pr.randperm(10**12, key=key, region=(slice(0, 1000),))
    assert len(entries.unique()) == 1000 and 10**11 < entries.max() < 10**12
    corner = pr.gaussian((2**31, 2**31), key=key, region=(slice(-2, None), slice(-3, None)))
    same(corner[1], pr.gaussian(2**62, key=key, region=slice(-3, None)))


@pytest.mark.parametrize("name", sorted(SAMPLERS.keys() - {"randperm"}))
def test_a_shorter_draw_is_a_prefix(name, device):
    long = SAMPLERS[name](pr, 5000, torch.float32, device, key=pr.key(1))
    for n in 0, 1, 2, 3, 5, 1023, 1025:
        same(SAMPLERS[name](pr, n, torch.float32, device, key=pr.key(1)), long[:n])


def test_a_region_advances_a_generator_as_the_whole_does(device):
    generators = [pr.Generator(1, "portable", device=device) for _ in range(3)]
    for generator, region in zip(generators, [None, slice(2, 4), slice(0, 0)], strict=True):
        pr.gaussian(9, generator=generator, region=region)
        same(generator.get_state(), generators[0].get_state())


@pytest.mark.parametrize("stream", ["paddle", "portable"])
def test_channels_last_and_transposed_tensors(stream, device):
    x = ramp(120, 1, device=device).view(2, 3, 4, 5)
    for draw in WITH_INPUT.values():
        pr.seed(1, stream)
        expected = draw(x)
        for other in x.contiguous(memory_format=torch.channels_last), x.mT.contiguous().mT:
            pr.seed(1, stream)
            same(draw(other), expected)
