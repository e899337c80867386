"""A C++ program, built as the manual says, runs an AOTInductor package with Python's numbers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import ROOT, ops, run_python

import paddle_rng as pr

PAGE = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/cpp.md").read_text(), re.DOTALL))


def build(source, folder):
    (folder / "main.cpp").write_text(source)
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(Path(pr.__file__).parents[1]),
    }
    subprocess.run(["sh", "-ec", PAGE["sh"]], cwd=folder, env=environment, check=True)
    return folder / "main"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(
        (ROOT / "tests/package/run_package.cpp").read_text(), tmp_path_factory.mktemp("program")
    )


class Drawing(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        self.own = pr.Generator(2, device=device)

    def forward(self, x):
        seed = ops.seed(0, True, "for C++", device=x.device)
        return (
            seed,
            ops.randint(-7, 1000, x.shape, device=x.device),
            ops.gaussian(x.shape, device=x.device),
            ops.randperm(len(x), device=x.device),
            ops.poisson(x),
            pr.dropout(x, seed=seed),
            pr.uniform_like(x, generator=self.own),
            F.dropout(x),
        )


def seed_named_generator():
    pr.set_rng_state(pr.get_rng_state() | {"named": {"for C++": pr.Generator(4).get_state()}})


def pythons_numbers(device, source):
    seed_named_generator()
    torch.manual_seed(-5)
    if source.startswith("torch"):
        pr.follow_torch(None if source == "torch" else "cpu")
    else:
        pr.seed(-5, source, (1, 256))
    model, x = Drawing(device), torch.full([1031], 9.0, device=device)
    return [value for _ in range(2) for result in model(x) for value in result.tolist()]


def test_a_package_gives_pythons_numbers_from_each_source(program, device, tmp_path):
    seed_named_generator()
    pr.take_over_torch()
    exported = torch.export.export(Drawing(device), (torch.ones(1031, device=device),))
    package = torch._inductor.aoti_compile_and_package(exported, package_path=f"{tmp_path}/m.pt2")
    for source in "torch", "torch's cpu", "paddle", "paddle_gpu", "portable":
        printed = subprocess.check_output([program, package, device, source], text=True)
        assert [*map(float.fromhex, printed.split())] == pythons_numbers(device, source), source

    libraries = subprocess.check_output(["ldd", program], text=True)
    assert "libpaddle_rng" in libraries and not re.search(r"lib(torch_)?python", libraries)


@pytest.mark.slow
def test_the_manuals_program_prints_paddles_numbers(tmp_path):
    run_python("-c", f"import os; os.chdir({str(tmp_path)!r})\n{PAGE['python']}")
    printed = subprocess.check_output([build(PAGE["cpp"], tmp_path)], cwd=tmp_path, text=True)
    assert printed.split()[:3] == ["-0.2983", "-0.0784", "-0.8196"]  # Paddle 3.3.1's, rounded.
