"""Functions that torch and Paddle each make from several steps, against the real Paddle wheel."""

import functools
import inspect

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import ramp, same
from torch import distributions
from torch.nn.functional import gumbel_softmax  # As a model's file would, before the take-over.

import paddle_rng as pr

SMALL, LARGE = [0.2, 0.5, 0.7], [1.5, 2.0, 0.9]
LAWS = {
    **dict.fromkeys(
        ["Normal", "LogNormal", "Uniform", "Cauchy", "Laplace", "Gumbel"], (SMALL, LARGE)
    ),
    **dict.fromkeys(["Bernoulli", "ContinuousBernoulli", "Geometric"], (SMALL,)),
    **dict.fromkeys(["Exponential", "Poisson"], (LARGE,)),
    "MultivariateNormal": (SMALL, np.diag(LARGE)),
}
WIDE, TALL, IMAGES, VOLUMES = (
    np.random.RandomState(0).rand(*shape)
    for shape in [(7, 20), (20, 7), (2, 3, 11, 13), (2, 2, 9, 8, 7)]
)


def _filled(fill, x):
    fill(x)
    return x


# The input, Paddle's call and torch's.
CALLS = {
    "gumbel_softmax": (
        WIDE,
        lambda p, x: p.nn.functional.gumbel_softmax(x, 0.7, axis=0),
        lambda x: gumbel_softmax(x, 0.7, dim=0),
    ),
    "hard gumbel_softmax": (
        IMAGES,
        lambda p, x: p.nn.functional.gumbel_softmax(x, hard=True),
        lambda x: F.gumbel_softmax(x, hard=True),
    ),
    "gumbel_softmax of a number": (
        np.array(0.5),
        lambda p, x: p.nn.functional.gumbel_softmax(x),
        gumbel_softmax,
    ),
    "log_normal": (
        WIDE,
        lambda p, x: x.log_normal_(0.5, 0.3),
        lambda x: pr.log_normal(x.shape, 0.5, 0.3, dtype=x.dtype),
    ),
    "log_normal_": (WIDE, lambda p, x: x.log_normal_(), torch.Tensor.log_normal_),
    "fractional pooling": (
        IMAGES,
        lambda p, x: p.nn.FractionalMaxPool2D([5, 4], [2, 3])(x),
        torch.nn.FractionalMaxPool2d((2, 3), (5, 4)),
    ),
    "fractional pooling in 3d": (
        VOLUMES,
        lambda p, x: p.nn.functional.fractional_max_pool3d(x, [5, 4, 3], 2),
        lambda x: F.fractional_max_pool3d(x, 2, (5, 4, 3)),
    ),
    "Categorical": (
        WIDE,
        lambda p, x: p.distribution.Categorical(x).sample([5]),
        lambda x: distributions.Categorical(logits=x).sample([5]),
    ),
}
for _name, _x in {"wide": WIDE, "tall": TALL, "square": TALL[:7], "many axes": IMAGES}.items():
    CALLS[f"orthogonal_, {_name}"] = (
        _x,
        lambda p, x: _filled(p.nn.init.orthogonal_, x),
        torch.nn.init.orthogonal_,
    )
    CALLS[f"svd_lowrank, {_name}"] = (
        _x,
        lambda p, x: p.linalg.svd_lowrank(x, 3, 1)[1],
        lambda x: torch.svd_lowrank(x, 3, 1)[1],
    )
    CALLS[f"pca_lowrank, {_name}"] = (
        _x,
        lambda p, x: p.linalg.pca_lowrank(x, 3)[2],
        lambda x: torch.pca_lowrank(x, 3)[2],
    )


@pytest.fixture(autouse=True)
def _taken_over():
    pr.take_over_torch()


def check_as_paddle(theirs, ours, **tolerances):
    paddle = pytest.importorskip("paddle")
    paddle.seed(3), pr.seed(3)
    expected, actual = torch.from_numpy(theirs(paddle).numpy()), ours()
    torch.testing.assert_close(actual, expected, **tolerances)
    assert pr.uniform(1).item() == paddle.rand([1]).item()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CALLS)
def test_calls(name, dtype):
    given, theirs, ours = CALLS[name]
    given, error = given.astype(dtype), 1e-4 if dtype == "float32" else 1e-11
    check_as_paddle(
        lambda p: theirs(p, p.to_tensor(given)),
        lambda: ours(torch.tensor(given)),
        rtol=error,
        atol=error,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LAWS)
def test_distributions(name, dtype):
    given = [np.array(each, dtype) for each in LAWS[name]]
    check_as_paddle(
        lambda p: getattr(p.distribution, name)(*map(p.to_tensor, given)).sample([4]).astype(dtype),
        lambda: getattr(distributions, name)(*map(torch.tensor, given)).sample([4]),
        rtol=1e-4,
        atol=1e-5,
    )


def test_a_normal_is_reparameterised_with_noise_of_the_default_dtype():
    given = np.array(SMALL), np.array(LARGE)
    check_as_paddle(
        lambda p: p.distribution.Normal(*map(p.to_tensor, given)).rsample([4]),
        lambda: distributions.Normal(*map(torch.tensor, given)).rsample([4]),
        rtol=1e-14,
        atol=1e-14,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gumbel_softmax_under_paddle_gpu(dtype, device):
    """docs/paddle_gpu.md has the rule. The second call starts at n times an offset of 1."""
    modulus, x = 2**31 - 1, torch.zeros(2, 9, dtype=dtype, device=device)
    words = [77 * pow(48271, i + 1, modulus) % modulus - 1 for i in range(36)]
    units = 1e-5 + (1 - 1e-5) * torch.tensor(words, dtype=torch.float64) / (modulus - 1)
    expected = (-(-units.log()).log()).view(2, 2, 9).softmax(-1)
    pr.seed(2**32 + 77, "paddle_gpu")
    torch.testing.assert_close(
        torch.stack([gumbel_softmax(x), gumbel_softmax(x)]).cpu(), expected.to(dtype)
    )


def test_log_normal_under_paddle_gpu(device):
    first, second = (pr.Generator(1, "paddle_gpu", "A100", device) for _ in "ab")
    same(pr.log_normal(99, 1, 2, generator=first), pr.gaussian(99, 1, 2, generator=second).exp())


@pytest.mark.parametrize("stream", ["paddle_gpu", "paddle_hip"])
def test_fractional_pooling_as_on_a_card_is_refused(stream, device):
    pr.seed(1, stream)
    x = torch.ones(1, 1, 9, 9, device=device)
    with pytest.raises(ValueError, match="_random_samples"):
        F.fractional_max_pool2d(x, 2, 4)
    assert F.fractional_max_pool2d(x, 2, 4, _random_samples=x[..., 0, :2] / 2).shape == (1, 1, 4, 4)


@pytest.mark.every_torch
def test_compiled_calls_follow_the_stream(device):
    def draws(x):
        law = distributions.Exponential(x + 1, validate_args=False)
        normal = distributions.Normal(x, x + 1, validate_args=False)
        return gumbel_softmax(x, hard=True) * x + law.rsample() + normal.rsample()

    torch.compiler.reset()
    x = ramp(12, 1, device=device).view(3, 4).requires_grad_()
    for stream in "portable", "paddle", "portable":
        results = []
        for function in draws, torch.compile(draws, backend="aot_eager", fullgraph=True):
            pr.seed(1, stream)
            results.append((y := function(x), *torch.autograd.grad(y.sum(), x)))
        torch.testing.assert_close(*results)


@pytest.mark.every_torch
def test_torchs_functions_keep_their_signatures_and_sources():
    def described():
        return inspect.signature(gumbel_softmax), inspect.getsource(gumbel_softmax)

    taken_over = described()
    if hasattr(torch.jit, "script"):
        assert torch.jit.script(torch.nn.FractionalMaxPool2d(2, 4))(torch.ones(1, 1, 9, 9)).all()
    pr.release_torch()
    assert described() == taken_over and gumbel_softmax.__code__.co_name == "gumbel_softmax"


def test_weighted_indices_come_from_numpy():
    def seeded(make, *arguments):
        np.random.seed(1)
        return list(make(np.array(LARGE), *arguments))

    check_as_paddle(
        lambda p: p.to_tensor(seeded(p.io.WeightedRandomSampler, 30)),
        lambda: torch.tensor(seeded(torch.utils.data.WeightedRandomSampler, 30)),
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_exponential_is_seldom_zero(dtype):
    pr.seed(1)
    assert distributions.Exponential(torch.ones((), dtype=dtype)).sample([100_000]).all()


def test_an_annealed_temperature_is_not_compiled_each_time():
    graphs = []
    torch.compiler.reset()
    compiled = torch.compile(
        gumbel_softmax, backend=lambda g, _: graphs.append(g) or g, fullgraph=True
    )
    pr.seed(1)
    for tau in 0.9, 0.8, 0.7, 0.6, 0.5:
        compiled(torch.ones(3), tau)
    assert len(graphs) <= 2


@pytest.mark.parametrize("wrap", [functools.partial, lambda f: lambda *a: f(*a)])
def test_a_function_that_another_library_has_wrapped(wrap, monkeypatch):
    pr.seed(1)
    expected = gumbel_softmax(torch.ones(3))
    pr.release_torch()
    monkeypatch.setattr(F, "gumbel_softmax", wrapped := wrap(gumbel_softmax))
    pr.take_over_torch(), pr.seed(1)
    same(F.gumbel_softmax(torch.ones(3)), expected)
    pr.release_torch()
    assert F.gumbel_softmax is wrapped
