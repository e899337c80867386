"""The manual's main scenarios, each as the first thing that a process does, with empty caches.

Run as a program, it plays the scenario that its first argument names.
"""

import json
import sys
import tempfile
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import ROOT, run_python, same, slow_except
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset

import paddle_rng as pr


def close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5, check_device=False)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.inputs, self.head = nn.Linear(8, 32), nn.Linear(16, 1)

    def forward(self, x):
        heads = self.inputs(x + 0.1 * torch.randn_like(x)).unflatten(2, (2, 16)).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.2, is_causal=True)
        return self.head(F.dropout(mixed, 0.3)).square().sum() / 100


def build(device):
    torch.manual_seed(0)
    with torch.device(device):
        return Model()


def samples(device):
    return torch.linspace(-40, 40, 24 * 4 * 8).sin().view(24, 4, 8).to(device)


def step(model, loss):
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.1 * parameter.grad
    model.zero_grad()
    return loss.item()


def trained(device, wrap=lambda model: model):
    """The losses, the weights and the next draw."""
    model = build(device)
    function = wrap(model)
    losses = [step(model, function(batch)) for batch in samples(device).split(8)]
    return losses, model.state_dict(), torch.rand(3, device=device)


class FiveOperators(nn.Module):
    def forward(self, rates):
        ops, where = torch.ops.paddle_rng, {"device": rates.device}
        drawn = ops.randint(0, 99, [9], **where), ops.randperm(9, **where), ops.poisson(rates)
        return *drawn, ops.gaussian([9], **where), ops.seed(0, True, "noise", **where)


def five_operators_in_a_compiled_module(device, folder):
    def twice(module):
        pr.set_rng_state(start)
        return [module(torch.full((9,), 4.0, device=device)) for _ in range(2)]

    pr.seed(2021)
    pr.set_random_seed_generator("noise", 7)
    start = pr.get_rng_state()
    actual = twice(torch.compile(FiveOperators(), fullgraph=True))
    torch.testing.assert_close(actual, twice(FiveOperators()), rtol=0, atol=0)


def eager_training(device, folder):
    """Against the same model with our own samplers, in a process that has released torch."""

    def by_hand(model, x):
        heads = model.inputs(x + 0.1 * pr.gaussian_like(x)).unflatten(2, (2, 16)).transpose(1, 2)
        scores = (heads @ heads.mT / 4).masked_fill(torch.ones(4, 4).triu(1).bool(), -torch.inf)
        mixed = pr.dropout(scores.softmax(-1), 0.2) @ heads
        return model.head(pr.dropout(mixed, 0.3)).square().sum() / 100

    def released(model):
        pr.release_torch()
        pr.follow_torch("cpu")
        return lambda x: by_hand(model, x)

    pr.take_over_torch()
    close(trained(device)[:2], trained("cpu", released)[:2])


def compiled_training(device, folder):
    pr.take_over_torch()
    close(trained(device, lambda model: torch.compile(model, fullgraph=True)), trained("cpu"))


def per_sample_with_a_checkpoint(device, folder):
    def gradients(device, batches, call):
        model = build(device)
        for ids in batches:
            with pr.per_sample(pr.fold_in(pr.key(0), 3), ids):
                loss = call(model, samples(device)[ids])
            loss.backward()
        return [parameter.grad for parameter in model.parameters()]

    pr.take_over_torch()
    actual = gradients(device, [[17], [4, 9, 5]], lambda *a: checkpoint(*a, use_reentrant=False))
    close(actual, gradients("cpu", [[17, 4, 9, 5]], lambda model, x: model(x)))


def resuming(device, folder):
    """The first process saves after one step and goes on. The second takes up from there."""
    pr.take_over_torch()
    model, sampler = build(device), pr.data.PortableSampler(24, seed=0)
    saved = torch.load(folder / "run.pt") if (folder / "run.pt").exists() else None
    if saved:
        model.load_state_dict(saved["model"])
        sampler.load_state_dict(saved["sampler"])
    batches = iter(DataLoader(samples(device), batch_size=6, sampler=sampler))
    if saved:
        pr.set_rng_state(saved["rng"])
    else:
        step(model, model(next(batches)))
        states = {"model": model.state_dict(), "sampler": sampler.state_dict()}
        torch.save({**states, "rng": pr.get_rng_state()}, folder / "run.pt")
    print(json.dumps([step(model, model(batch)) for batch in batches]))


class Noise(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.initial_seed(), torch.randn(5)


def loader_workers(device, folder):
    """A worker's draws are the portable stream's, from the seed that torch gave that worker."""
    pr.take_over_torch()
    torch.randn(1, device=device)  # The workers come from a process that has started its device.
    for start in "spawn", "fork":
        items = list(DataLoader(Noise(), None, num_workers=2, multiprocessing_context=start))
        for own in items[0::2], items[1::2]:
            torch.manual_seed(own[0][0])
            for _, noise in own:
                same(noise, pr.gaussian(5, device=device))
        assert not torch.equal(items[0][1], items[1][1])


def paddle_port(device, folder):
    """The weights are those that real Paddle gave, and the mask is the next draw of its engine."""
    cases = json.loads((ROOT / "tests/vectors/paddle_cpu.json").read_text())["cases"]
    case = next(each for each in cases if each["name"] == "layers")
    linear = case["calls"][0]
    pr.take_over_torch()
    model = nn.Sequential(nn.Linear(*linear["args"]["args"]), nn.Dropout()).to(device)
    pr.seed(case["seed"], "paddle_cpu")
    pr.init.like_paddle(model)
    weights = model[0].weight.detach().t().flatten()
    same(torch.cat([weights[:8], weights[-8:]]), torch.tensor(linear["first"] + linear["last"]))
    x = torch.ones(5, model[0].in_features, device=device)
    output = model(x)
    pr.release_torch()
    engine = pr.Generator(case["seed"], "paddle_cpu")
    pr.uniform(model[0].weight.shape, generator=engine)
    close(output, pr.dropout(model[0](x).cpu(), generator=engine))


def exporting(device, folder):
    """The first process exports, and prints eager mode's loss. The second runs the program."""
    pr.take_over_torch()
    x = samples(device)
    if (folder / "model.pt2").exists():
        model = torch.export.load(folder / "model.pt2").module()
    else:
        model = build(device)
        program = torch.export.export(model, (x,)).run_decompositions()
        torch.export.save(program, folder / "model.pt2")
    torch.manual_seed(1)
    print(json.dumps([model(x).item() for _ in range(3)]))


def play(scenario, device, folder):
    caches = Path(tempfile.mkdtemp(dir=folder))
    return run_python(
        *(__file__, scenario.__name__, device, folder),
        TORCHINDUCTOR_CACHE_DIR=str(caches / "inductor"),
        TRITON_CACHE_DIR=str(caches / "triton"),
    )


IN_ONE_PROCESS = [
    five_operators_in_a_compiled_module,
    eager_training,
    compiled_training,
    per_sample_with_a_checkpoint,
    loader_workers,
    paddle_port,
]


@pytest.mark.every_torch
@pytest.mark.parametrize("scenario", slow_except(IN_ONE_PROCESS, eager_training, paddle_port))
def test_in_a_new_process(scenario, device, tmp_path):
    play(scenario, device, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "error"), [(resuming, 0), (exporting, 1e-5)])
def test_a_second_process_has_the_losses_of_the_first(scenario, error, device, tmp_path):
    first, second = (json.loads(play(scenario, device, tmp_path)) for _ in range(2))
    assert len(set(first)) == 3 and second == pytest.approx(first, rel=error, abs=0)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
