"""One row of the benchmark."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

import paddle_rng as pr

Calls = dict[str, Callable[[], object]]


@dataclass
class Case:
    section: str
    stream: str  # Of the global source. Under "portable" that follows torch.
    work: str
    ours: Callable[[], object]
    peers: Calls
    targets: dict[str, float] = field(default_factory=dict)  # The least of peer's time / ours.
    threads: int = 1


def optional(name: str) -> Any:
    return import_module(name) if find_spec(name) else None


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
        yield Case("small", stream, f"{work}, {n}", call, peers, {"torch": 1 / slowest})
