"""A run that stops in mid-epoch on two ranks goes on, on one, as if it had never stopped.

It trains a small image classifier with RandAugment and dropout, with and without paddle_rng. It
needs torchvision, and matplotlib for --plot.
"""

import argparse
import tempfile
from contextlib import nullcontext
from itertools import chain, count, islice
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from torchvision.transforms import v2

import paddle_rng as pr

BATCH, SIZE = 16, 12


class Stripes(Dataset):
    """Images whose class is the period of their stripes."""

    augment = v2.Compose([v2.RandAugment(), v2.ToDtype(torch.float32, scale=True)])

    def __len__(self) -> int:
        return 25 * BATCH

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        stripes = (torch.arange(SIZE) + index // 4) // (index % 4 + 1) % 2 * 200
        return self.augment(stripes.byte().expand(3, SIZE, SIZE)), index % 4


def train(rank: int, ranks: int, steps: int, workers: int, ours: bool, folder: Path) -> None:
    """Trains up to that step, from the folder's checkpoint if it has one, and saves another."""
    dist.init_process_group("gloo", f"file://{folder}/store{steps}", rank=rank, world_size=ranks)
    if ours:
        pr.take_over_torch()
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 5), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(512, 4)
    model, losses = nn.parallel.DistributedDataParallel(nn.Sequential(*layers)), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    options = {"batch_size": BATCH // ranks, "num_workers": workers}
    if ours:
        loader = pr.data.PortableDataLoader(Stripes(), seed=0, **options)
    else:
        loader = DataLoader(Stripes(), sampler=DistributedSampler(Stripes()), **options)

    def epoch(number: int) -> DataLoader:
        loader.sampler.set_epoch(number)
        return loader

    if (file := folder / "run.pt").exists():
        saved = torch.load(file)
        model.load_state_dict(saved["model"])
        losses = saved["losses"]
        if ours:
            loader.load_state_dict(saved["loader"])
    # torch's loader has no state, so it reads past the batches that are done.
    batches = islice(chain.from_iterable(map(epoch, count())), 0 if ours else len(losses), None)
    for images, labels in islice(batches, steps - len(losses)):
        with loader.per_sample() if ours else nullcontext():
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        dist.all_reduce(mean := loss.detach() / ranks)
        losses.append(mean.item())
    if rank == 0:
        place = loader.state_dict() if ours else None
        torch.save({"model": model.state_dict(), "loader": place, "losses": losses}, file)
    dist.barrier()
    dist.destroy_process_group()


def losses_of(stages: list[tuple[int, int, int]], ours: bool) -> list[float]:
    """A stage is new processes: their number, the step at which they stop, and their workers."""
    with tempfile.TemporaryDirectory() as folder:
        for ranks, steps, workers in stages:
            torch.multiprocessing.spawn(train, (ranks, steps, workers, ours, Path(folder)), ranks)
        return torch.load(Path(folder, "run.pt"))["losses"]


def plot(curves: dict[str, list[list[float]]], stop: int, path: str) -> None:
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for axes, (title, (unbroken, resumed)) in zip(panels, curves.items(), strict=True):
        axes.plot(unbroken, linewidth=4, label="one rank, unbroken")
        axes.plot(resumed, linewidth=1.5, label="two ranks, then one")
        axes.axvline(stop - 0.5, color="gray", linestyle=":", label="stopped here")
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
    stop = options.steps // 3
    runs = [(1, options.steps, 0)], [(2, stop, 1), (1, options.steps, 2)]
    curves = {
        title: [losses_of(stages, ours) for stages in runs]
        for title, ours in (("PyTorch", False), ("with paddle_rng", True))
    }
    for title, both in curves.items():
        gap = torch.tensor(both).diff(dim=0).abs().max()
        print(f"{title}: largest gap in the loss: {gap:.1e}")
    if options.plot:
        plot(curves, stop, options.plot)
