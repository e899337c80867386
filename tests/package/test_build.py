"""What a build compiles, and which kind of build ./run asks for. No compiler runs here."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import shared_libraries
import toolchain
import torch
from support import ROOT, script


@pytest.fixture
def objects_of(monkeypatch, tmp_path):
    """The names of the objects that a build for that torch would link."""

    def plan(version, toolkit):
        monkeypatch.setattr(torch, "__version__", version)
        monkeypatch.setattr(shared_libraries, "include_paths", lambda: [f"/{version}/include"])
        linked.clear()
        shared_libraries.build(Path("operators.so"), Path("binding.so"), toolkit, "9.0")
        return {path.name for path in linked if path.suffix == ".o"}

    linked = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MAX_JOBS", "3")
    monkeypatch.setattr(shared_libraries.Graph, "run", lambda *_: None)
    monkeypatch.setattr(shared_libraries.Graph, "link", lambda *given: linked.extend(given[3]))
    monkeypatch.setattr(shared_libraries.jump_table, "source", str)
    monkeypatch.setattr(toolchain.Toolkit, "has_curand", lambda _: True)
    return plan


def test_another_torch_shares_the_objects_of_the_core_and_no_others(objects_of):
    def kinds(names):
        return sorted(name.partition("_")[2] for name in names)

    toolkit = toolchain.Toolkit(Path("/cuda"), "13.0")
    first = objects_of("2.11.0", toolkit)
    assert kinds(first & objects_of("2.16.0", toolkit)) == ["core.o"] * 6 + ["table.o"]
    assert kinds(first & objects_of("2.16.0", None)) == ["core.o"] * 3


@pytest.mark.parametrize("jobs", ["0", "-1", "many"])
def test_a_bad_number_of_jobs(jobs, objects_of, monkeypatch):
    monkeypatch.setenv("MAX_JOBS", jobs)
    with pytest.raises(SystemExit, match=f"MAX_JOBS must be a positive integer, got '{jobs}'"):
        objects_of("2.11.0", None)


@pytest.mark.parametrize("variable", ["CXXFLAGS", "LDFLAGS"])
def test_flags_with_an_open_quote(variable, objects_of, monkeypatch):
    monkeypatch.setenv(variable, "-DNAME='open")
    with pytest.raises(SystemExit, match=f"{variable} must be flags .*: No closing quotation"):
        objects_of("2.11.0", None)


@pytest.mark.parametrize(
    ("cards", "variables", "cuda_home"),
    [
        (0, {}, "none"),
        (1, {}, ""),
        (0, {"TORCH_CUDA_ARCH_LIST": "9.0"}, ""),
        (0, {"CUDA_HOME": "/cuda"}, "/cuda"),
    ],
)
def test_run_builds_for_the_machine_in_hand(cards, variables, cuda_home, tmp_path):
    python = f"""case "$*" in
      *device_count*) echo {cards} ;;
      *"pip install"*) echo "paddle_rng: CUDA_HOME is [$CUDA_HOME]" ;;
    esac"""
    script(tmp_path / "bin/python", python)
    environment = {"PATH": f"{tmp_path}/bin:{os.defpath}", "VIRTUAL_ENV": "active", **variables}
    command = [shutil.copy(ROOT / "run", tmp_path), "demo"]
    (stale := tmp_path / "libpaddle_rng_2_11_0.so").touch()
    said = subprocess.check_output(command, env=environment, text=True)
    assert f"CUDA_HOME is [{cuda_home}]" in said and not stale.exists()
    assert ("this is a CPU build" in said) == (cuda_home == "none")
