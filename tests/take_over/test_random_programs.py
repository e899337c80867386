"""Random programs that draw, seed, save and restore. Stock torch keeps two laws, and so must we.

1. A stretch repeats its draws when the generators of the devices that it draws on are put back.
2. No draw repeats unless something was put back.

A program is a list of steps. Each step is a method of Run, with its arguments.
"""

import itertools
import random
from contextlib import nullcontext

import pytest
import torch
from support import slow
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr

pytestmark = pytest.mark.every_torch

BLOCKS = {
    "Generator": lambda seed, device: pr.use(pr.Generator(seed, "portable", device=device)),
    "Paddle's Generator": lambda seed, device: pr.use(pr.Generator(seed, "paddle_cpu")),
    "torch.Generator": lambda seed, device: pr.use(torch.Generator(device).manual_seed(seed)),
    "per_sample": lambda seed, device: pr.per_sample(pr.key(seed), [3, 5]),
}


class Writer:
    def __init__(self, number, devices, sets_gpu_alone=True):
        self.sets_gpu_alone = sets_gpu_alone
        self.random, self.devices = random.Random(number), devices
        self.seeds = itertools.count(1000 * number + 1)

    def program(self, depth, devices, without=()):
        return [self.step(depth, devices, without) for _ in range(self.random.randint(1, 4))]

    def step(self, depth, devices, without):
        choose = self.random.choice
        kinds = ["draw"] * 4 + ["seed"] + ["repeat", "fork", "checkpoint", "block"] * (depth > 0)
        kind = choose([each for each in kinds if each not in without])
        if kind == "draw":
            return kind, choose(devices)
        if kind == "seed":
            return kind, choose(["all", *self.devices[1:] * self.sets_gpu_alone]), next(self.seeds)
        if kind == "repeat":
            used = choose([devices, devices[:1], devices[-1:]])
            restored = choose([used, self.devices]) if self.sets_gpu_alone else self.devices
            restored = self.random.sample(restored, len(restored))
            # A sharing GPU that comes to one position twice can get two keys, and replays the last.
            inner = (*without, "fork") if "cpu" not in restored else without
            stretch = self.program(depth - 1, used, inner)
            return kind, restored, stretch, self.program(depth - 1, devices, without)
        if kind == "checkpoint":
            body = self.program(depth - 1, devices, (*without, kind))
            return kind, choose([False, True]), body
        body = self.program(depth - 1, devices, without)
        if kind == "fork":
            return kind, choose(["torch", "pr"]), body
        return kind, choose([*BLOCKS]), next(self.seeds), choose(self.devices), body


class Run:
    """Each step returns its draws, and `seen` has those that no restoring has taken back."""

    def __init__(self, device, is_stock):
        self.device, self.is_stock, self.seen, self.every = device, is_stock, [], []
        self.has_gone_back_alone = False  # Then each device may get what the other has had.

    def program(self, steps):
        return [draw for kind, *rest in steps for draw in getattr(self, kind)(*rest)]

    def values_on(self, device):
        return torch.rand(2, 3, device=device).flatten().tolist()

    def draw(self, device):
        values = self.values_on(device if self.device == "cuda" else "cpu")
        rivals = [device] if self.has_gone_back_alone else ["cpu", "cuda"]
        assert not any((each, values) in self.seen for each in rivals), "a draw has repeated"
        self.seen.append((device, values))
        self.every.append(values)
        return [values]

    def seed(self, which, seed):
        (torch if which == "all" else torch.cuda).manual_seed(seed)
        return []

    def repeat(self, devices, stretch, interlude):
        modules = [torch if device == "cpu" else torch.cuda for device in devices]
        states, before = [module.get_rng_state() for module in modules], self.seen.copy()
        first = self.program(stretch)
        self.program(interlude)
        self.has_gone_back_alone |= len(devices) == 1
        for module, state in zip(modules, states, strict=True):
            module.set_rng_state(state)
        self.seen = before
        assert self.program(stretch) == first, "a stretch has not repeated"
        return first

    def fork(self, whose, body):
        gpus = [0] * (self.device == "cuda")
        with torch.random.fork_rng(gpus) if whose == "torch" or self.is_stock else pr.fork_rng():
            before, draws = self.seen.copy(), self.program(body)
        self.seen = before
        return draws

    def checkpoint(self, reentrant, body):
        passes, before = [], self.seen

        def function(x):
            self.seen = before.copy()
            passes.append(self.program(body))
            return x.sin()

        x = torch.ones(1, device=self.device, requires_grad=True)
        checkpoint(function, x, use_reentrant=reentrant).backward()
        assert passes[0] == passes[1], "a recomputation has not repeated"
        return passes[0]

    def block(self, kind, seed, device, body):
        with nullcontext() if self.is_stock else BLOCKS[kind](seed, device):
            return self.program(body)


@pytest.mark.parametrize("source", ["stock", "torch", "portable", "paddle", "paddle_cpu"])
@pytest.mark.parametrize("numbers", [range(60), slow(range(60, 600))], ids=["quick", "more"])
def test_random_programs_keep_the_laws_of_stock_torch(numbers, source, device):
    devices = ["cpu", "cuda"] if device == "cuda" else ["cpu"]
    torch.empty(1, device=device)  # torch would put off what a program does before CUDA starts.
    if source != "stock":
        pr.take_over_torch()
    for number in numbers:
        program = Writer(number, devices).program(3, devices)
        torch.manual_seed(1000 * number)
        if source not in ("stock", "torch"):
            pr.seed(1000 * number, source)
        try:
            Run(device, source == "stock").program(program)
        except (AssertionError, RuntimeError) as error:
            raise AssertionError(f"program {number}: {program}") from error


@pytest.mark.cuda
@pytest.mark.parametrize("source", ["torch", "portable"])
def test_devices_agree_in_programs_that_set_their_generators_together(source):
    def draws(device):
        torch.manual_seed(1000 * number)
        if source != "torch":
            pr.seed(1000 * number, source)
        (run := Run(device, is_stock=False)).program(program)
        return run.every

    torch.cuda.init()
    pr.take_over_torch()
    for number in range(200):
        program = Writer(number, devices := ["cpu", "cuda"], False).program(3, devices)
        assert draws("cuda") == draws("cpu"), f"program {number}: {program}"
