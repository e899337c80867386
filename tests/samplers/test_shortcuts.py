"""Kernels that decide in float32 where they can, against the CPU, which follows the definition."""

import math

import pytest
import torch

import paddle_rng as pr
from paddle_rng._extension.library import ops

KEY = pr.key(3)
RATES = {
    "below 10": lambda u: 10 * u,
    "tiny": lambda u: (-100 * u).exp(),
    "just above 10": lambda u: 10 + 20 * u,
    "mixed": lambda u: 0.1 * (u * math.log(1e5)).exp(),
    "around the limit of the estimates": lambda u: 1e4 * (u * math.log(1e4)).exp(),
    "whole numbers": lambda u: (40 * u).floor(),
}


def check_poisson(name, dtype, size, key):
    rates = RATES[name](pr.uniform(size, key=key, dtype=dtype, device="cuda"))
    assert torch.equal(pr.poisson(rates, key=key), pr.poisson(rates.cpu(), key=key).cuda())


@pytest.mark.cuda
@pytest.mark.parametrize("name", RATES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_poisson(name, dtype):
    check_poisson(name, dtype, 2**22 + 5, KEY)


@pytest.mark.cuda
@pytest.mark.long
@pytest.mark.parametrize("name", RATES)
def test_poisson_on_2_to_the_30_values_of_each_kind(name):
    for number, key in enumerate(pr.split(KEY, 16)):
        check_poisson(name, torch.float32 if number else torch.float64, 2**26, key)


WEIGHTS = {
    "even": lambda u: u,
    "a softmax": lambda u: (12 * u - 12).exp(),
    "mostly zeros": lambda u: (u > 0.98).to(u.dtype).index_fill(-1, u.new_zeros(1).long(), 0.5),
    "of every size": lambda u: torch.finfo(u.dtype).max ** (2 * u - 1).clamp(-1, 0.99),
    "denormal": lambda u: (u + 0.1) * (torch.finfo(u.dtype).smallest_normal / 4),
}
SHAPES = [
    (1, 1),
    (20000, 3),
    (20000, 18),
    (5, 33),
    (300, 257),
    (7, 1025),
    (3, 50257),
    (1, 2**21 + 1),
]


def weights_of(name, shape, dtype):
    return WEIGHTS[name](pr.uniform(shape, 0.001, key=KEY, dtype=dtype))


@pytest.mark.cuda
@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_multinomial_of_torch(name, dtype):
    pr.take_over_torch()
    for shape in SHAPES:
        weights = weights_of(name, shape, dtype)
        for count, replaces in (
            (1, False),
            (3, False),
            (32, False),
            (33, False),
            (9000, False),
            (1, True),
            (77, True),
        ):
            drawn = []
            for given in weights, weights.cuda(), weights.cuda().T.contiguous().T:
                torch.manual_seed(1)
                drawn.append(torch.multinomial(given, min(count, shape[1]), replaces).cpu())
            assert all(torch.equal(each, drawn[0]) for each in drawn), (shape, count, replaces)


@pytest.mark.cuda
@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.parametrize("classes", [5, 3001])
def test_multinomial_with_batches_of_keys_regions_and_samples(classes, replaces):
    def results(weights):
        yield pr.multinomial(weights, 4, replaces, key=pr.split(KEY, 6))
        part = {"region": slice(1, None, 2), "full_shape": weights.shape}
        yield pr.multinomial(weights[1::2], 4, replaces, key=KEY, **part)
        yield pr.multinomial(weights[0, 0].expand(7, -1), 2, replaces, key=KEY)
        yield torch.vmap(lambda w, k: pr.multinomial(w, 2, replaces, key=k))(
            weights, pr.split(KEY, 6)
        )
        with pr.per_sample(KEY, [4, 9, 2], batch_axis=0), pr.record_draws() as draws:
            yield pr.multinomial(weights, 4, replaces)
            yield pr.multinomial(weights[::2, 0], 1, replaces)
        yield torch.tensor([size for draw in draws for size in draw.shape])

    weights = weights_of("a softmax", (6, 3, classes), torch.float32)
    for actual, expected in zip([*results(weights.cuda())], results(weights), strict=True):
        assert torch.equal(actual.cpu(), expected)


@pytest.mark.cuda
@pytest.mark.parametrize("shape", [(70001, 3), (3, 5000), (2, 300001)])
@pytest.mark.parametrize("bad", [math.nan, math.inf, -1e-45])
def test_a_bad_row_of_weights_spoils_no_other(shape, bad):
    weights = weights_of("even", shape, torch.float32)
    spoilt = weights.cuda()
    spoilt[-1, -1] = bad
    for count, replaces in (1, False), (3, False), (9, True):
        expected = pr.multinomial(weights, count, replaces, key=KEY)
        expected[-1] = -1
        assert torch.equal(pr.multinomial(spoilt, count, replaces, key=KEY).cpu(), expected)


@pytest.mark.parametrize("replaces", [False, True])
def test_a_program_from_a_gpu_picks_the_same_classes_on_the_cpu(replaces):
    weights = weights_of("mostly zeros", (4, 501), torch.float32)
    shape, region = ((4, 3), None) if replaces else (weights.shape, [0, 4, 1, 0, 3, 1])
    request = "multinomial_classes", shape, region, [0, 3, replaces, False], 0, 0, KEY
    rows = weights[:, None].expand(-1, 3, -1)
    stored = ops._sample(torch.empty(0, dtype=torch.long), *request, rows, *[None] * 4)
    assert torch.equal(stored, pr.multinomial(weights, 3, replaces, key=KEY))


@pytest.mark.cuda
@pytest.mark.long
@pytest.mark.parametrize(("classes", "count"), [(8, 1), (100, 1), (1024, 5), (2**17, 2)])
def test_multinomial_on_2_to_the_32_weights(classes, count):
    for key in pr.split(pr.key(3, "cuda"), 64):
        weights = WEIGHTS["a softmax"](pr.uniform((2**26 // classes, classes), key=key))
        request = "multinomial_race", weights.shape, None, [], 0, 0, key
        scaled = ops._scaled_weights(weights, 1)
        speeds = ops._sample(scaled.new_empty(0), *request, scaled, *[None] * 4)
        expected = speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count).indices
        assert torch.equal(pr.multinomial(weights, count, key=key), expected)


@pytest.mark.cuda
@pytest.mark.parametrize("shape", [(150000, 1), (150000, 5), (20000, 18), (3, 255), (2200, 1031)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_categorical_on_short_rows(shape, dtype):
    logits = pr.gaussian(shape, std=3.0, key=KEY, dtype=dtype)
    logits[:, 1::3] = -math.inf
    filters = [{}, {"temperature": 0.0}, {"top_k": 3}, {"top_p": 0.6, "min_p": 0.05}]
    for options in *filters, {"temperature": torch.linspace(0, 3, shape[0])}:
        on_gpu = {name: x.cuda() if torch.is_tensor(x) else x for name, x in options.items()}
        actual = pr.categorical(logits.cuda(), key=KEY, **on_gpu)
        assert torch.equal(actual.cpu(), pr.categorical(logits, key=KEY, **options)), options
