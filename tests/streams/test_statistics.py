"""Is the portable stream distributed as it should be?

The keys are fixed. For a sound generator each check would fail with probability ALPHA, and there
are fewer than 500 of them, so the whole file with less than 1 in 2000.

With --long the sample size is 2^30, which wants a GPU.
"""

import itertools
import math

import numpy as np
import pytest
import scipy.stats
import torch
from scipy.stats import norm
from support import FLOATS, same, slow_except
from support.laws import (
    ALPHA,
    CHUNK,
    Z,
    check_counts,
    check_distribution,
    check_rounded_distribution,
    check_share,
    check_uncorrelated,
    chunks,
)

import paddle_rng as pr


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("name", "parameters", "law"),
    [
        ("gaussian", (0.5, 2.0), norm(0.5, 2)),
        ("exponential", (0.3,), scipy.stats.expon(scale=1 / 0.3)),
        ("truncated_normal", (0, 1, -2, 2), scipy.stats.truncnorm(-2, 2)),
        ("truncated_normal", (0, 1, -0.01, math.inf), scipy.stats.truncnorm(-0.01, math.inf)),
        ("truncated_normal", (0, 1, -0.3, 1.5), scipy.stats.truncnorm(-0.3, 1.5)),
        ("truncated_normal", (0, 1, 0, 1.5), scipy.stats.truncnorm(0, 1.5)),
        ("truncated_normal", (-50, 1, 0, 0.01), scipy.stats.truncnorm(50, 50.01, -50)),
        ("truncated_normal", (40, 1, -math.inf, 0), scipy.stats.truncnorm(-math.inf, -40, 40)),
        ("gumbel", (), scipy.stats.gumbel_r()),
        ("cauchy", (0.5, 2.0), scipy.stats.cauchy(0.5, 2)),
        ("log_normal", (0.5, 2.0), scipy.stats.lognorm(2, scale=math.exp(0.5))),
        ("geometric", (0.3,), scipy.stats.geom(0.3)),
        ("geometric", (1e-4,), scipy.stats.geom(1e-4)),
        ("uniform", (-1, 3), scipy.stats.uniform(-1, 4)),
    ],
)
def test_continuous_distributions(name, parameters, law, dtype, size, device):
    # float32 has about 2^24 values near a finite bound, too few for finer bins there.
    if dtype == torch.float32 and name in ("uniform", "truncated_normal"):
        size = min(size, 2**24)
    draw = getattr(pr, name)
    check_distribution(lambda n, key: draw(n, *parameters, dtype=dtype, key=key), law, size, device)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("a", "b"), [(-2, 2), (0.1, 0.3), (8.01, 9), (-300, -30)])
def test_truncated_normal_stays_inside_in_every_dtype(a, b, dtype, device):
    values = pr.truncated_normal(2**18, 0, 1, a, b, dtype=dtype, key=pr.key(1, device)).double()
    assert a <= values.min() and values.max() <= b
    law = scipy.stats.truncnorm(a, b)
    rounding = torch.finfo(dtype).eps * abs(law.mean())
    assert abs(values.mean().item() - law.mean()) < Z * law.std() / 2**9 + rounding


@pytest.mark.parametrize(
    "rate", [0.5, 0.999, 1, 4, 9.999, 10, 10.5, 14, 30, 63, 100, 1000, 3999, 4001, 10**5]
)
def test_poisson(rate, size, device):
    def draw(n, key):
        return pr.poisson(torch.full((n,), rate, dtype=torch.float64, device=device), key=key)

    check_distribution(draw, scipy.stats.poisson(rate), size, device, seed=round(rate * 1000))


@pytest.mark.parametrize("rate", [1e-6, 1e-3])
def test_poisson_at_tiny_rates(rate, size, device):
    size = max(size, 2**24)
    x = torch.full((min(size, CHUNK),), rate, device=device)
    ones = sum((pr.poisson(x, key=key) == 1).sum() for _, key in chunks(size, device, 0))
    check_share(ones, size, rate * math.exp(-rate))


@pytest.mark.parametrize("rate", [1e10, 1e14, 1e16, 1e24])
def test_poisson_at_huge_rates(rate, device):
    n = 2**21
    x = torch.full((n,), rate, dtype=torch.float64, device=device)
    z = (pr.poisson(x, key=pr.key(1)) - rate) / math.sqrt(rate)
    assert abs(z.mean()) < Z / math.sqrt(n)
    assert abs(z.var() - 1) < Z * math.sqrt(2 / n) < 0.005


@pytest.mark.parametrize(
    ("high", "cut"), [(260_000_000, 134_967_296), (3 * 2**61, 2**62), (4_000_000, 2_967_296)]
)
def test_randint_has_no_modulo_bias(high, cut, size, device):
    draws = (pr.randint(0, high, n, key=key) for n, key in chunks(size, device, 0))
    check_share(sum((values < cut).sum() for values in draws), size, cut / high)


@pytest.mark.parametrize("high", [7, 1000, 3 * 2**30, 3 * 2**61])
def test_randint_residues(high, size, device):
    modulus = high if high <= 1000 else 96
    draws = (pr.randint(0, high, n, key=key) for n, key in chunks(size, device, 0))
    check_counts(sum((values % modulus).bincount(minlength=modulus) for values in draws))


@pytest.mark.parametrize("p", [1e-4, 0.3, 0.9999])
def test_masks(p, size, device):
    x = torch.full((min(size, CHUNK),), p, device=device)
    keys = [key for _, key in chunks(size, device, 0)]
    check_share(sum(pr.bernoulli(x, key=key).count_nonzero() for key in keys), size, x[0].item())
    check_share(sum(pr.dropout(x, p, key=key).count_nonzero() for key in keys), size, 1 - p)


def test_independence(size, device):
    n, key = min(size, 2**24), pr.key(1, device)
    x = torch.full((n,), 0.5, device=device)
    generator = pr.Generator(1, "portable", device=device)
    keys = [
        key,
        pr.key(2, device),
        pr.key(1 + 2**32, device),
        *pr.split(key, 2),
        pr.fold_in(key, 0),
    ]
    draws = [pr.uniform(n, key=key) for key in keys]
    draws += [pr.uniform(n, generator=generator) for _ in range(2)]
    draws += [
        pr.uniform(n, device=device),
        torch.rand(n, device=device),
        pr.uniform(n, device=device),
    ]
    draws += [pr.exponential(n, key=key), pr.randint(0, 99, n, key=key), pr.randperm(n, key=key)]
    draws += [pr.gaussian(n, key=key).abs(), pr.dropout(x, key=key), pr.bernoulli(x, key=key)]
    draws += [pr.poisson(x * 80, generator=generator) for _ in range(2)]
    for first, second in itertools.combinations(draws, 2):
        check_uncorrelated(first, second)


def _check_neighbours(values, axis):
    """Disjoint pairs of neighbours, in 32 x 32 cells, and each value against its successor."""
    cells = (values * 32).long().movedim(axis, 0)
    check_counts((cells[::2] * 32 + cells[1::2]).flatten().bincount(minlength=1024))
    check_uncorrelated(values.movedim(axis, 0)[:-1], values.movedim(axis, 0)[1:])


@pytest.mark.parametrize("shape", [(16, 16, 64, 64), (2**18, 2, 2, 2), (2, 2, 2**17, 2), (4,) * 10])
def test_neighbouring_ids_heads_rows_and_draws_in_per_sample(shape, device):
    with pr.per_sample(pr.key(1), torch.arange(shape[0])):
        draws = torch.stack([pr.uniform(shape, device=device) for _ in range(2)])
    for axis in range(draws.dim()):
        _check_neighbours(draws, axis)
    # A step along one axis must not undo a step along the next.
    for axis in range(1, draws.dim() - 1):
        pairs = draws.movedim((axis, axis + 1), (0, 1))
        check_uncorrelated(pairs[1:, :-1], pairs[:-1, 1:])


def test_neighbouring_positions_and_repeats_in_per_sample(device):
    positions = torch.arange(2**9).expand(64, -1) + 2**40
    with pr.per_sample(pr.key(1), [5] * 64, positions=positions, repeats="distinct"):
        tokens = pr.uniform((64, 2**9, 32), device=device)
        weights = pr.uniform((64, 1, 2**9, 2**9), device=device)[:4, 0]
    for values, axis in itertools.product([tokens, weights], range(3)):
        _check_neighbours(values, axis)


def test_neighbouring_gaussians_are_independent(size, device):
    def cells(values):
        return (torch.special.ndtr(values.double()) * 32).long().clamp(max=31)

    for shift in 0, 1:  # Within a Box-Muller pair, and across two.
        counts = 0
        for n, key in chunks(size, device, shift):
            first, second = cells(pr.gaussian(n + shift, key=key)[shift:]).view(-1, 2).unbind(1)
            counts += (first * 32 + second).bincount(minlength=1024)
        check_counts(counts)


@pytest.mark.parametrize("n", range(2, 9))
def test_all_short_orders_are_equally_likely(n, size, device):
    rows = pr.randperm(n, batch=min(size, 2**24), dtype="int32", key=pr.key(n, device))
    _, counts = (rows * n ** torch.arange(n, device=device)).sum(1).unique(return_counts=True)
    assert len(counts) == math.factorial(n)
    check_counts(counts)


def cycle_counts(rows):
    """Pointer doubling leaves each entry with the least index on its cycle."""
    indices = torch.arange(rows.shape[1], device=rows.device).expand_as(rows)
    least = indices
    for _ in range(rows.shape[1].bit_length()):
        least, rows = least.minimum(least.gather(1, rows)), rows.gather(1, rows)
    return (least == indices).sum(1)


@pytest.mark.parametrize(
    "n",
    slow_except(
        [15, 16, 17, 31, 32, 33, 255, 256, 257, 1024, 1025, 4095, 4096, 4097], 17, 257, 4097
    ),
)
def test_longer_orders_look_uniform(n, size, device):
    count = min(4 * size, 2**28) // n
    rows = pr.randperm(n, batch=count, key=pr.key(n, device))
    indices = torch.arange(n, device=device)
    assert (rows.sort(1).values == indices).all()

    cycles = cycle_counts(rows)
    check_share((cycles % 2).sum(), count, 0.5)
    mean, variance = (sum(1 / k - power / k**2 for k in range(1, n + 1)) for power in (0, 1))
    assert abs(cycles.double().mean() - mean) < Z * math.sqrt(variance / count)
    fixed_points = (rows == indices).sum(1).clamp(max=3).bincount()
    shares = scipy.stats.poisson(1).pmf([0, 1, 2])
    check_counts(fixed_points, np.append(shares, 1 - shares.sum()))

    # Few entries from each row, so that the observations are all but independent.
    bins = min(n, 8 if count < 2**13 else 32)
    sizes = (indices * bins // n).bincount().cpu().numpy() / n
    where = torch.randint(n, (count, 1), device=device)
    cell = where * bins // n * bins + rows.gather(1, where) * bins // n
    check_counts(cell.flatten().bincount(minlength=bins**2), np.outer(sizes, sizes).ravel())
    for lag in 1, 2 ** ((n.bit_length() + 1) // 2):
        step = max(1, n // 32) if n > 64 else n
        differences = (rows[:, lag::step] - rows[:, :-lag:step]) % n
        check_counts(differences.flatten().bincount(minlength=n)[1:])


@pytest.mark.parametrize("n", [2**20 - 1, 2**20, 2**20 + 1, 10**6])
def test_one_long_order(n, device):
    entries, indices = pr.randperm(n, key=pr.key(n, device)), torch.arange(n, device=device)
    assert (entries.sort().values == indices).all()
    table = (indices * 64 // n * 64 + entries * 64 // n).bincount().view(64, 64)
    assert ALPHA / 2 < scipy.stats.chi2_contingency(table.cpu()).pvalue < 1 - ALPHA / 2
    for lag in 1, 1024, 2048:
        differences = (entries[lag:] - entries[:-lag]) % n
        check_counts((differences % 1024).bincount(), np.bincount(np.arange(1, n) % 1024) / (n - 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("in_units", [(0, 3, -2, 2), (3, 3, -2, 3), (-3, 2, -3, 3), (-3, 3, 2, 3)])
def test_truncated_normal_at_the_end_of_its_dtype(in_units, dtype, device):
    """Scaling by a power of two is exact, so this is the same as a draw of ordinary size."""
    unit = 2.0 ** (126 if dtype == torch.float32 else 1022)
    options = {"key": pr.key(1, device), "dtype": dtype}
    huge = pr.truncated_normal(999, *(value * unit for value in in_units), **options)
    ordinary = pr.truncated_normal(999, *in_units, **options)
    if dtype == torch.float32:
        same(huge / unit, ordinary)
    # In float64 an interval whose length overflows counts as wide, so only the law is the same.
    assert scipy.stats.ks_2samp((huge / unit).cpu(), ordinary.cpu()).pvalue > 1e-6


def _of_constants(name, dtype, device, *parameters):
    def draw(n, key):
        inputs = (torch.full((n,), x, dtype=dtype, device=device) for x in parameters)
        return getattr(pr, name)(*inputs, key=key)

    return draw


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("a", [1e-3, 0.1, 0.999, 1, 2.5, 113, 1e4, 1e8])
def test_gamma(a, dtype, size, device):
    draw, law = (
        _of_constants("gamma", dtype, device, a),
        scipy.stats.gamma(torch.tensor(a, dtype=dtype).item()),
    )
    if a > 1e7:
        # SciPy's CDF is a third too low beyond 4.5 standard deviations here. Within them it agrees
        # to 1e-8 with this formula of Wilson and Hilferty.
        law.cdf = lambda x: norm.cdf(3 * math.sqrt(a) * (np.cbrt(x / a) - 1 + 1 / (9 * a)))
    check_rounded_distribution(draw, law, dtype, size, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("a", "b"), [(1e-4, 1e-4), (1e-4, 3e-4), (0.5, 0.5), (0.02, 7), (3, 1), (1e4, 3e4)]
)
def test_beta_and_the_shares_of_a_dirichlet(a, b, dtype, size, device):
    def share(n, key):
        row = torch.tensor([b / 2, a, b / 4, b / 4], dtype=dtype, device=device)
        return pr.dirichlet(row.repeat(n, 1), key=key)[:, 1].contiguous()

    law = scipy.stats.beta(a, b)
    check_rounded_distribution(_of_constants("beta", dtype, device, a, b), law, dtype, size, device)
    check_rounded_distribution(share, law, dtype, size // 4, device)


@pytest.mark.parametrize(
    ("n", "p"),
    [
        (1, 0.3),
        (3, 0.33),
        (4, 0.25),
        (19, 0.5),
        (20, 0.5),
        (99, 0.9),
        (100, 0.1),
        (10**4, 0.7),
        (10**9, 9.99e-9),
        (10**9, 1e-8),
        (2**24, 0.5),
        (10**12, 0.3),
    ],
)
def test_binomial(n, p, size, device):
    draw = _of_constants("binomial", torch.float64, device, n, p)
    check_distribution(draw, scipy.stats.binom(n, p), size, device)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("x", [0.3, -1000.7, 1.0001, 3e-6, -2e-8, 1e-39])
def test_stochastic_round_is_unbiased(x, dtype, size, device):
    def draw(n, key):
        return pr.stochastic_round(torch.full((n,), x, device=device), dtype, key=key)

    exact, nearest = torch.tensor(x), torch.tensor(x).to(dtype)
    other = nearest.nextafter(
        torch.tensor(math.inf if nearest.float() < exact else -math.inf, dtype=dtype)
    )
    counts = sum(
        torch.stack([(y == nearest).sum(), (y == other).sum()])
        for y in itertools.starmap(draw, chunks(size, device, 0))
    )
    assert counts.sum() == size
    check_share(counts[1], size, (exact.item() - nearest.item()) / (other.item() - nearest.item()))
