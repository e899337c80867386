"""Calls of torch's random operators, each beside the call of ours that it must equal."""

import torch
import torch.nn.functional as F
from torch import nn

import paddle_rng as pr
from support import ramp

aten = torch.ops.aten
SELU_LIMIT = -1.7580993408473766


def _into(like, dtype=None):
    return like.new_empty(0, dtype=dtype)


def _alpha_dropout(x, p, mask_shape):
    kept = (pr.uniform(mask_shape, device=x.device) >= p).to(x.dtype)
    scale = ((1 - p) * (1 + p * SELU_LIMIT**2)) ** -0.5
    return (x * kept + (1 - kept) * SELU_LIMIT) * scale - scale * SELU_LIMIT * p


def _attention(x, mask=None, causal=False, groups=1):
    kv = x[:, ::groups].repeat_interleave(groups, 1)
    scores = x @ kv.mT / x.shape[-1] ** 0.5
    if causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=x.device).tril()
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf)
    return pr.dropout(scores.softmax(-1), 0.3) @ kv


def _some_keys(x):
    return torch.arange(x.shape[2], device=x.device).view(1, -1) % 3 != 1


def _like(x):
    return {"device": x.device, "dtype": x.dtype}


def _randint(low, high, x, dtype=torch.int64):
    return pr.randint(low, high, x.shape, device=x.device, dtype=dtype)


def _gaussian(x, *parameters):
    return pr.gaussian(x.shape, *parameters, **_like(x))


def _uniform(x, *parameters):
    return pr.uniform(x.shape, *parameters, **_like(x))


def _rrelu(x):
    return torch.where(x > 0.5, x - 0.5, (x - 0.5) * _uniform(x, 0.1, 0.4))


def an_input(device="cpu", batch=2):
    """Values in (0, 1), of shape (batch, 4, 5, 6)."""
    return (ramp(batch * 120, 0.9, device=device) + 0.05).view(batch, 4, 5, 6)


# name: (torch's call, ours), as functions of an_input(). Paddle's streams have these too.
IN_EVERY_STREAM = {
    "log_normal_": (
        lambda x: x.clone().log_normal_(),
        lambda x: pr.log_normal(x.shape, 1, 2, **_like(x)),
    ),
    "rand": (lambda x: torch.rand(x.shape, **_like(x)), _uniform),
    "rand out": (lambda x: torch.rand(x.shape, out=torch.empty_like(x)), _uniform),
    "rand_like": (torch.rand_like, _uniform),
    "randn": (lambda x: torch.randn(x.shape, **_like(x)), _gaussian),
    "randn_like": (torch.randn_like, _gaussian),
    "randn float64": (lambda x: torch.randn_like(x.double()), lambda x: _gaussian(x.double())),
    "randint": (
        lambda x: torch.randint(-3, 90, x.shape, device=x.device),
        lambda x: _randint(-3, 90, x),
    ),
    "randint below a size": (
        lambda x: torch.randint(x.shape[0] + 7, x.shape, device=x.device),
        lambda x: _randint(0, x.shape[0] + 7, x),
    ),
    "randint_like": (lambda x: torch.randint_like(x, 9), lambda x: _randint(0, 9, x, x.dtype)),
    "random_": (lambda x: x.long().random_(2, 50), lambda x: _randint(2, 50, x)),
    "randperm": (
        lambda x: torch.randperm(x.shape[0] * 20, device=x.device),
        lambda x: pr.randperm(x.shape[0] * 20, device=x.device),
    ),
    "normal_": (lambda x: x.clone().normal_(1, 2), lambda x: _gaussian(x, 1, 2)),
    "normal_ transposed": (lambda x: x.clone().mT.normal_(), lambda x: _gaussian(x.mT)),
    "normal of numbers": (
        lambda x: torch.normal(1, 2, x.shape, device=x.device),
        lambda x: _gaussian(x, 1, 2),
    ),
    "normal_functional": (aten.normal_functional, _gaussian),
    "uniform_": (lambda x: x.clone().uniform_(-1, 3), lambda x: _uniform(x, -1, 3)),
    "exponential_": (
        lambda x: x.clone().exponential_(2),
        lambda x: pr.exponential(x.shape, 2, **_like(x)),
    ),
    "bernoulli": (torch.bernoulli, pr.bernoulli),
    "bernoulli_": (lambda x: x.clone().bernoulli_(0.3), lambda x: pr.bernoulli_(x.clone(), 0.3)),
    "bernoulli_ of bools": (
        lambda x: x.bool().bernoulli_(0.3),
        lambda x: pr.bernoulli_(x.clone(), 0.3).bool(),
    ),
    "bernoulli_ of a tensor": (
        lambda x: x.long().bernoulli_(x[0].detach()),
        lambda x: pr.bernoulli(x[0].expand_as(x)).long(),
    ),
    "poisson": (lambda x: torch.poisson(x * 9), lambda x: pr.poisson(x * 9)),
    "dropout": (lambda x: F.dropout(x, 0.3), lambda x: pr.dropout(x, 0.3)),
    "dropout in place": (
        lambda x: F.dropout(x.clone(), 0.3, inplace=True),
        lambda x: pr.dropout(x, 0.3),
    ),
    "dropout transposed": (lambda x: F.dropout(x.mT, 0.3), lambda x: pr.dropout(x.mT, 0.3)),
    "dropout2d": (lambda x: F.dropout2d(x, 0.5), lambda x: pr.dropout(x, 0.5, axis=[0, 1])),
    "dropout2d in place": (
        lambda x: F.dropout2d(x.clone(), 0.5, inplace=True),
        lambda x: pr.dropout(x, 0.5, axis=[0, 1]),
    ),
    "alpha_dropout": (
        lambda x: F.alpha_dropout(x, 0.3, training=True),
        lambda x: _alpha_dropout(x, 0.3, x.shape),
    ),
    "feature_alpha_dropout": (
        lambda x: F.feature_alpha_dropout(x, 0.3, training=True),
        lambda x: _alpha_dropout(x, 0.3, (*x.shape[:2], 1, 1)),
    ),
    "attention": (lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.3), _attention),
    "attention causal": (
        lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.3, is_causal=True),
        lambda x: _attention(x, causal=True),
    ),
    "attention masked": (
        lambda x: F.scaled_dot_product_attention(x, x, x, _some_keys(x), 0.3),
        lambda x: _attention(x, _some_keys(x)),
    ),
    "attention grouped": (
        lambda x: F.scaled_dot_product_attention(
            x, x[:, ::2], x[:, ::2], dropout_p=0.3, enable_gqa=True
        ),
        lambda x: _attention(x, groups=2),
    ),
    "trunc_normal_": (
        lambda x: nn.init.trunc_normal_(torch.empty_like(x), 0.1, 0.5, -1, 1),
        lambda x: pr.truncated_normal(x.shape, 0.1, 0.5, -1, 1, **_like(x)),
    ),
}

PORTABLE_ONLY = {
    "randn complex": (
        lambda x: torch.randn(x.shape, dtype=torch.complex64, device=x.device),
        lambda x: pr.gaussian(x.shape, dtype=torch.complex64, device=x.device),
    ),
    "cauchy_": (lambda x: x.clone().cauchy_(1, 2), lambda x: pr.cauchy(x.shape, 1, 2, **_like(x))),
    "geometric_": (
        lambda x: x.clone().geometric_(0.2),
        lambda x: pr.geometric(x.shape, 0.2, **_like(x)),
    ),
    "_standard_gamma": (torch._standard_gamma, pr.gamma),
    "_sample_dirichlet": (
        lambda x: torch._sample_dirichlet(x.detach()),
        lambda x: pr.dirichlet(x.detach()),
    ),
    "binomial": (
        lambda x: torch.binomial((x * 99).floor().detach(), x.detach()),
        lambda x: pr.binomial((x * 99).floor().detach(), x.detach()),
    ),
}

# Paddle draws these in a way of its own, which tests/layers/test_ported_models.py checks.
UNLIKE_PADDLE = {
    "normal of a mean": (lambda x: torch.normal(x, 2), lambda x: _gaussian(x, x.detach(), 2)),
    "normal of a std": (lambda x: torch.normal(1, x), lambda x: _gaussian(x, 1, x.detach())),
    "normal of both": (
        lambda x: torch.normal(x[0], x),
        lambda x: _gaussian(x, x[0].detach(), x.detach()),
    ),
    "rrelu": (lambda x: F.rrelu(x - 0.5, 0.1, 0.4, training=True), _rrelu),
    "rrelu in place": (lambda x: F.rrelu(x - 0.5, 0.1, 0.4, training=True, inplace=True), _rrelu),
    "multinomial": (
        lambda x: torch.multinomial(x.flatten(1), 3),
        lambda x: pr.multinomial(x.flatten(1), 3),
    ),
    "multinomial with replacement": (
        lambda x: torch.multinomial(x.flatten(1), 200, replacement=True),
        lambda x: pr.multinomial(x.flatten(1), 200, replacement=True),
    ),
}

CALLS = {**IN_EVERY_STREAM, **PORTABLE_ONLY, **UNLIKE_PADDLE}

# torch's own arithmetic follows these draws, so they are only close to ours.
ROUNDED = [name for name in CALLS if "attention" in name or "alpha" in name]


def assert_alike(name, actual, expected):
    tolerance = 2e-6 if name in ROUNDED else 0
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=tolerance, atol=tolerance)
