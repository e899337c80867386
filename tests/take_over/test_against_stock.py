"""torch's own samples of its random operators and layers, with stock torch and then taken over.

The two must agree on whether a call is taken, on the type of its error, and on each result's dtype,
shape, strides, device and aliasing. At a rate that drops nothing, the values must agree too.
"""

import re
from typing import NamedTuple

import pytest
import torch
from support import FLOATS, slow_except

import paddle_rng as pr
from take_over import ways_to_call as ways
from take_over.torch_samples import MODULES, OPERATORS, UNLISTED, at_rate, refused_samples, samples

pytestmark = [pytest.mark.every_torch, pytest.mark.filterwarnings("ignore")]

NAMES = [*OPERATORS, *UNLISTED, *MODULES]
WITH_DROPOUT = [name for name in MODULES if "Pool" not in name]
WITH_DROPOUT += [name for name in OPERATORS if "dropout" in name or "attention" in name]
WITH_OUT = ["normal", "multinomial", "bernoulli", "randn"]
OTHER_DTYPES = [
    *(dtype for dtype in FLOATS if dtype != torch.float32),
    *(torch.complex32, torch.complex64, torch.complex128, torch.int64, torch.uint8, torch.bool),
]
IDLE_RATE = 1e-12
# The refusals of torch's that a routed call need not repeat.
MISSING_KERNELS = [
    r"not implemented for '\w+'",  # For this dtype on this device.
    r"derivative for \S+ is not implemented",  # Of the fused kernel that it chose.
    r"use forward AD with _\w+ that does not support it",
    r"number of categories cannot exceed 2\^24",  # torch 2.11's multinomial counts in float32.
]


class Result(NamedTuple):
    dtype: torch.dtype
    shape: tuple
    strides: tuple  # None where a stride means nothing: on an axis of size 1, or with no elements.
    device: str
    requires_grad: bool
    is_an_input: bool


def described(x, inputs):
    pairs = zip(x.shape, x.stride(), strict=True)
    strides = tuple(stride if size > 1 and x.numel() else None for size, stride in pairs)
    is_an_input = any(x is each for each in inputs)
    return Result(x.dtype, tuple(x.shape), strides, x.device.type, x.requires_grad, is_an_input)


def outcome(way, sample, describe):
    """A description of each tensor that the call gives, or its error."""
    torch.manual_seed(0)
    if way is not as_given:
        sample = ways.with_each_input(lambda x: x.detach().clone(), sample)
    try:
        results = ways.tensors_in(way(sample))
    except Exception as error:
        return error.with_traceback(None)
    return [describe(x, ways.inputs_of(sample)) for x in results]


def as_given(sample):
    """For inputs that overlap in memory, which copies would not."""
    return ways.plain(sample)


def is_refusal(outcome):
    return isinstance(outcome, Exception)


def is_allowed(label, stock, routed):
    # On CUDA torch's multinomial restrides its `out`. The gradients of its written-out attention
    # have the strides of its last products, where our kernels give those of the inputs.
    free_from = {"out with gaps": 0, "backward, axes reversed": 1}.get(label)
    if free_from is not None and not (is_refusal(stock) or is_refusal(routed)):
        rest = [[each._replace(strides=()) for each in x[free_from:]] for x in (stock, routed)]
        is_on_cuda = stock[0].device == "cuda"
        return is_on_cuda and stock[:free_from] == routed[:free_from] and rest[0] == rest[1]
    if is_refusal(stock):
        return any(re.search(each, str(stock)) for each in MISSING_KERNELS)
    # torch writes several elements to one place, and so gives a wrong result.
    return label == "expanded out" and "refers to a single memory location" in str(routed)


def shown(outcome):
    if is_refusal(outcome):
        return f"{type(outcome).__name__}: {' '.join(str(outcome).split())[:200]}"
    if isinstance(outcome, torch.Tensor):
        return f"{list(outcome.shape)}, starting {outcome.flatten()[:6].tolist()}"
    return str(outcome)[:400]


def shown_call(sample):
    brief = ways.with_each_input(lambda x: f"{x.dtype}{list(x.shape)}", sample)
    function = getattr(sample.function, "__name__", sample.function)
    return " ".join(f"{brief.args} {brief.kwargs} to {function}".split())[:400]


def difference(stock, routed, agree):
    """The first, in words, or None."""
    if is_refusal(stock) and isinstance(routed, type(stock)):
        return None
    if is_refusal(stock) or is_refusal(routed) or len(stock) != len(routed):
        return f"  stock  {shown(stock)}\n  routed {shown(routed)}"
    for place, (expected, got) in enumerate(zip(stock, routed, strict=True)):
        if not agree(expected, got):
            return f"  result {place}\n  stock  {shown(expected)}\n  routed {shown(got)}"
    return None


def assert_as_in_torch(given, named_ways, describe=described, agree=Result.__eq__):
    """Returns how many of the calls torch takes."""
    calls = [(label, way, sample) for sample in given for label, way in named_ways.items()]
    stock = [outcome(way, sample, describe) for _, way, sample in calls]
    pr.take_over_torch()
    faults = {}
    for (label, way, sample), expected in zip(calls, stock, strict=True):
        routed = outcome(way, sample, describe)
        found = difference(expected, routed, agree)
        if found and not is_allowed(label, expected, routed):
            kind = label, type(expected), type(routed)
            faults.setdefault(kind, []).append(f"{shown_call(sample)}\n{found}")
    pr.release_torch()
    report = [f"{kind[0]}, {len(each)} calls, such as {each[0]}" for kind, each in faults.items()]
    if report:
        pytest.fail("\n".join(report), pytrace=False)
    return sum(not is_refusal(each) for each in stock)


def is_costly(name):
    return "lowrank" in name or "multi_head" in name or "Transformer" in name


@pytest.mark.parametrize("name", NAMES)
def test_calls_and_their_gradients(name, device):
    given = samples(name, torch.float32, device, 2 if is_costly(name) else 16)
    assert assert_as_in_torch(given, ways.BASIC)


@pytest.mark.parametrize("name", ["normal", "uniform", "multinomial", "bernoulli", "cauchy"])
def test_calls_that_torch_refuses(name, device):
    given = refused_samples(name, device)
    for sample in given if (name, device) == ("multinomial", "cuda") else ():
        sample.args[0].fill_(1)  # They are uninitialised, and a bad weight would stop the device.
    assert assert_as_in_torch(given, {"refused": as_given}) < len(given)


@pytest.mark.parametrize("name", WITH_OUT)
def test_calls_with_out(name, device):
    dtypes = torch.float32, torch.float64, torch.bfloat16, torch.complex64, torch.int64
    given = [each for dtype in dtypes for each in samples(name, dtype, device, 8) if each.takes_out]
    assert assert_as_in_torch(given, ways.INTO_OUT)


@pytest.mark.parametrize(
    "name", slow_except(WITH_DROPOUT, "nn.LSTM", "nn.functional.scaled_dot_product_attention")
)
def test_values_and_gradients_when_nothing_is_dropped(name, device):
    def agree(expected, got):
        # Sums that are taken in another order differ by a share of their largest term.
        largest = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
        tolerance = {"rtol": 0, "atol": 1e-3 * max(largest, 1), "equal_nan": True}
        return expected.shape == got.shape and torch.allclose(expected, got, **tolerance)

    given = samples(name, torch.float32, device, 5 if is_costly(name) else 40)
    given = [at_rate(each, IDLE_RATE, name) for each in given]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert assert_as_in_torch(given, ways.BASIC, lambda x, _: x.detach().cpu(), agree)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_other_dtypes(name, device):
    most = 1 if is_costly(name) else 4
    given = [each for dtype in OTHER_DTYPES for each in samples(name, dtype, device, most)]
    assert assert_as_in_torch(given, ways.BASIC)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_other_layouts_and_modes(name, device):
    given = samples(name, torch.float32, device, 2 if is_costly(name) else 16)
    assert assert_as_in_torch(given, ways.EAGER)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in [*OPERATORS, *UNLISTED] if not is_costly(name)])
def test_transforms(name, device):
    assert assert_as_in_torch(samples(name, torch.float32, device, 3), ways.TRANSFORMED)
