"""categorical and multinomial."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, same
from support.laws import check_counts, check_share, chunks

import paddle_rng as pr

INF = math.inf


def logits_of(shape, spread=3.0, seed=0):
    return pr.gaussian(shape, 0, spread, key=pr.key(seed))


def filtered(logits, temperature=1.0, top_k=None, top_p=None, min_p=None):
    """By sorting, in float64. Logits that are dropped become -inf."""
    scores = logits.double() / temperature
    if top_k:
        least = scores.topk(min(top_k, scores.shape[-1])).values[..., -1:]
        scores = scores.masked_fill(scores < least, -INF)
    if top_p is not None:
        falling = scores.sort(descending=True).values
        shares = falling.softmax(-1)
        count = (shares.cumsum(-1) - shares < top_p).sum(-1, keepdim=True).clamp_min(1)
        scores = scores.masked_fill(scores < falling.gather(-1, count - 1), -INF)
    if min_p:
        shares = scores.softmax(-1)
        scores = scores.masked_fill(shares < min_p * shares.amax(-1, keepdim=True), -INF)
    return logits.masked_fill(scores == -INF, -INF)


SETTINGS = [
    {"top_k": 1},
    {"top_k": 50},
    {"top_k": 3000, "temperature": 9.0},
    {"top_p": 0.9},
    {"top_p": 0.05, "temperature": 3.0},
    {"min_p": 0.1},
    {"temperature": 2.0, "top_k": 700, "top_p": 0.7, "min_p": 0.02},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("dtype", FLOATS[:3])
@pytest.mark.parametrize("width", [5, 1000, 50_257, 66_000])
def test_a_filter_is_the_same_as_masking_the_logits(width, dtype, settings, device):
    logits, keys = logits_of((16, width)).to(dtype), pr.split(pr.key(1), 16)
    logits[0] = logits[0].sort().values
    logits[1] = 0
    logits[2, 3:] = -INF
    expected = pr.categorical(
        filtered(logits, **settings), settings.get("temperature", 1), key=keys
    )
    for copies in 1, 10:  # On a GPU, several blocks share each row if there are few.
        rows, key = logits.to(device).expand(copies, -1, -1), keys.expand(copies, -1, -1)
        same(pr.categorical(rows, **settings, key=key), expected.expand(copies, -1))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_the_filters_are_those_of_transformers(settings):
    library = pytest.importorskip("transformers")
    names = {"temperature": "Temperature", "top_k": "TopK", "top_p": "TopP", "min_p": "MinP"}
    logits, keys = logits_of((256, 4000)), pr.split(pr.key(1), 256)
    scores = logits
    for name in filter(settings.__contains__, names):
        scores = getattr(library, f"{names[name]}LogitsWarper")(settings[name])(None, scores)
    masked = logits.masked_fill(scores == -INF, -INF)
    expected = pr.categorical(masked, settings.get("temperature", 1), key=keys)
    same(pr.categorical(logits, **settings, key=keys), expected)


row_settings = st.tuples(
    st.sampled_from([0, 0.7, 1, 5]),
    st.sampled_from([0, 1, 9, 10**9]),
    st.sampled_from([0, 0.3, 1]),
    st.sampled_from([0, 0.2, 1]),
)


@given(
    st.lists(row_settings, min_size=1, max_size=5), st.sampled_from([1, 7, 4099]), st.integers(0, 5)
)
def test_a_row_ignores_the_other_rows_and_padding(device, rows, width, padding):
    logits, keys = logits_of((len(rows), width)), pr.split(pr.key(1), len(rows))
    settings = [torch.tensor(column, device=device) for column in zip(*rows, strict=True)]
    padded = torch.nn.functional.pad(logits, (0, padding), value=-INF).to(device)
    alone = [pr.categorical(logits[i], *rows[i], key=keys[i]) for i in range(len(rows))]
    same(pr.categorical(padded, *settings, key=keys), torch.stack(alone))


def test_temperature_zero_is_the_first_argmax(device):
    logits = logits_of((64, 9001)).round().to(device)
    same(pr.categorical(logits, 0, top_k=3, top_p=0.1), logits.cpu().argmax(-1))


@pytest.mark.parametrize("settings", [{}, {"temperature": 2.0, "top_k": 30, "top_p": 0.9}], ids=str)
def test_the_law_of_tokens(settings, size, device):
    logits, size = logits_of(40, 1.0), size // 4
    shares = (filtered(logits, **settings).double() / settings.get("temperature", 1)).softmax(-1)
    draws = (
        pr.categorical(logits.to(device).expand(n, -1), **settings, key=key)
        for n, key in chunks(size, device, 0)
    )
    counts = sum(draw.bincount(minlength=40) for draw in draws).cpu()
    assert not counts[shares == 0].any()
    check_counts(counts[shares > 0], shares[shares > 0].numpy())


@pytest.mark.parametrize("level", [0, 1e9, torch.finfo().min, INF])
def test_equal_logits_are_equally_likely_at_any_level(level, device):
    logits = torch.tensor([level, -INF, level, level, -INF], device=device).expand(30_000, -1)
    counts = pr.categorical(logits, top_k=1, top_p=0.1, key=pr.key(1)).bincount(minlength=5)
    assert counts[1] == counts[4] == 0
    check_counts(counts[[0, 2, 3]])


def test_the_tail_is_kept(size, device):
    rows, depths = (512_000, [16, 18, 20]) if device == "cuda" or size > 2**20 else (24_000, [18])
    for depth in depths:
        logits = torch.full((128_256,), -float(depth), device=device)
        logits[0] = 0
        hits = pr.categorical(logits.expand(rows, -1), key=pr.key(depth)).count_nonzero()
        check_share(hits, rows, 1 / (1 + math.exp(depth) / 128_255))


@pytest.mark.parametrize(("bad", "message"), [(math.nan, "nan"), (-INF, "nothing to choose")])
@pytest.mark.parametrize("width", [3, 70_000])
def test_a_bad_row(bad, message, width, device):
    logits, generator = torch.zeros(3, width, device=device), pr.Generator(1, "portable")
    logits[1] = -INF if bad == -INF else 0
    logits[1, -2] = bad
    if device == "cuda":
        assert (pr.categorical(logits, top_k=2, top_p=0.5) < 0).tolist() == [False, True, False]
        hot = torch.tensor([1, -1, math.nan], device=device)
        assert pr.categorical(logits[0].expand(3, -1), hot)[1:].tolist() == [-1, -1]
        return
    with pytest.raises(ValueError, match=f"logits.*{message}"):
        pr.categorical(logits, generator=generator)
    same(generator.get_state(), pr.Generator(1, "portable").get_state())


def test_the_law_of_ordered_samples(size, device):
    weights, size = [1.0, 0.0, 2.0, 0.5, 4.0], size // 16
    orders = list(itertools.permutations([0, 2, 3, 4], 3))
    shares = [
        math.prod(
            weights[c] / (7.5 - sum(weights[d] for d in order[:i])) for i, c in enumerate(order)
        )
        for order in orders
    ]
    rows = torch.tensor(weights, device=device).expand(size, -1)
    codes = (pr.multinomial(rows, 3, key=pr.key(1)) * torch.tensor([25, 5, 1], device=device)).sum(
        1
    )
    counts = codes.bincount(minlength=125)[[25 * a + 5 * b + c for a, b, c in orders]]
    assert counts.sum() == size
    check_counts(counts, np.array(shares))


def test_the_law_with_replacement(size, device):
    weights = torch.tensor([0, 1, 0, 2, 1e-3, 4, 0], dtype=torch.float64, device=device)
    counts = sum(
        pr.multinomial(weights, n, True, key=key).bincount(minlength=7)
        for n, key in chunks(size, device, 0)
    )
    assert not counts[weights == 0].any()
    check_counts(counts[weights > 0], (weights / weights.sum())[weights > 0].cpu().numpy())


@pytest.mark.parametrize("replacement", [False, True])
def test_more_classes_than_float32_counts(replacement, device):
    weights, chosen = torch.zeros(2**24 + 9, device=device), [5, 2**24 + 1, 2**24 + 7]
    weights[chosen] = 1e-40
    drawn = pr.multinomial(weights, 99 if replacement else 3, replacement, key=pr.key(1))
    assert drawn.unique().tolist() == chosen


def test_the_least_weight_comes_before_none(device):
    weights = torch.tensor([0, 5e-324, 1e308, 0], dtype=torch.float64, device=device)
    assert pr.multinomial(weights.expand(99, -1), 2).unique(dim=0).tolist() == [[2, 1]]


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("row", [[1, -2], [1, math.nan], [1, INF], [0, 0]], ids=str)
def test_bad_weights(row, replacement, device):
    weights, generator = torch.tensor([[1.0, 1], row], device=device), pr.Generator(1, "portable")
    if device == "cuda":
        assert (pr.multinomial(weights, 2, replacement) == -1).tolist() == [[False] * 2, [True] * 2]
        return
    with pytest.raises(ValueError, match=f"weights.* {row[1]}"):
        pr.multinomial(weights, 2, replacement, generator=generator)
    same(generator.get_state(), pr.Generator(1, "portable").get_state())
