"""Each call on the third device and on the CPU, which must agree in every bit.

test_host_route.py runs this in a process of its own.
"""

import contextlib
import copy

import pytest
import torch
from support import FLOATS, PORTABLE_SAMPLERS, SAMPLERS, STREAMS, ramp, same, through_a_file
from support.torch_calls import CALLS, IN_EVERY_STREAM, UNLIKE_PADDLE, an_input
from torch import distributions, nn

import paddle_rng as pr
from host_route import third_device
from host_route.third_device import DEVICE

CARD = (3, 512)


@pytest.fixture(autouse=True, params=["with float64", "without float64"])
def dtypes(request, monkeypatch):
    monkeypatch.setattr(third_device, "has_float64", request.param == "with float64")
    return FLOATS if third_device.has_float64 else FLOATS[:-1]


def check(program):
    """program(device) gives tensors. The global source must end in the same place too."""
    results = []
    for device in torch.device("cpu"), DEVICE:
        with pr.fork_rng():
            tensors = list(program(device))
            assert {each.device for each in tensors} == {device}
            results.append([*tensors, pr.randint(0, 2**30, 2)])
    for on_cpu, on_device in zip(*results, strict=True):
        same(on_device, on_cpu)
        assert on_device.stride() == on_cpu.stride()


def seed(stream):
    torch.manual_seed(5) if stream is None else pr.seed(5, stream, CARD)


def samplers_of(stream):
    return SAMPLERS | PORTABLE_SAMPLERS if stream in (None, "portable") else SAMPLERS


@pytest.mark.parametrize("stream", [None, "paddle", *STREAMS])
def test_every_sampler(stream, dtypes):
    seed(stream)
    for sampler in samplers_of(stream).values():
        check(lambda d, draw=sampler: (draw(pr, n, t, d) for t in dtypes for n in (0, 1, 131)))


@pytest.mark.parametrize("stream", ["paddle", *STREAMS])
def test_a_generator_on_the_device(stream):
    def program(device):
        layer = pr.nn.Dropout(generator=pr.Generator(1, stream, CARD)).to(device)
        assert layer.generator.device == device
        for sampler in samplers_of(stream).values():
            yield sampler(pr, 99, torch.float32, device, generator=layer.generator)
        for again in copy.copy(layer), through_a_file(layer.state_dict()):
            if isinstance(again, dict):
                layer.load_state_dict(again)
            yield layer(torch.ones(99, device=device))

    check(program)


def test_keys_and_seeds_on_the_device():
    def program(device):
        keys = pr.split(pr.fold_in(pr.key(3, device), 4), 5)
        for sampler in (SAMPLERS | PORTABLE_SAMPLERS).values():
            yield sampler(pr, 99, torch.float32, device, key=keys[1])
        yield pr.gaussian((5, 7), key=keys)
        yield pr.multinomial(ramp(35, 1, device=device).view(5, 7) + 1, 2, key=keys)
        yield pr.uniform((5, 7), key=keys[0], region=(slice(1, 4), slice(0, 7, 2)))
        yield pr.next_key(device)
        yield pr.dropout(torch.ones(99, device=device), seed=pr.seed_tensor(7, device=device))
        for stream in STREAMS:
            yield pr.randperm(99, seed=3, stream=stream, device=device)
            yield pr.gaussian(99, seed=3, stream=stream, device=device)

    check(program)


def test_tensor_parameters():
    def program(device):
        x = an_input(device)
        whole = (x * 9).long()
        yield pr.gaussian(x.shape, whole, x[0])
        yield pr.gaussian(x.shape, 0, x[0], dtype=torch.complex64)
        yield pr.randint(0, whole + 1, x.shape)
        yield pr.uniform_(x.clone().mT, 0, whole.mT + 1)
        for training in True, False:
            yield pr.dropout(x, x[0, 0], training=training, mode="downscale_in_infer")
        yield pr.dropout(x, x[:, :1, :1, :1])
        yield from (pr.dropout(x.mT, x.new_full((), p)) for p in (0, 0.3, 1))
        yield pr.dropout(x, 0.3, axis=[0, 1])
        yield pr.multinomial(x, 2, out=whole[..., :2])

    check(program)


def test_gradients():
    def program(device):
        for draw in (
            lambda x: pr.dropout(x, 0.3),
            lambda x: pr.poisson(x * 9) + pr.poisson(x, "straight_through"),
            lambda x: pr.gaussian(x.shape, x, x[0]),
            pr.gamma,
            pr.dirichlet,
            lambda x: pr.beta(x, x[0]),
            lambda x: pr.checkpoint(pr.dropout, x.square(), use_reentrant=False),
        ):
            x = an_input(device).requires_grad_()
            yield (y := draw(x)).detach()
            yield torch.autograd.grad(y, x, x.detach())[0]

    check(program)


@pytest.mark.parametrize("stream", [None, *STREAMS])
def test_the_take_over(stream):
    pr.take_over_torch()
    seed(stream)
    calls = CALLS if stream in (None, "portable") else IN_EVERY_STREAM | UNLIKE_PADDLE
    for name, (call, _) in calls.items():
        if third_device.has_float64 or "float64" not in name:
            check(lambda device, call=call: [call(an_input(device))])


def test_routes_that_compute_in_float64():
    def program(device):
        yield an_input(device).bernoulli_(an_input().double())
        yield an_input(device).cauchy_(1e39, 1e39)

    pr.take_over_torch()
    check(program)


def test_torchs_distributions():
    def program(device):
        x = an_input(device)
        yield distributions.Categorical(x).sample()
        yield distributions.Categorical(logits=x).sample((3,))
        yield distributions.Multinomial(9, x).sample()
        yield distributions.Beta(x, x + 1).sample()
        yield distributions.StudentT(x + 2).sample()
        yield nn.functional.gumbel_softmax(x, hard=True)

    pr.take_over_torch()
    check(program)


@pytest.mark.parametrize("in_per_sample", [False, True])
def test_a_training_step(in_per_sample):
    def program(device):
        model = nn.Sequential(nn.Linear(6, 8, device=device), nn.Dropout(), nn.RReLU())
        block = pr.per_sample(pr.key(1, device), torch.tensor([7, 3], device=device))
        with block if in_per_sample else contextlib.nullcontext():
            yield (y := model(an_input(device))).detach()
            yield torch.multinomial(y.detach().flatten(1).abs(), 3)
        yield from torch.autograd.grad(y.square().sum(), [*model.parameters()])

    pr.take_over_torch()
    check(program)


@pytest.mark.parametrize("stream", [None, *STREAMS])
@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_makes_one_copy_each_way(replacement, stream):
    pr.take_over_torch()
    seed(stream)
    weights = an_input(DEVICE).flatten(1)
    for multinomial in pr.multinomial, torch.multinomial:
        check(lambda device, draw=multinomial: [draw(weights.to(device), 40, replacement)])
        third_device.copies.clear()
        multinomial(weights, 40, replacement)
        assert third_device.copies == {"cpu": 1, "far": 1}


@pytest.mark.parametrize("stream", [None, *STREAMS])
def test_a_traced_program(stream):
    class Choosing(nn.Module):
        def forward(self, x):
            return pr.multinomial(x, 2), pr.multinomial(x, 2, True), pr.dropout(x)

    def program(device):
        x = an_input(device)
        return torch.export.export(Choosing(), (x,)).run_decompositions().module()(x)

    seed(stream)
    check(program)


@pytest.mark.parametrize(
    "draw",
    [
        pr.poisson,
        pr.bernoulli,
        lambda x, **source: pr.multinomial(x, 1, **source),
        lambda x, **source: pr.gamma(x.requires_grad_(), **source),
        lambda x, **source: pr.gaussian(2, (x * 9).long(), x.requires_grad_(), **source),
        lambda x, **source: pr.dropout(x, x, training=False, mode="downscale_in_infer", **source),
    ],
)
def test_a_bad_element_is_refused_and_moves_no_generator(draw):
    for device in "cpu", DEVICE:
        generator = pr.Generator(1, "portable", device=device)
        with pytest.raises(ValueError, match="-1"):
            draw(torch.tensor([0.5, -1], device=device), generator=generator)
        same(generator.get_state(), pr.Generator(1, "portable").get_state())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
def test_a_parameter_on_another_device_is_refused(dtype):
    x = torch.ones(3, dtype=dtype)
    with pytest.raises(ValueError, match="mean must be on far"):
        pr.gaussian(3, x, dtype=torch.float32, device=DEVICE)
    with pytest.raises(ValueError, match="p must be on far"):
        pr.dropout(torch.ones(3, device=DEVICE), x)


def test_records_name_the_device():
    with pr.record_draws() as draws:
        pr.multinomial(pr.uniform(5, device=DEVICE), 1)
    assert [draw.device for draw in draws] == [DEVICE] * 2
