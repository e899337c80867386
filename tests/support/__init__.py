"""What several test files share: a call of each sampler, each source, and comparisons."""

import hashlib
import io
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import paddle_rng as pr

ROOT = Path(__file__).parents[2]
ops = torch.ops.paddle_rng
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.bool, *(getattr(torch, f"{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64))]
STREAMS = ["paddle_cpu", "paddle_gpu", "paddle_hip", "portable"]
_names = itertools.count()


def slow(*values):
    """A case that runs only with --all."""
    return pytest.param(*values, marks=pytest.mark.slow)


def slow_except(values, *quick):
    assert all(each in values for each in quick)
    return [each if each in quick else slow(each) for each in values]


def new_name():
    return f"name_{next(_names)}"


def digest(tensor):
    return hashlib.sha256(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy()).hexdigest()


def same(actual, expected):
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)


def through_a_file(value, weights_only=True):
    torch.save(value, buffer := io.BytesIO())
    buffer.seek(0)
    return torch.load(buffer, weights_only=weights_only)


def ramp(n, top, dtype=torch.float32, device="cpu"):
    """Values in [0, top] that are the same on every device."""
    return (torch.arange(n, dtype=torch.float64) * 37 % 257 * (top / 256)).to(dtype).to(device)


def _factory(name, *parameters):
    return lambda api, n, dtype, device, **source: getattr(api, name)(
        [n], *parameters, dtype=dtype, device=device, **source
    )


def _of_input(name, top, *parameters):
    return lambda api, n, dtype, device, **source: getattr(api, name)(
        ramp(n, top, dtype, device), *parameters, **source
    )


# sampler(pr or ops, n, floating dtype, device, **source)
SAMPLERS = {
    "randint": lambda api, n, _, device, **s: api.randint(-5, 1000, [n], device=device, **s),
    "randperm": lambda api, n, _, device, **s: api.randperm(n, device=device, **s),
    "gaussian": _factory("gaussian", 0.5, 2.0),
    "uniform": _factory("uniform", -0.3, 1.7),
    "truncated_normal": _factory("truncated_normal", 0.1, 0.7, -0.3, 1.9),
    "exponential": _factory("exponential", 0.3),
    "poisson": _of_input("poisson", 40),
    "bernoulli": _of_input("bernoulli", 1),
    "bernoulli_": _of_input("bernoulli_", 1, 0.3),
    "dropout": _of_input("dropout", 8, 0.3),
}


def _of_two(name, first, second):
    return lambda api, n, dtype, device, **source: getattr(api, name)(
        first(n, dtype, device), second(n, dtype, device), **source
    )


def _concentrations(n, dtype, device):
    return (ramp(n, 2, torch.float64).square().square() + 0.01).to(dtype).to(device)


def _rows(name, *parameters):
    return lambda api, n, dtype, device, **source: getattr(api, name)(
        _concentrations(n * 5, dtype, device).view(n, 5), *parameters, **source
    ).flatten()


# Called in the same way, but only under the portable stream.
PORTABLE_SAMPLERS = {
    "gumbel": _factory("gumbel"),
    "cauchy": _factory("cauchy", 0.5, 2.0),
    "log_normal": _factory("log_normal", 0.5, 2.0),
    "geometric": _factory("geometric", 0.03),
    "gamma": lambda api, n, dtype, device, **s: api.gamma(_concentrations(n, dtype, device), **s),
    "beta": _of_two("beta", _concentrations, lambda *where: _concentrations(*where).flip(0)),
    "binomial": _of_two(
        "binomial",
        lambda n, *where: ramp(n, 256, *where).flip(0),
        lambda n, *where: ramp(n, 1, *where),
    ),
    "dirichlet": _rows("dirichlet"),
    "categorical": _rows("categorical", 9.0, 4, 0.9, 0.1),
    "multinomial": _rows("multinomial", 2),
    "multinomial with replacement": _rows("multinomial", 2, True),
    "stochastic_round": lambda api, n, dtype, device, **source: api.stochastic_round(
        ramp(n, 3.3, device=device), dtype if dtype.itemsize == 2 else torch.bfloat16, **source
    ),
}

GLOBAL_SOURCES = ["torch", "pr.seed", "pr.seed portable"]
STATEFUL_SOURCES = [*GLOBAL_SOURCES, "Generator", "Generator portable"]
SOURCES = [*STATEFUL_SOURCES, "seed", "key"]


class Source(torch.nn.Module):
    """One of SOURCES, drawn from through the Python functions or the bare operators."""

    def __init__(self, kind, device="cpu", raw=False):
        super().__init__()
        self.kind, self.device, self.raw = kind, device, raw
        self.stream = "portable" if "portable" in kind else "paddle"
        self.generator = pr.Generator(0, self.stream, device=device) if "Gen" in kind else None
        self.register_buffer("key", pr.key(3, device) if kind == "key" else None)
        self.reseed()

    def reseed(self, seed=7):
        if self.kind == "torch":
            torch.manual_seed(seed)
        elif self.kind in GLOBAL_SOURCES:
            pr.seed(seed, self.stream)
        elif self.generator is not None:
            self.generator.manual_seed(seed)

    @property
    def api(self):
        return ops if self.raw else pr

    def kwargs(self):
        if self.generator is not None:
            return self.generator.kwargs() if self.raw else {"generator": self.generator}
        return {"seed": {"seed": 11}, "key": {"key": self.key}}.get(self.kind, {})

    def forward(self, like):
        return self.api.gaussian(like.shape, device=like.device, **self.kwargs())


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def run_python(*arguments, **environment):
    """The output of a new interpreter, which can import the tests' modules."""
    path = os.pathsep.join([str(ROOT / "tests"), str(Path(pr.__file__).parents[1])])
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout
