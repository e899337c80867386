"""TorchScript, for the versions of torch that have it."""

import pytest
import torch
from compiler.test_export import Noisy, both_apis, check_like_eager, round_trip
from support import SOURCES, Source, same

import paddle_rng as pr

pytestmark = pytest.mark.every_torch

pytestmark = [
    pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript"),
    pytest.mark.filterwarnings("ignore:.*torch.jit.*", "ignore:Converting a tensor"),
]


class Traceable(Noisy):
    def forward(self, x):
        api, source = self.r.api, self.r.kwargs()
        noise = (
            api.normal_(torch.empty_like(x), **source),
            api.gaussian([2], device=x.device, **source),
        )
        return torch.cat([*noise, api.dropout(x, 0.3, **source)])


@both_apis
@pytest.mark.parametrize("kind", SOURCES)
def test_jit_trace(kind, raw, device):
    def convert(model, x):
        traced = torch.jit.trace(model, x, check_trace=False)
        model.r.reseed()
        return round_trip(traced, torch.jit)

    model = Noisy(kind, device, raw)
    with pytest.raises(RuntimeError, match=r"pr\.normal_\(torch\.empty_like"):
        convert(model, torch.ones(6, device=device))
    model = Traceable(kind, device, raw)
    check_like_eager(convert, model, [1, 6, 6, 9])


def test_traced_layers_follow_the_input():
    layers = torch.nn.Dropout2d(), pr.nn.GaussianNoise(), pr.nn.Dropout()
    model = pr.nn.replace_dropout(torch.nn.Sequential(*layers))
    traced, x = (
        torch.jit.trace(model, torch.ones(1, 3, 2, 2), check_trace=False),
        torch.ones(5, 3, 2, 2),
    )
    with pr.fork_rng():
        expected = model(x)
    same(traced(x), expected)


class Scriptable(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = pr.Generator(1)
        self.layers = torch.nn.Sequential(
            pr.nn.Dropout(0.3), pr.nn.PoissonNoise(), pr.nn.GaussianNoise()
        )

    def forward(self, x):
        g = self.generator
        own = torch.ops.paddle_rng.gaussian([6], state=g.state, stream=g.stream, card=g.card)
        pr.gaussian([6])
        keyed = pr.uniform([6], key=pr.fold_in(pr.key(1), 2)) + pr.gaussian([6], seed=3)
        twice = pr.gaussian([6]) + 2 * torch.ops.paddle_rng.gaussian([6])
        return self.layers(x) + own + keyed + twice + pr.seed_tensor(5) + pr.randperm(6)


@pytest.mark.parametrize("kind", ["torch", "pr.seed"])
def test_jit_script(kind):
    model, source, x = Scriptable(), Source(kind), torch.ones(6)
    scripted = round_trip(torch.jit.script(model), torch.jit)
    expected = [model(x) for _ in range(4)]
    source.reseed()
    for values in expected:
        torch.testing.assert_close(scripted(x), values)


def test_a_traced_like_function_follows_the_input():
    traced = torch.jit.trace(lambda x: pr.uniform_like(x, seed=3), torch.ones(1), check_trace=False)
    same(traced(torch.ones(5)), pr.uniform(5, seed=3))
