"""paddle_hip, beyond the recorded vectors. host_route/as_amd_card.py has it on a ROCm torch."""

import numpy as np
import pytest
import torch
from support import FLOATS, ramp, same, through_a_file
from vectors.paddle_gpu_model import word

import paddle_rng as pr


def generator(seed=1, device="cpu"):
    return pr.Generator(seed, "paddle_hip", "MI300X", device)


@pytest.mark.parametrize(("stream", "is_below"), [("paddle_gpu", True), ("paddle_hip", False)])
def test_a_uniform_lies_at_the_end_of_its_step(stream, is_below, device):
    """A word w gives (w + 1) / 2^32, or half a step less in paddle_gpu. Few draws show that."""
    elements = np.arange(2**19)
    words = word(1, elements // 4, elements % 4)
    i = np.flatnonzero((words < 2**22) & (words % 256 == 255))[0]
    end, ones = (int(words[i]) + 1) / 2**32, torch.ones(len(elements), device=device)
    pr.seed(1, stream, (304, 2048))
    assert pr.bernoulli(ones * (end - 2**-33))[i] == is_below
    pr.seed(1, stream, (304, 2048))
    assert pr.dropout(ones, 1 - end)[i].bool() == is_below


def test_successive_poisson_calls_are_correlated_as_the_manual_says(device):
    for rate, correlation in (10, 0.12), (20, 0.5), (50, 0.8):
        source, x = generator(rate, device), torch.full((2**16,), float(rate), device=device)
        calls = torch.stack([pr.poisson(x, generator=source) for _ in range(2)])
        assert calls.corrcoef()[0, 1].item() == pytest.approx(correlation, abs=0.02)


def test_poisson_has_its_gradients_and_does_not_saturate(device):
    x = torch.tensor([0, 5, 100, 1e12], dtype=torch.float64, device=device, requires_grad=True)
    for grad, slope in ("zero", 0.0), ("straight_through", 1.0):
        counts = pr.poisson(x, grad, generator=generator())
        assert ((counts - x).abs() <= 6 * x.sqrt()).all()
        same(torch.autograd.grad(counts.sum(), x)[0], torch.full_like(x, slope))


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shift", range(4))
def test_poisson_is_the_same_on_both_devices(shift, dtype):
    rates = torch.tensor(np.geomspace(0.01, min(1e9, torch.finfo(dtype).max / 2), 2**20 + 3))
    x, results = rates.to(dtype)[torch.randperm(len(rates))], []
    for device in "cpu", "cuda":
        source = generator(shift, device)
        pr.randperm(4 + shift, generator=source)
        results.append(pr.poisson(x.to(device), generator=source))
    same(*results)


def test_stored_states_name_the_stream_and_the_card(device):
    def draw(**source):
        return pr.uniform(2**20, dtype=torch.float64, device=device, **source)

    pr.seed(1, "paddle_hip", "MI300X")
    own = generator(device=device)
    same(draw(), draw(generator=own))
    assert own.get_state()[2:7].tolist() == [4, 304, 2048, 1, 4]
    of_global, of_own = through_a_file((pr.get_rng_state(), own.state_dict()))
    expected, loaded = draw(), pr.Generator(0)
    pr.seed(0)
    pr.set_rng_state(of_global)
    loaded.load_state_dict(of_own)
    same(draw(), expected)
    same(draw(generator=loaded), expected)


@pytest.mark.parametrize("from_generator", [False, True])
def test_compiled_and_in_a_checkpoint(from_generator, device):
    def step(wrap):
        pr.seed(1, "paddle_hip", "MI300X")
        source = {"generator": generator(device=device)} if from_generator else {}
        x = ramp(999, 200, torch.float64, device).requires_grad_()

        def noisy(x):
            counts = pr.poisson(x, "straight_through", **source)
            return pr.dropout(counts * pr.uniform(999, dtype=x.dtype, device=device, **source))

        y = wrap(noisy)(x)
        return y, torch.autograd.grad(y.sum(), x), pr.uniform(3, device=device, **source)

    torch.compiler.reset()
    expected = step(lambda f: f)
    for wrap in (
        lambda f: torch.compile(f, fullgraph=True, backend="aot_eager"),
        lambda f: lambda x: torch.utils.checkpoint.checkpoint(f, x, use_reentrant=False),
    ):
        torch.testing.assert_close(step(wrap), expected, rtol=0, atol=0)


def test_an_nvidia_card_is_not_taken_for_the_card(device):
    source = pr.Generator(1, "paddle_hip", device=device)
    with pytest.raises(ValueError, match='card="MI300X"'):
        pr.uniform(3, generator=source)
    x = ramp(99, 200, device=device)
    same(pr.poisson(x, generator=source), pr.poisson(x, generator=generator()))


@pytest.mark.parametrize(
    ("hip", "stream", "card", "cure"),
    [
        (None, "paddle_hip", "A100", "paddle_gpu"),
        (None, "paddle_gpu", "mi300x", "paddle_hip"),
        (None, "paddle", "MI250", "paddle_hip"),
        ("6.4.3", "paddle", "H100", "paddle_gpu"),
    ],
)
def test_a_card_of_the_other_maker_is_refused(hip, stream, card, cure, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", hip)
    for call in (
        pr.seed,
        pr.Generator,
        lambda seed, stream, card: pr.dropout(torch.ones(3), seed=seed, stream=stream, card=card),
    ):
        with pytest.raises(ValueError, match=f"Choose '{cure}'"):
            call(1, stream, card)
        call(1, cure, card)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("low", "high"), [(64, 65), (64, 4000), (3990, 4000)])
def test_cudas_float32_decisions_change_no_count(low, high, dtype, size):
    """The CPU makes every decision of the rejection method in float64."""
    on_cpu, on_cuda = generator(low), generator(low, "cuda")
    x = torch.empty(2**22, dtype=dtype).uniform_(low, high)
    for _ in range(max(1, size // len(x))):
        assert torch.equal(
            pr.poisson(x.cuda(), generator=on_cuda).cpu(), pr.poisson(x, generator=on_cpu)
        )
