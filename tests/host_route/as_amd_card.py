"""The stream "paddle" on a ROCm torch, with a device and its properties stood in for.

test_host_route.py runs this in a process of its own. The device is a GPU if this build has no
kernels for it, as a build for ROCm has none, and otherwise the third device.
"""

from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from streams.replay import check_call, replay
from support import same, through_a_file
from vectors.recording import read

import paddle_rng as pr
from paddle_rng._extension import cards

if torch.cuda.is_available() and not pr.build_info()["cuda_kernels"]:
    DEVICE = torch.device("cuda", 0)
else:
    from host_route.third_device import DEVICE

pytestmark = pytest.mark.filterwarnings("ignore:paddle_rng has no kernels for AMD")
W7900 = SimpleNamespace(multi_processor_count=48, max_threads_per_multi_processor=2048)
N = 5 * 48 * 2048  # So many values depend on the card.


@pytest.fixture(autouse=True)
def _on_rocm(monkeypatch):
    card_at_hand = cards.card_at_hand

    def as_if_cuda(device, stream):
        with (
            patch("torch.version.hip", "6.4.3"),
            patch("torch.cuda.get_device_properties", lambda device: W7900),
        ):
            is_card = device.type == DEVICE.type
            return card_at_hand(torch.device("cuda", 0) if is_card else device, stream)

    monkeypatch.setattr(cards, "card_at_hand", as_if_cuda)


def reference(seed=1, card="W7900"):
    return pr.Generator(seed, "paddle_hip", card)


def draw(**source):
    return pr.uniform(N, dtype=torch.float64, device=DEVICE, **source)


@pytest.mark.parametrize("stream", ["paddle", "paddle_hip"])
def test_the_vectors_of_the_card_at_hand(stream):
    cases = [case for case in read("paddle_hip")["cases"] if case["card"] == "W7900"]
    assert cases
    for case in cases:
        pr.seed(case["seed"], stream)
        for call in case["calls"]:
            check_call(call, replay(call, DEVICE, stream))


def test_the_card_and_the_cpu_have_their_own_sequences():
    on_card, on_cpu = reference(), pr.Generator(1, "paddle_cpu")
    pr.seed(1)
    for _ in range(2):
        same(draw(), draw(generator=on_card))
        same(pr.uniform(5), pr.uniform(5, generator=on_cpu))
    assert pr.get_rng_state()["cuda_offsets"] == [16]


def test_a_named_card_comes_first():
    pr.seed(1, card=(304, 2048))
    same(draw(), draw(generator=reference(card="MI300X")))


def test_paddle_gpu_does_not_take_the_card():
    with pytest.raises(ValueError, match="pass card="):
        draw(generator=pr.Generator(1, "paddle_gpu", device=DEVICE))


@pytest.mark.parametrize("stream", ["paddle", "paddle_hip"])
def test_a_generator_remembers_the_card(stream):
    generator = pr.Generator(1, stream, device=DEVICE)
    assert generator.card == [48, 2048]
    same(draw(generator=generator), draw(generator=reference()))


def test_states_and_checkpoints():
    pr.take_over_torch()
    pr.seed(1)
    draw()
    ours, torchs, expected = through_a_file(pr.get_rng_state()), torch.get_rng_state(), draw()
    pr.set_rng_state(ours)
    same(draw(), expected)
    torch.set_rng_state(torchs)
    same(draw(), expected)
    x = torch.ones(N, device=DEVICE, requires_grad=True)
    y = pr.checkpoint(lambda x: x * draw().float(), x, use_reentrant=False)
    same(torch.autograd.grad(y.sum(), x)[0], y.detach())
    assert pr.get_rng_state()["cuda_offsets"] == [24]


def test_a_refused_call_moves_nothing():
    pr.seed(1)
    with pytest.raises(ValueError, match="paddle_hip needs low and high to fit int32"):
        pr.randint(0, 2**40, 3, device=DEVICE)
    same(draw(), draw(generator=reference()))


def test_routed_calls_and_initialisers():
    def program():
        layer = torch.nn.Linear(300, 400, device=DEVICE)
        yield pr.init.like_paddle(layer).weight.detach()
        yield torch.poisson(torch.full((99,), 100.0, device=DEVICE))
        weights = torch.nn.functional.dropout(torch.rand(4, 99, device=DEVICE))
        yield from (torch.multinomial(weights, 5, replacement) for replacement in (False, True))

    pr.take_over_torch()
    pr.seed(1, "paddle_hip", "W7900")
    expected = list(program())
    pr.seed(1)
    with pr.record_draws() as draws:
        for actual, values in zip(program(), expected, strict=True):
            same(actual, values)
    assert {each.stream for each in draws} == {"paddle_hip"}


def test_a_compiled_draw():
    pr.seed(1)
    compiled = torch.compile(lambda x: x + draw(), fullgraph=True, backend="aot_eager")
    generator = reference()
    for _ in range(2):
        same(compiled(torch.zeros(N, device=DEVICE)), draw(generator=generator))


@pytest.mark.parametrize("replacement", [False, True])
def test_a_compiled_multinomial(replacement):
    weights = torch.arange(1.0, 99, device=DEVICE)
    compiled = torch.compile(pr.multinomial, fullgraph=True, backend="aot_eager")
    pr.seed(1)
    expected = pr.multinomial(weights.cpu(), 9, replacement, generator=reference())
    same(compiled(weights, 9, replacement), expected)
