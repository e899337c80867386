"""What a build says before it compiles, and which toolkit and cards it chooses."""

import platform
import re
import sysconfig

import pytest
import toolchain
import torch
from architectures import gencode_flags
from support import script
from torch.torch_version import TorchVersion
from torch.utils import cpp_extension


def check_stops(step, message):
    with pytest.raises(SystemExit, match=message) as stopped:
        step()
    assert len(str(stopped.value).splitlines()) <= 3


def test_no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "g++-0")
    check_stops(toolchain.check_host, r"no C\+\+ compiler: 'g\+\+-0'")


def test_an_old_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", str(script(tmp_path / "old", 'exec c++ "$@" -std=c++17')))
    check_stops(toolchain.check_host, r"cannot compile the C\+\+20.*error.*span")


def test_no_python_headers(monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: tmp_path)
    check_stops(toolchain.check_host, r"Python\.h.*\n.*apt install python3\.\d+-dev")


@pytest.mark.parametrize(("system", "machine"), [("Windows", "AMD64"), ("Linux", "s390x")])
def test_an_unsupported_platform(system, machine, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    check_stops(toolchain.check_host, f"{system} on {machine} is not supported")


def test_an_old_torch(monkeypatch):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.11.0a0+git1234"))
    toolchain.check_torch()
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.9.1+cu128"))
    check_stops(toolchain.check_torch, r"torch 2\.11 or later, but torch 2\.9\.1")


@pytest.mark.parametrize(
    ("cuda", "hip", "nvcc", "reason"),
    [
        (None, None, "13.0", "has no CUDA"),
        (None, "7.1", "13.0", "for AMD cards"),
        ("13.0", None, "12.6", "needs an nvcc of CUDA 13, but .* is 12.6"),
        ("13.0", None, None, "none was found"),
    ],
)
def test_why_a_build_has_no_kernels(cuda, hip, nvcc, reason, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    if nvcc:
        script(tmp_path / "bin/nvcc", f"echo 'release {nvcc}, V{nvcc}.1'")
    toolkit, given = toolchain.choose_toolkit()
    assert toolkit is None and re.search(reason, given)


def test_a_toolkit_behind_a_wrapper(monkeypatch, tmp_path):
    home = tmp_path / "my research"
    answers = f"echo 'release 13.2'; echo '#$ _HERE_={home}/bin' >&2; echo sm_75; echo sm_121"
    script(tmp_path / "bin/nvcc", answers)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert toolchain.choose_toolkit()[0] == toolchain.Toolkit(home, "13.2", {(7, 5), (12, 1)})


def toolkit(version):
    """With the cards that `nvcc --list-gpu-code` names in that version."""
    codes = {
        "12.6": "50 52 53 60 61 62 70 72 75 80 86 87 89 90",
        "13.0": "75 80 86 87 88 89 90 100 110 103 120 121",
    }
    return toolchain.Toolkit(None, version, {divmod(int(n), 10) for n in codes[version].split()})


@pytest.mark.parametrize(
    ("version", "asked", "cards", "chosen"),
    [
        ("12.6", "", [], "7.5 8.0 9.0+PTX"),
        ("13.0", "", [], "7.5 8.0 9.0+PTX 10.0 12.0"),
        ("12.6", "", [(7, 0)], "7.0+PTX"),
        ("13.0", "native", [(9, 0), (8, 6), (9, 0), (8, 6)], "8.6 9.0+PTX"),
        ("12.6", "5.2;6.1;7.0;8.6+PTX", [], "7.0 8.6+PTX"),
        ("13.0", "Pascal 7.0 Ampere 9.0a 12.0", [(6, 1)], "8.0 8.6+PTX 9.0a 12.0"),
        # Cards that are newer than nvcc.
        ("12.6", "", [(12, 0)], "9.0+PTX"),
        ("12.6", "", [(8, 0), (10, 0)], "8.0 9.0+PTX"),
        ("12.6", "8.0 9.0 10.0 12.0+PTX", [], "8.0 9.0+PTX"),
        ("13.0", "", [(10, 7)], "10.3+PTX"),
    ],
)
def test_architectures(version, asked, cards, chosen, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", asked)
    assert toolkit(version).architectures(cards) == chosen


@pytest.mark.parametrize(
    ("version", "asked", "cards", "message"),
    [
        ("12.6", "", [(9, 0), (6, 1)], r"7\.0 or later.*6\.1"),
        ("13.0", "", [(7, 0)], r"7\.5 or later.*7\.0"),
        ("12.6", "6.1", [], r"7\.0 or later.*6\.1"),
        ("13.0", "sm_90", [], "no kind of card called 'sm_90'"),
    ],
)
def test_a_card_that_cannot_be_served(version, asked, cards, message, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", asked)
    check_stops(lambda: toolkit(version).architectures(cards), message)


@pytest.mark.parametrize("asked", ["8.0 9.0a 12.0+PTX", "Turing", "Ampere", "Ada", "Blackwell"])
def test_a_list_of_cards_means_what_it_does_to_torch(asked, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", asked)
    ours = gencode_flags(toolkit("13.0").architectures([]))
    assert sorted(ours) == sorted(cpp_extension._get_cuda_arch_flags())
