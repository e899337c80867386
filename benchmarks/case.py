"""One row of the benchmark."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

import paddle_rng as pr

Calls = dict[str, Callable[[], object]]
LEAST = 0.95  # Of torch's speed: the survey's usual target.


@dataclass
class Case:
    section: str
    stream: str  # Of the global source. Under "portable" that follows torch.
    work: str
    ours: Callable[[], object]
    peers: Calls
    targets: dict[str, float] = field(default_factory=dict)  # The least of peer's time / ours.
    threads: int = 1
    in_kernels: bool = False  # The time is that of the GPU's kernels, without the host's.
    takes_over: bool = False  # For `ours`. The peers run in torch as it comes.
    most_memory: float | None = None  # On the GPU, as a multiple of torch's peak.
    round_seconds: float = 0.01


def with_order_checked(cases: Iterable[Case]) -> Iterator[Case]:
    """The profiler times the rows ``in_kernels``, and launches stay slower once it has run."""
    profiled = False
    for case in cases:
        if profiled and not case.in_kernels:
            raise ValueError(f"'{case.work}' must come before the rows that the profiler times")
        profiled = case.in_kernels
        yield case


def optional(name: str) -> Any:
    return import_module(name) if find_spec(name) else None


def torch_with_a_key(n: int, device: str, out: torch.Tensor | None = None) -> Calls:
    """Normal values from torch's own stateless generator, which torch 2.11 lacks."""
    if not (stateless := optional("torch.func._random")):
        return {}
    key = stateless.key(1, device=device)
    call = (
        partial(stateless.normal, key, n) if out is None else partial(stateless.normal_, key, out)
    )
    return {"torch with a key": call}


def mixed_rates(n: int, device: str) -> torch.Tensor:
    """Log-uniform in [0.1, 10^4]."""
    return torch.empty(n, device=device).uniform_(math.log(0.1), math.log(1e4)).exp_()


def small_calls(n: int, device: str, slowest: float) -> Iterator[Case]:
    """What a call costs, by source. It may take ``slowest`` times as long as torch.randn."""
    generator, key = pr.Generator(1, device=device), pr.key(1, device)
    calls = [
        ("portable", "gaussian", lambda: pr.gaussian((n,), device=device)),
        (
            "portable",
            "torch.ops gaussian",
            lambda: torch.ops.paddle_rng.gaussian((n,), device=device),
        ),
        ("portable", "gaussian, key", lambda: pr.gaussian((n,), key=key)),
        ("paddle", "gaussian", lambda: pr.gaussian((n,), device=device)),
        ("paddle", "gaussian, Generator", lambda: pr.gaussian((n,), generator=generator)),
        ("paddle", "gaussian, per-op seed", lambda: pr.gaussian((n,), seed=1, device=device)),
    ]
    peers: Calls = {"torch": lambda: torch.randn((n,), device=device)}
    for stream, work, call in calls:
        keyed = torch_with_a_key(n, device) if work.endswith("key") else {}
        yield Case("small", stream, f"{work}, {n}", call, peers | keyed, {"torch": 1 / slowest})


def general_draws(device: str, shrink: int) -> Iterator[Case]:
    """Beyond one key, scalars and dense memory. The large sizes are divided by ``shrink``."""
    is_cuda = device == "cuda"

    def case(work: str, ours: Callable[[], object], peers: Calls, **targets: float) -> Case:
        return Case("general", "portable", work, ours, peers, targets if is_cuda else {"torch": 1})

    weight = torch.empty(2**14 // shrink, 2**14, device=device).t()
    work = f"normal_, transposed, 16384 x {weight.shape[1]}"
    yield case(work, partial(pr.normal_, weight), {"torch": weight.normal_}, torch=1)

    images = torch.ones(128 // shrink, 256, 56, 56, dtype=torch.bfloat16, device=device)
    size = " x ".join(map(str, images.shape))
    last = images.contiguous(memory_format=torch.channels_last)
    peers: Calls = {"torch": partial(torch.dropout, last, 0.1, True)}
    work = f"dropout, bfloat16 channels_last, {size}"
    yield case(work, partial(pr.dropout, last, 0.1), peers, torch=0.9)
    for layout, x in ("contiguous", images), ("channels_last", last):
        peers = {"torch": partial(torch.nn.functional.dropout2d, x, 0.1)}
        work = f"dropout along axes 0 and 1, {layout}"
        yield case(work, partial(pr.dropout, x, 0.1, (0, 1)), peers, torch=1.2)

    shape, keys = (256, 4, 64, 64), pr.split(pr.key(1, device), 256)
    peers = {"torch": partial(torch.randn, shape, device=device)}
    work = "gaussian 256 x 4 x 64 x 64, a key for each sample"
    yield case(work, partial(pr.gaussian, shape, key=keys), peers, torch=0.85)
    mapped = torch.vmap(lambda key: pr.gaussian(shape[1:], key=key))
    yield case("the same by vmap", partial(mapped, keys), peers, torch=0.3)

    mean = torch.ones(2**26 // shrink, device=device)
    peers = {"torch": partial(torch.normal, mean, 1.0), "copy": mean.clone}
    work = f"gaussian with a tensor mean, 2^{len(mean).bit_length() - 1}"
    yield case(work, partial(pr.gaussian, mean.shape, mean), peers, copy=0.95)


def growth(stream: str, powers: dict[str, int], device: str) -> Iterator[Case]:
    """One call at ten times a size, against ten calls at that size."""
    for work, power in powers.items():
        n = 2**power
        rates = mixed_rates(10 * n, device) if work == "poisson" else torch.empty(0)
        draw = {
            "gaussian": partial(pr.gaussian, device=device),
            "randint": partial(pr.randint, 0, 1000, device=device),
            "randperm": partial(pr.randperm, device=device),
            "poisson": lambda n, rates=rates: pr.poisson(rates[:n]),
        }[work]
        peers: Calls = {"ten calls": lambda draw=draw, n=n: [draw(n) for _ in range(10)]}
        yield Case("growth", stream, f"{work}, 10 x 2^{power}", partial(draw, 10 * n), peers)


def part_of_a_permutation(device: str) -> Case:
    ours = partial(pr.randperm, 10**12, region=slice(1000), device=device)
    peers: Calls = {"torch at 1000": partial(torch.randperm, 1000, device=device)}
    return Case("growth", "portable", "randperm, first 1000 of 10^12", ours, peers)
