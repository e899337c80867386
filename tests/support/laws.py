"""Statistical checks. For a sound generator each fails with probability ALPHA."""

import math

import numpy as np
import scipy.stats
import torch
from scipy.stats import norm

import paddle_rng as pr

ALPHA = 1e-6
Z = norm.isf(ALPHA / 2)
CHUNK = 2**26


def chunks(size, device, seed):
    """Pairs of a count and a key."""
    return [(min(size, CHUNK), key) for key in pr.split(pr.key(seed, device), -(-size // CHUNK))]


def check_counts(counts, probabilities=None):
    """Chi-square, on both tails: counts that are too even are a fault too."""
    counts = np.asarray(counts.cpu(), dtype=float).ravel()
    shares = np.full(len(counts), 1 / len(counts)) if probabilities is None else probabilities
    expected = shares * counts.sum()
    assert expected.min() >= 5
    p = scipy.stats.chi2.sf(((counts - expected) ** 2 / expected).sum(), len(counts) - 1)
    assert ALPHA / 2 < p < 1 - ALPHA / 2


def _quantiles(law, size):
    """Bins of equal mass, and finer ones out to where a tail expects 20 values."""
    tail = np.geomspace(20 / size, 1 / 256, 12, endpoint=False)
    return np.unique(law.ppf([*tail, *np.arange(1, 256) / 256, *(1 - tail)]))


def _check_bins(draw, law, edges, size, device, seed):
    bounds = torch.tensor(edges, device=device)
    counts = sum(
        torch.bucketize(draw(n, key).double(), bounds).bincount(minlength=len(edges) + 1)
        for n, key in chunks(size, device, seed)
    ).cpu()
    shares = np.diff([0, *law.cdf(edges), 1])
    if shares[-1] * size < 5:  # A discrete law may leave almost nothing above its last edge.
        counts = torch.cat([counts[:-2], counts[-2:].sum(0, keepdim=True)])
        shares = np.append(shares[:-2], shares[-2:].sum())
    check_counts(counts, shares)


def check_distribution(draw, law, size, device, seed=0):
    _check_bins(draw, law, _quantiles(law, size), size, device, seed)


def check_rounded_distribution(draw, law, dtype, size, device):
    """For a positive law that is narrow, or has mass where the dtype underflows or rounds to 1.

    Edges lie midway between values of the dtype, and within what it resolves.
    """
    limits, top = torch.finfo(dtype), law.support()[1]
    edges = (
        torch.tensor(_quantiles(law, size))
        .clamp(16 * limits.tiny, top - 2**12 * limits.eps)
        .to(dtype)
    )
    edges = (edges.double() + edges.nextafter(2 * edges).double()).div(2).unique().numpy()
    kept = np.diff([0, *law.cdf(edges)]) * size >= 5
    _check_bins(draw, law, edges[kept], size, device, seed=0)


def check_share(hits, size, p):
    assert scipy.stats.binomtest(int(hits), size, p).pvalue > ALPHA


def check_uncorrelated(first, second):
    pair = torch.stack([first.flatten(), second.flatten()]).double()
    assert abs(torch.corrcoef(pair)[0, 1]) < Z / math.sqrt(first.numel())
