"""The library and the NumPy model against the GPU values that the Paddle project publishes."""

import math
import os

import numpy as np
import pytest
import torch
from vectors.paddle_gpu_model import PaddleGpu
from vectors.recording import THREADS, read

import paddle_rng as pr
from streams.replay import replay

CASES = read("paddle_gpu_published")["cases"]
ANY_CARD = "A100"  # Stands in where a case names no card and the draw is not on one.
HUGE = 2**32  # Two calls have more elements than this. Each output takes 23 GB.

# This exponential value is -log(u) for a u so near 1 that the error of the device's approximate
# logarithm shows. An accurate logarithm gives 1.2327e-4, which is outside the published tolerance.
NEEDS_DEVICE_LOG = 1.2322118e-4


def size(call):
    return math.prod(shape_of(call))


def shape_of(call):
    return call["args"].get("shape") or [call["args"]["n"]]


def numpy_rand(call):
    random = np.random.RandomState(call["args"]["x"]["numpy_rand"])
    return random.rand(size(call)).astype(call["dtype"], copy=False)


def check_values(case, call, check, values_at, has_device_log):
    expected = np.array(check["values"], np.float64)
    first = np.ravel_multi_index(check["start"], shape_of(call))
    actual = values_at(first + np.arange(len(expected))).astype(np.float64)
    if not has_device_log and call["op"] == "exponential_":
        excepted = expected == NEEDS_DEVICE_LOG
        for error in abs(actual - expected)[excepted]:
            # It does miss, but by less than the step between the float32 values of u.
            assert check["rtol"] * NEEDS_DEVICE_LOG < error < 2**-24
        actual, expected = actual[~excepted], expected[~excepted]
    np.testing.assert_allclose(actual, expected, rtol=check.get("rtol", 0), atol=0)
    if (case["name"], call["dtype"]) == ("uniform", "float32"):
        # These have enough digits to fix every bit, which shows that the scaling is fused.
        np.testing.assert_array_equal(actual, expected.astype(np.float32))


def nonzero_index_sums(nonzero):
    axes = range(nonzero.ndim)
    counts = [nonzero.sum(tuple(other for other in axes if other != axis)) for axis in axes]
    return [int(count @ np.arange(len(count))) for count in counts]


def library_input(call, previous, device):
    match call["args"].get("x"):
        case {"full": value}:
            dtype = getattr(torch, call["dtype"])
            return torch.full(shape_of(call), value, dtype=dtype, device=device)
        case {"numpy_rand": _}:
            return torch.from_numpy(numpy_rand(call)).view(shape_of(call)).to(device)
        case {"previous": True}:
            return previous
    return None


def model_input(call, previous):
    match call["args"].get("x"):
        case {"full": value}:
            return lambda i: np.full(len(i), value, call["dtype"])
        case {"numpy_rand": _}:
            return numpy_rand(call).take
        case {"previous": True}:
            return previous
    return None


def check_output(case, call, y):
    def values_at(indices):
        return y.view(-1)[indices[0] : indices[-1] + 1].cpu().numpy()

    assert (list(y.shape), y.dtype) == (shape_of(call), getattr(torch, call["dtype"]))
    for check in call["checks"]:
        if "values" in check:
            check_values(case, call, check, values_at, has_device_log=y.is_cuda)
        else:
            assert nonzero_index_sums((y != 0).cpu().numpy()) == check["nonzero_index_sums"]


def library_cases():
    """A case with a huge call is long. The calls before that one make a quick case too."""
    for case in CASES:
        huge = [i for i, call in enumerate(case["calls"]) if size(call) > HUGE]
        if huge:
            yield pytest.param(case, id=f"{case['name']}_23GB", marks=pytest.mark.long)
        if calls := case["calls"][: min(huge, default=None)]:
            yield pytest.param(case | {"calls": calls}, id=case["name"])


@pytest.fixture
def _release_gpu_memory(device):
    """Other processes may share the GPU, and torch would keep the outputs' memory."""
    yield
    if device == "cuda":
        torch.cuda.empty_cache()


@pytest.mark.usefixtures("_release_gpu_memory")
@pytest.mark.parametrize("case", list(library_cases()))
def test_library(case, device):
    stream, card = "paddle", case["card"]
    if device == "cpu":
        stream, card = "paddle_gpu", card or ANY_CARD
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if max(map(size, case["calls"])) > HUGE and memory < 30e9:
            pytest.skip("needs 30 GB of memory")
    pr.seed(case["seed"], stream, card)
    y = None
    for call in case["calls"]:
        x = library_input(call, y, device)
        del y  # Two outputs at once would double the peak memory.
        y = replay(call, device, stream, card, x)
        check_output(case, call, y)


def model_outputs(case):
    model, values_at = PaddleGpu(case["seed"], THREADS[case["card"] or ANY_CARD]), None
    for call in case["calls"]:
        _, values_at = model.draw(call, model_input(call, values_at))
        for check in call["checks"]:
            yield call, check, values_at


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_model_values(case):
    for call, check, values_at in model_outputs(case):
        if "values" in check:
            check_values(case, call, check, values_at, has_device_log=False)


def has_sums(case):
    return any("nonzero_index_sums" in check for call in case["calls"] for check in call["checks"])


@pytest.mark.long
@pytest.mark.parametrize("case", list(filter(has_sums, CASES)), ids=lambda case: case["name"])
def test_model_sums(case):
    for call, check, values_at in model_outputs(case):
        if "nonzero_index_sums" in check:
            pieces = np.array_split(np.arange(size(call)), size(call) // 2**13)  # Fit the cache.
            nonzero = np.concatenate([values_at(piece) != 0 for piece in pieces])
            sums = nonzero_index_sums(nonzero.reshape(shape_of(call)))
            assert sums == check["nonzero_index_sums"]
