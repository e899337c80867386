"""Numbers recorded from real Paddle, cuRAND, rocRAND, Thrust, libstdc++ and a separate model."""

import json
import os

import pytest
import torch
from support import digest
from vectors import record_kernels, record_paddle_gpu_model, record_paddle_hip, recording
from vectors.recording import THREADS, read
from vectors.rocrand_oracle import PaddleHip

import paddle_rng as pr
from streams.replay import check_call, replay, tolerance

GPU_SEEDS = ["2021", "4294967338"]
needs_rocm_headers = pytest.mark.skipif("ROCM_PATH" not in os.environ, reason="needs AMD's headers")


def cases(name):
    recorded = read(name)["cases"]
    return pytest.mark.parametrize("case", recorded, ids=lambda c: f"{c['name']}-{c['seed']}")


def check_case(case, device, stream):
    pr.seed(case["seed"], stream, case.get("card"))
    for call in case["calls"]:
        check_call(call, replay(call, device, stream, case.get("card")))


@cases("paddle_cpu")
def test_paddle_cpu(case, device):
    check_case(case, device, "paddle" if device == "cpu" else "paddle_cpu")


@cases("paddle_gpu_model")
def test_paddle_gpu_model(case, device):
    check_case(case, device, "paddle_gpu" if device == "cpu" else "paddle")


@cases("paddle_hip")
def test_paddle_hip(case, device):
    check_case(case, device, "paddle_hip")


@pytest.mark.cuda
@cases("kernels")
def test_gpu_kernels(case):
    check_case(case, "cuda", "paddle")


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


@pytest.mark.long
@needs_rocm_headers
def test_rocrand_gives_the_committed_file(tmp_path):
    check_recorder(record_paddle_hip, "paddle_hip", tmp_path / "rebuilt.json")


@pytest.mark.long
@needs_rocm_headers
@pytest.mark.parametrize("seed", [7, 2**63 + 11])
def test_every_value_against_rocrand_itself(seed, device):
    """A file holds only a few values of an inexact call, and few Poisson counts."""
    n, oracle = 2**22, PaddleHip(seed, THREADS["MI250"])
    calls = [*record_paddle_hip.from_minstd_or_a_seed(seed % 2**31)]
    calls += [*record_paddle_hip.from_the_generator(n)]
    for size, x in enumerate(record_paddle_hip.rates(n), 5):
        calls += (
            recording.call("poisson", "float64", x=x),
            recording.call("randperm", "int64", n=size),
        )
    pr.seed(seed, "paddle_hip", "MI250")
    for each in calls:
        actual, expected = replay(each, device, "paddle_hip", "MI250").cpu(), oracle.draw(each)
        error = (actual - torch.from_numpy(expected)).abs().max().item()
        is_exact = each["op"] not in record_paddle_hip.INEXACT
        if not is_exact:
            print(f"{each}: {error / tolerance(each):.2f} of the tolerance")
        assert error <= (0 if is_exact else tolerance(each)), each
