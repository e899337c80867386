"""vmap and autograd."""

import pytest
import torch
import torch.autograd.forward_ad as forward_ad
from support import FLOATS, SAMPLERS, STATEFUL_SOURCES, STREAMS, Source, new_name, ops, ramp, same

import paddle_rng as pr

pytestmark = pytest.mark.every_torch

both_apis = pytest.mark.parametrize("raw", [False, True], ids=["python", "ops"])


@both_apis
@pytest.mark.parametrize("kind", STATEFUL_SOURCES)
def test_vmap_randomness(kind, raw, device):
    r, x = Source(kind, device, raw), torch.zeros(3, 5, device=device)
    with pytest.raises(RuntimeError, match="randomness='different' or 'same'"):
        torch.vmap(r)(x)
    alike = torch.vmap(r, randomness="same")(x)
    different = torch.vmap(r, randomness="different")(x)
    r.reseed()
    same(alike, r(x[0]).expand(3, 5))
    same(different, r(x))


@pytest.mark.parametrize("name", sorted(SAMPLERS.keys() - {"bernoulli_"}))
def test_vmap_of_every_sampler(name, device):
    def rows(randomness):
        draw = lambda _: SAMPLERS[name](pr, 40, torch.float32, device)  # noqa: E731
        return torch.vmap(draw, randomness=randomness)(torch.zeros(3)).unique(dim=0)

    pr.seed(1)
    assert (len(rows("same")), len(rows("different"))) == (1, 3)


def test_vmap_of_in_place_fills():
    x = torch.zeros(3, 5)
    torch.vmap(pr.uniform_, randomness="different")(x)
    torch.manual_seed(0)
    same(x, pr.uniform((3, 5)))


def test_vmap_of_the_seed_operator_and_next_key():
    pr.set_random_seed_generator(name := new_name(), 1)
    for draw in pr.next_key, lambda: pr.seed_tensor(0, True, name):
        for randomness, distinct in ("same", 1), ("different", 3):
            rows = torch.vmap(lambda _, draw=draw: draw(), randomness=randomness)(torch.zeros(3))
            assert len(rows.unique(dim=0)) == distinct


def test_nested_vmap_and_regions():
    def draw(_):
        return pr.gaussian((4, 6), region=(slice(1, 3),))

    inner = torch.vmap(draw, randomness="different")
    result = torch.vmap(inner, randomness="same")(torch.zeros(2, 3))
    torch.manual_seed(0)
    same(result, pr.gaussian((3, 4, 6))[:, 1:3].expand(2, -1, -1, -1))


def test_vmap_over_rates():
    x = ramp(12, 40).view(4, 3)
    result = torch.vmap(pr.poisson, in_dims=1, randomness="different")(x)
    torch.manual_seed(0)
    same(result, pr.poisson(x.t()))
    with pytest.raises(RuntimeError, match="Use 'different'"):
        torch.vmap(pr.poisson, randomness="same")(x)


def test_vmap_shares_a_dropout_mask():
    rows = torch.vmap(pr.dropout, randomness="same")(torch.ones(3, 50))
    assert len(rows.unique(dim=0)) == 1 and set(rows[0].tolist()) == {0, 2}


@both_apis
@pytest.mark.parametrize("randomness", ["error", "same", "different"])
def test_vmap_over_keys(randomness, raw, device):
    api, keys = ops if raw else pr, pr.split(pr.key(1, device), 4)
    steps, x = torch.arange(4, device=device), ramp(20, 40, device=device).view(4, 5)

    def draw(key, step, x):
        child = api.split(api.fold_in(key, step), 2)[1]
        noise = api.gaussian([5], key=child) + api.gaussian([5], key=api.key(step))
        return api.poisson(x, key=key) + api.dropout(x, key=key) + noise

    expected = torch.stack(list(map(draw, keys, steps, x)))
    same(torch.vmap(draw, randomness=randomness)(keys, steps, x), expected)


def test_vmap_over_an_ensemble_of_generators():
    models = [pr.nn.GaussianNoise(generator=pr.Generator(seed)) for seed in range(3)]
    _, buffers = torch.func.stack_module_state(models)
    x = torch.zeros(5)
    run = torch.vmap(lambda b: torch.func.functional_call(models[0], b, x), randomness="different")
    for _ in range(2):
        same(run(buffers), torch.stack([model(x) for model in models]))


@pytest.mark.parametrize("kind", ["torch", "pr.seed", "Generator"])
def test_per_sample_gradients(kind):
    r, x = Source(kind), torch.ones(3, 50)
    gradient = torch.func.grad_and_value(lambda x: (pr.dropout(x, **r.kwargs()) * r(x)).sum())
    gradients, values = torch.vmap(gradient, randomness="different")(x)
    torch.testing.assert_close(gradients.sum(1), values)
    assert len(gradients.unique(dim=0)) == 3


@both_apis
@pytest.mark.parametrize(("grad", "slope"), [("zero", 0), ("straight_through", 1)])
def test_poisson_derivatives(grad, slope, raw, device):
    def poisson(x):
        return (ops if raw else pr).poisson(x, grad, key=pr.key(1))

    x, weights = ramp(6, 40, device=device).requires_grad_(), ramp(6, 3, device=device)
    counts = poisson(x)
    same(counts.detach(), pr.poisson(x.detach(), key=pr.key(1)))
    (first,) = torch.autograd.grad((counts**2).sum(), x, create_graph=True)
    same(first.detach(), 2 * counts.detach() * slope)
    same(torch.autograd.grad(first.sum(), x)[0], torch.full((6,), 2.0 * slope))

    x = x.detach()
    with forward_ad.dual_level():
        same(
            forward_ad.unpack_dual(poisson(forward_ad.make_dual(x, weights))).tangent,
            weights * slope,
        )
    same(torch.func.grad(lambda x: (poisson(x) * weights).sum())(x), weights * slope)
    same(torch.func.jvp(poisson, (x,), (weights,))[1], weights * slope)
    same(torch.func.hessian(lambda x: (poisson(x) ** 2).sum())(x), 2 * slope * torch.eye(6))


@pytest.mark.parametrize("differentiate", ["backward", "func.grad"])
def test_poisson_backward_calls_poisson_grad(differentiate):
    x = torch.ones(3, requires_grad=True)
    if differentiate == "backward":
        total = pr.poisson(x).sum()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            total.backward()
    else:
        _, pull_back = torch.func.vjp(pr.poisson, x)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            pull_back(x)
    assert "paddle_rng::poisson_grad" in {event.name for event in profile.events()}
    same(ops.poisson_grad(torch.full((3,), float("nan"))), torch.zeros(3))


@pytest.mark.parametrize("stream", ["paddle", "portable"])
@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
@pytest.mark.parametrize(("p", "axis"), [(0.3, None), (0.3, 1), (0.0, None), (1.0, None)])
def test_dropout_derivatives(p, axis, mode, stream, device):
    def dropout(x):
        return pr.dropout(x, p, axis, mode=mode, seed=3, stream=stream)

    x = torch.randn(3, 4, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(dropout, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: dropout(x) ** 2, x)
    same(torch.func.jacrev(dropout)(x).detach(), torch.autograd.functional.jacobian(dropout, x))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("stream", STREAMS)
def test_fused_dropout_equals_its_mask_applied(stream, dtype, device):
    def dropout(x):
        return pr.dropout(x, 0.3, seed=3, stream=stream, card=(80, 2048))

    x = ramp(70_003, 8, dtype, device)
    fused = dropout(x)
    masked, pull_back = torch.func.vjp(dropout, x)
    same(masked, fused)
    same(pull_back(x)[0], fused)
    same(torch.autograd.grad(dropout(x.requires_grad_()), x, x)[0], fused)


def test_overwriting_a_saved_tensor_is_noticed():
    x, noise = torch.ones(3, requires_grad=True), torch.ones(3)
    y = x * noise
    pr.gaussian(3, out=noise)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_filling_cuts_the_gradient():
    x = torch.ones(3, requires_grad=True)
    pr.normal_(x * 2).sum().backward()
    same(x.grad, torch.zeros(3))


def test_vmap_over_no_keys(device):
    def draw(key):
        return pr.gaussian(2, key=key, dtype=torch.float64)

    keys = pr.split(pr.key(1, device), 0)
    same(torch.vmap(draw)(keys), torch.empty(0, 2, dtype=torch.float64))
    assert torch.vmap(draw)(keys).device == keys.device


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_portable_axis_dropout_zeroes_what_would_overflow(is_mapped, dtype, device):
    def drop(x):
        return pr.dropout(x, 0.5, [0], key=key)

    key, most = pr.key(1, device), torch.finfo(dtype).max
    x = torch.full((9, 3), most, dtype=dtype, device=device, requires_grad=True)
    y = torch.vmap(drop)(x[None])[0] if is_mapped else drop(x)
    expected = torch.where(pr.uniform((9, 1), key=key) >= 0.5, torch.inf, 0).expand(9, 3).to(dtype)
    same(y.detach(), expected)
    same(torch.autograd.grad(y, x, x.detach())[0], expected)
