"""Numbers recorded from real Paddle, cuRAND, Thrust, libstdc++ and a separate model."""

import json

import pytest
import torch
from replay import replay
from support import ROOT, digest

import paddle_rng as pr


def cases(name):
    recorded = json.loads((ROOT / "tests/vectors" / f"{name}.json").read_text())["cases"]
    return pytest.mark.parametrize("case", recorded, ids=lambda c: f"{c['name']}-{c['seed']}")


def check_hashes(case, device, stream):
    pr.seed(case["seed"], stream, case.get("card"))
    for call in case["calls"]:
        result = replay(call, device, stream, case.get("card"))
        assert digest(result) == call["sha256"], (call, result.flatten()[:8])


@cases("paddle_cpu")
def test_paddle_cpu(case, device):
    check_hashes(case, device, "paddle" if device == "cpu" else "paddle_cpu")


@cases("paddle_gpu_model")
def test_paddle_gpu_model(case, device):
    check_hashes(case, device, "paddle_gpu" if device == "cpu" else "paddle")


@pytest.mark.cuda
@cases("kernels")
def test_gpu_kernels(case):
    check_hashes(case, "cuda", "paddle")


@cases("kernels")
def test_gpu_kernels_on_the_cpu(case):
    pr.seed(case["seed"], "paddle_gpu", case["card"])
    for call in case["calls"]:
        try:
            result = replay(call, "cpu", "paddle_gpu", case["card"]).flatten()
        except ValueError as error:
            assert call["op"] == "poisson" and "approximate GPU instructions" in str(error)
            pr.poisson(torch.ones(1))  # Takes the refused call's place in the stream.
            continue
        if call["op"] in ("randint", "randperm"):
            assert digest(result) == call["sha256"]
            continue
        ends = torch.cat([result[:8], result[-8:]])
        expected = torch.tensor(call["first"] + call["last"], dtype=result.dtype)
        bound = 1e-14 if result.dtype == torch.float64 else 4e-6
        rounding = torch.finfo(result.dtype).eps if result.itemsize == 2 else 0
        torch.testing.assert_close(
            ends, expected, rtol=rounding, atol=bound * call["args"].get("std", 0)
        )
