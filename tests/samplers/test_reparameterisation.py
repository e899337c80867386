"""Gradients with respect to tensor parameters, and general draws under torch's transforms."""

import pytest
import scipy.stats
import torch
from support import PORTABLE_SAMPLERS, Source, ops, ramp, same, slow_except

import paddle_rng as pr

DIFFERENTIABLE = {"gaussian": 2, "uniform": 2, "exponential": 1, "cauchy": 2, "log_normal": 2}
PORTABLE_SOURCES = ["torch", "pr.seed portable", "Generator portable", "key"]


def parameters(count, device="cpu", dtype=torch.float64):
    both = ramp(4, 1, dtype, device) + 0.5, ramp(3, 1, dtype, device).view(3, 1) + 2
    return [each.requires_grad_() for each in both[:count]]


@pytest.mark.parametrize("api", [pr, ops], ids=["python", "ops"])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradcheck(name, api, device):
    def draw(*given):
        return getattr(api, name)((3, 4), *given, dtype=torch.float64, key=pr.key(1, device))

    given = parameters(DIFFERENTIABLE[name], device)
    assert torch.autograd.gradcheck(draw, given, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(draw, given)
    assert torch.autograd.gradcheck(draw, [each.flatten()[0] for each in given])
    same(draw(*given).detach(), draw(*(each.detach() for each in given)))
    expected = torch.autograd.functional.jacobian(draw, tuple(given))[0]
    for transform in torch.func.jacrev, torch.func.jacfwd:
        torch.testing.assert_close(transform(draw)(*given), expected)


def test_gradcheck_of_other_forms():
    mean, std = parameters(2)
    x, keys = torch.empty(4, 3, dtype=torch.float64).t(), pr.split(pr.key(1), 3)
    for draw in [
        lambda mean, std: pr.gaussian((3, 4), mean, std, dtype="complex128", key=keys),
        lambda mean, std: pr.gaussian((3, 4), mean, std, key=keys, region=(slice(1, 3), slice(3))),
        lambda mean, std: pr.gaussian_like(x, mean, std, key=keys[0]),
        lambda mean, std: pr.uniform_(x.clone(), mean, std, seed=3, stream="portable"),
        lambda mean, std: torch.vmap(lambda s, k: pr.gaussian(4, mean, s, key=k))(std, keys),
    ]:
        assert torch.autograd.gradcheck(draw, (mean, std))


@pytest.mark.parametrize("kind", PORTABLE_SOURCES)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        lambda f: lambda *a: pr.checkpoint(f, *a, use_reentrant=True),
        lambda f: lambda *a: pr.checkpoint(f, *a, use_reentrant=False),
        lambda f: torch.compile(f, backend="aot_eager_decomp_partition", fullgraph=True),
    ],
    ids=["eager", "reentrant checkpoint", "checkpoint", "compiled"],
)
def test_a_gradient_uses_the_noise_that_was_drawn(wrap, kind, device):
    r, (mean, std) = Source(kind, device), parameters(2, device, torch.float32)
    noise, after = (pr.gaussian((3, 4), device=device, **r.kwargs()) for _ in "ab")
    r.reseed()
    torch.compiler.reset()
    result = wrap(lambda mean, std: pr.gaussian((3, 4), mean, std, **r.kwargs()) ** 2)(mean, std)
    result.sum().backward()
    torch.testing.assert_close(result, (mean + std * noise) ** 2)
    torch.testing.assert_close(std.grad, (2 * (mean + std * noise) * noise).sum(1, keepdim=True))
    same(pr.gaussian((3, 4), device=device, **r.kwargs()), after)


def test_a_bad_element_that_requires_grad_moves_no_generator():
    generator, std = pr.Generator(1, "portable"), torch.tensor([1.0, -1.0], requires_grad=True)
    with pytest.raises(ValueError, match="std must not be negative, got -1"):
        pr.gaussian(2, 0, std, generator=generator)
    same(generator.get_state(), pr.Generator(1, "portable").get_state())


def test_a_gradient_that_is_not_known_is_refused():
    def total(mean):
        return torch.vmap(lambda m: pr.truncated_normal(4, m, key=pr.key(1)))(mean).sum()

    mean = torch.zeros(3, 4)
    for call in total, torch.func.grad(total), lambda mean: pr.truncated_normal((3, 4), mean):
        with pytest.raises(ValueError, match="truncated_normal has no gradient"):
            call(mean.clone().requires_grad_())
    same(total(mean), pr.truncated_normal(4, key=pr.key(1)).expand(3, 4).sum())


def _through_torch(name, sample, *concentrations):
    """What torch's own sampler passes back, had it drawn this sample."""
    weights = ramp(sample.numel(), 3, sample.dtype, sample.device).view_as(sample)
    if name == "gamma":
        return weights, [weights * torch._standard_gamma_grad(*concentrations, sample)]
    backward = torch.distributions.dirichlet._Dirichlet_backward
    if name == "dirichlet":
        return weights, [backward(sample, *concentrations, weights)]
    pairs = (sample, 1 - sample), concentrations, (weights, 0 * weights)
    return weights, backward(*(torch.stack(pair, -1) for pair in pairs)).unbind(-1)


@pytest.mark.parametrize("name", ["gamma", "beta", "dirichlet"])
@pytest.mark.parametrize("how", ["backward", "vmap", "compiled"])
def test_the_gradients_are_torchs(how, name, device):
    def draw(key, *concentrations):
        return getattr(pr, name)(*concentrations, key=key)

    a, keys = ramp(24, 9, torch.float64, device).view(4, 6) + 0.3, pr.split(pr.key(1, device), 4)
    given = [a, a.flip(0)][: 1 + (name == "beta")]
    sample = draw(keys, *given)
    weights, expected = _through_torch(name, sample, *given)
    torch.compiler.reset()
    wrapped = {"vmap": torch.vmap(draw), "compiled": torch.compile(draw, backend="aot_eager")}
    result = wrapped.get(how, draw)(keys, *(each.requires_grad_() for each in given))
    same(result.detach(), sample)
    torch.testing.assert_close(torch.autograd.grad(result, given, weights), tuple(expected))


def test_the_gamma_gradient_keeps_the_quantile():
    a = torch.tensor([0.2, 1.0, 7.0, 300.0], dtype=torch.float64, requires_grad=True)
    x = pr.gamma(a, key=pr.key(1))
    (slope,) = torch.autograd.grad(x.sum(), a, create_graph=True)
    law, shape = scipy.stats.gamma, a.detach().numpy()
    quantile = law.cdf(x.detach().numpy(), shape)
    expected = (law.ppf(quantile, shape + 1e-5) - law.ppf(quantile, shape - 1e-5)) / 2e-5
    assert slope.tolist() == pytest.approx(expected, rel=1e-3)
    with pytest.raises(NotImplementedError, match="only first derivatives"):
        slope.sum().backward()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_gradients_are_finite_where_gammas_underflow(dtype, device):
    a = torch.full((999, 3), 1e-3, dtype=dtype, device=device, requires_grad=True)
    for result in pr.gamma(a), pr.beta(a, a.detach()), pr.beta(a.detach(), a), pr.dirichlet(a):
        assert not torch.autograd.grad(result[:, 0].sum(), a)[0].isnan().any()


def test_the_gradient_passes_through_rounding(device):
    x = torch.tensor([0.3, torch.inf, -2.0], device=device, requires_grad=True)
    weights = ramp(3, 5, torch.bfloat16, device)
    same(torch.autograd.grad(pr.stochastic_round(x, "bfloat16"), x, weights)[0], weights.float())
    traced = torch.func.vjp(lambda x: pr.stochastic_round(x, "bfloat16", key=pr.key(1)), x)[0]
    same(traced, pr.stochastic_round(x.detach(), "bfloat16", key=pr.key(1)))


@pytest.mark.parametrize("kind", PORTABLE_SOURCES)
def test_each_portable_sampler_under_torchs_tools(kind, device):
    class Every(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.r = Source(kind, device)

        def forward(self, x):
            samplers = PORTABLE_SAMPLERS.values()
            return torch.cat([f(pr, 9, x.dtype, x.device, **self.r.kwargs()) * x for f in samplers])

    model, x = Every(), torch.ones(1, device=device, requires_grad=True)
    expected = [model(x) for _ in "ab"]
    assert model(x.to("meta")).shape == expected[0].shape
    torch.compiler.reset()
    for wrapped in [
        torch.compile(model, backend="aot_eager_decomp_partition", fullgraph=True),
        lambda x: pr.checkpoint(model, x, use_reentrant=False),
    ]:
        model.r.reseed()
        for each in expected:
            same((result := wrapped(x)).detach(), each.detach())
            torch.testing.assert_close(torch.autograd.grad(result.sum(), x)[0][0], each.sum())


class General(torch.nn.Module):
    def forward(self, x, ids):
        keys = pr.fold_in(pr.fold_in(pr.key(7, x.device), "noise"), ids)
        return (
            pr.gaussian_like(x, x, 0.5, key=keys),
            pr.uniform(x.shape, -1.0, x),
            pr.poisson(x),
            pr.dropout(x, key=keys),
            pr.dropout(x, x / 9, key=keys),
            pr.dropout_mask(x.shape, device=x.device),
            pr.randint(0, ids + 1, ids.shape, dtype="uint8"),
            pr.randperm(5, key=keys),
            pr.gamma(x + 1),
            pr.beta(x + 1, x + 2),
            pr.dirichlet(x + 1),
            pr.binomial(x.floor(), x / 8),
            pr.categorical(x, top_k=ids[:, None, None] + 1, top_p=0.9, key=keys),
            pr.multinomial(x + 1, 2, key=keys),
            pr.multinomial(x + 1, 9, True),
            pr.stochastic_round(x, torch.bfloat16),
        )


@pytest.mark.parametrize("tool", slow_except(["inductor", "export"], "export"))
def test_general_draws_keep_their_numbers_and_layouts(tool, device):
    def inputs(rows):
        x = ramp(rows * 60, 8, device=device).view(rows, 3, 4, 5)
        return x.contiguous(memory_format=torch.channels_last), torch.arange(rows, device=device)

    if tool == "inductor":
        traced = torch.compile(General(), fullgraph=True, dynamic=True)
    else:
        rows = {0: torch.export.Dim("rows", min=2, max=99)}
        program = torch.export.export(General(), inputs(6), dynamic_shapes=(rows, rows))
        traced = program.run_decompositions().module()
    for rows in 6, 7:
        with pr.fork_rng():
            expected = General()(*inputs(rows))
        for ours, theirs in zip(traced(*inputs(rows)), expected, strict=True):
            torch.testing.assert_close(ours, theirs, check_stride=True)
