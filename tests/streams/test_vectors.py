"""Numbers recorded from real Paddle, cuRAND, Thrust, libstdc++ and a separate model."""

import json

import pytest
import torch
from support import digest
from vectors import record_kernels, record_paddle_gpu_model
from vectors.recording import read

import paddle_rng as pr
from streams.replay import replay

GPU_SEEDS = ["2021", "4294967338"]


def cases(name):
    recorded = read(name)["cases"]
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


def check_recorder(recorder, name, path):
    recorder.main(["--seeds", *GPU_SEEDS, "--out", str(path)])
    rebuilt, committed = json.loads(path.read_text()), read(name)
    assert rebuilt["about"] == committed["about"]
    for ours, theirs in zip(rebuilt["cases"], committed["cases"], strict=True):
        assert ours == theirs


@pytest.mark.parametrize(
    ("sequence", "card", "seed"), [("integers", "V100", 2021), ("layers", "H100", 4294967338)]
)
def test_the_model_gives_a_committed_case(sequence, card, seed):
    committed = {(case["name"], case["seed"]): case for case in read("paddle_gpu_model")["cases"]}
    case = record_paddle_gpu_model.record_case(sequence, card, seed)
    assert case == committed[f"{sequence}_{card}", seed]


@pytest.mark.long
def test_the_model_gives_the_committed_file(tmp_path):
    check_recorder(record_paddle_gpu_model, "paddle_gpu_model", tmp_path / "rebuilt.json")


@pytest.mark.cuda
def test_the_reference_kernels_give_the_committed_file(tmp_path):
    check_recorder(record_kernels, "kernels", tmp_path / "rebuilt.json")
