"""One unmodified GPT-2, trained on each device and with accumulation, with and without paddle_rng.

It needs transformers, and matplotlib for --plot. A GPU joins in if there is one.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import paddle_rng as pr

BATCH, LENGTH = 8, 32
TEXT = torch.tensor(list(Path(__file__).read_bytes()))  # It learns this file.
WINDOWS = TEXT.unfold(0, LENGTH, 1)
CONFIG = GPT2Config(
    vocab_size=128,
    n_positions=LENGTH,
    n_embd=64,
    n_layer=2,
    n_head=4,
    bos_token_id=0,
    eos_token_id=0,
)


def train(steps: int, device: str, micro_batches: int, ours: bool) -> list[float]:
    pr.take_over_torch() if ours else pr.release_torch()
    torch.manual_seed(0)
    with torch.device(device):
        model = GPT2LMHeadModel(CONFIG)
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
    for step in range(steps):
        total = 0.0
        batch = torch.arange(step * BATCH, (step + 1) * BATCH) * 101 % len(WINDOWS)
        for ids in batch.chunk(micro_batches):
            tokens = WINDOWS[ids].to(device)
            with pr.per_sample(pr.fold_in(pr.key(0), step), ids) if ours else nullcontext():
                loss = model(tokens, labels=tokens).loss / micro_batches
            loss.backward()
            total += loss.item()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(total)
    return losses


def plot(curves: dict[str, dict[str, list[float]]], path: str) -> None:
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for axes, (title, runs) in zip(panels, curves.items(), strict=True):
        for width, (name, losses) in zip((5, 2.5, 1), runs.items(), strict=False):
            axes.plot(losses, linewidth=width, label=name)
        axes.set(title=title, xlabel="step")
    panels[0].set_ylabel("training loss")
    panels[1].legend(frameon=False)
    pyplot.rcParams["svg.fonttype"] = "none"
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--plot", help="where to save the loss curves")
    options = parser.parse_args()
    ways = {"CPU": ("cpu", 1), "CPU, 4 micro-batches": ("cpu", 4)}
    if torch.cuda.is_available():
        ways["GPU"] = "cuda", 1
    curves = {
        title: {name: train(options.steps, *way, ours) for name, way in ways.items()}
        for title, ours in (("PyTorch", False), ("with paddle_rng", True))
    }
    for title, runs in curves.items():
        losses = torch.tensor(list(runs.values()))
        print(f"{title}: largest gap in the loss: {(losses - losses[0]).abs().max():.1e}")
    if options.plot:
        plot(curves, options.plot)
