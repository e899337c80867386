"""What a build says before it compiles, and which toolkit and cards it chooses."""

import platform
import re
import sysconfig

import pytest
import toolchain
import torch
from torch.torch_version import TorchVersion


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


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
    script(tmp_path / "bin/nvcc", f"echo 'release 13.2'; echo '#$ _HERE_={home}/bin' >&2")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert toolchain.choose_toolkit()[0] == toolchain.Toolkit(home, "13.2")


@pytest.mark.parametrize(
    ("version", "asked", "cards", "chosen"),
    [
        ("12.6", "", [(7, 0)], ""),
        ("13.0", "", [], "7.5 8.0 9.0+PTX"),
        ("12.6", "5.2;6.1;7.0;8.6+PTX", [], "7.0 8.6+PTX"),
        ("13.0", "Pascal 7.0 Ampere 12.0", [(6, 1)], "Ampere 12.0"),
    ],
)
def test_architectures(version, asked, cards, chosen, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", asked)
    assert toolchain.Toolkit(None, version).architectures(cards) == chosen


@pytest.mark.parametrize(("asked", "cards"), [("", [(9, 0), (6, 1)]), ("6.1", [])])
def test_an_old_card(asked, cards, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", asked)
    check_stops(lambda: toolchain.Toolkit(None, "12.6").architectures(cards), r"sm_70.*6\.?1")
