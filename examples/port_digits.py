"""Train one convolutional net in real Paddle and in PyTorch, sharing nothing but the seed.

    pip install ".[paddle]"
    python examples/port_digits.py --plot docs/port_digits.svg

The data is scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak, 1998).
"""

import argparse
import itertools
from dataclasses import dataclass, field

import numpy as np
import paddle
import torch
from sklearn.datasets import load_digits

import paddle_rng as pr

BATCH, RATE, MOMENTUM = 32, 0.02, 0.9
digits = load_digits()
IMAGES = (digits.images[:, None] / 16).astype("float32")
LABELS = digits.target.astype("int64")


@dataclass
class Run:
    weights: list[np.ndarray] = field(default_factory=list)  # At the start, in Paddle's layout.
    batches: list[np.ndarray] = field(default_factory=list)
    masks: list[np.ndarray] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)


class Indices(paddle.io.Dataset):
    def __len__(self) -> int:
        return len(LABELS)

    def __getitem__(self, index: int) -> np.ndarray:
        return np.array(index)


def train_in_paddle(seed: int, steps: int) -> Run:
    paddle.seed(seed)
    np.random.seed(seed)
    nn = paddle.nn
    model = nn.Sequential(
        *(nn.Conv2D(1, 8, 3, padding=1), nn.Tanh(), nn.Conv2D(8, 16, 3), nn.Tanh(), nn.Flatten()),
        *(nn.Dropout(0.25), nn.Linear(576, 64), nn.Tanh(), nn.Dropout(0.5), nn.Linear(64, 10)),
    )
    loader = paddle.io.DataLoader(Indices(), batch_size=BATCH, shuffle=True)
    optimizer = paddle.optimizer.Momentum(RATE, MOMENTUM, model.parameters())

    run = Run([parameter.numpy() for parameter in model.parameters()])
    for dropout in model[5], model[8]:
        dropout.register_forward_post_hook(lambda _, x, y: run.masks.append(y.numpy() != 0))
    for batch in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), steps):
        indices = batch.numpy()
        logits = model(paddle.to_tensor(IMAGES[indices]))
        loss = nn.functional.cross_entropy(logits, paddle.to_tensor(LABELS[indices]))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        run.batches.append(indices)
        run.losses.append(loss.item())
    return run


def train_in_torch(seed: int, steps: int, with_paddle_rng: bool) -> Run:
    torch.manual_seed(seed)
    nn = torch.nn
    model = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1), nn.Tanh(), nn.Conv2d(8, 16, 3), nn.Tanh(), nn.Flatten()),
        *(nn.Dropout(0.25), nn.Linear(576, 64), nn.Tanh(), nn.Dropout(0.5), nn.Linear(64, 10)),
    )
    sampler = torch.utils.data.RandomSampler(LABELS)
    if with_paddle_rng:  # These four lines are the whole port.
        pr.seed(seed)
        pr.init.like_paddle(model)
        pr.nn.replace_dropout(model)
        sampler = pr.data.PaddleRandomSampler(LABELS, seed)
    loader = torch.utils.data.DataLoader(range(len(LABELS)), BATCH, sampler=sampler)
    optimizer = torch.optim.SGD(model.parameters(), RATE, MOMENTUM)

    run = Run([(p.T if p.dim() == 2 else p).detach().numpy().copy() for p in model.parameters()])
    for dropout in model[5], model[8]:
        dropout.register_forward_hook(lambda _, x, y: run.masks.append((y != 0).numpy()))
    for batch in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), steps):
        indices = batch.numpy()
        logits = model(torch.from_numpy(IMAGES[indices]))
        loss = nn.functional.cross_entropy(logits, torch.from_numpy(LABELS[indices]))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        run.batches.append(indices)
        run.losses.append(loss.item())
    return run


def compare(name: str, run: Run, reference: Run) -> bool:
    equal = {
        part: all(map(np.array_equal, getattr(run, part), getattr(reference, part)))
        for part in ("weights", "masks", "batches")
    }
    gap = np.abs(np.subtract(run.losses, reference.losses)).max()
    print(f"{name}: equal to Paddle's bit for bit: {equal}; largest gap in the loss: {gap:.1e}")
    return all(equal.values()) and gap < 1e-4


def plot(reference: Run, ported: Run, ordinary: Run, path: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
    axes.plot(reference.losses, linewidth=4, alpha=0.4, label=f"Paddle {paddle.__version__}")
    axes.plot(ported.losses, linewidth=1, color="black", label="PyTorch with paddle_rng")
    axes.plot(ordinary.losses, linewidth=1, color="tab:red", label="PyTorch, ordinary port")
    axes.set(xlabel="step", ylabel="training loss")
    axes.legend(frameon=False)
    pyplot.rcParams["svg.fonttype"] = "none"
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2021)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--plot", help="where to save the loss curves")
    options = parser.parse_args()
    reference = train_in_paddle(options.seed, options.steps)
    ported, ordinary = (train_in_torch(options.seed, options.steps, ours) for ours in (True, False))
    compare("ordinary port", ordinary, reference)
    agrees = compare("with paddle_rng", ported, reference)
    if options.plot:
        plot(reference, ported, ordinary, options.plot)
    raise SystemExit(not agrees)
