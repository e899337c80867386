"""The package as a whole: its import, its examples and its generated files."""

import json
import re
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from support import ROOT, run_python, slow

import paddle_rng as pr

needs_paddle = pytest.mark.skipif(not find_spec("paddle"), reason="needs paddlepaddle")


def test_build_info():
    info = pr.build_info()
    assert torch.__version__.startswith(info["torch"])
    assert info["cuda"] == (torch.version.cuda if info["cuda_kernels"] else None)
    assert Path(info["include"], "paddle_rng.h").is_file() and Path(info["library"]).is_file()


@pytest.mark.parametrize(
    ("installer", "origin", "cure"),
    [
        ("pip", {"url": "file:///my%20copy", "dir_info": {}}, "-m pip .* file:///my%20copy"),
        slow("pip", {"url": "file:///a", "dir_info": {"editable": True}}, "--editable file:///a"),
        slow("pip", {"url": "file:///a.whl", "archive_info": {}}, r"--no-deps \."),
        slow(
            "uv",
            {"url": "https://example.org/a", "vcs_info": {"vcs": "git", "commit_id": "12ab"}},
            r"uv pip install .* git\+https://example.org/a@12ab",
        ),
    ],
)
def test_another_torch_gives_the_cure(installer, origin, cure, tmp_path):
    (record := tmp_path / "paddle_rng-0.1.0.dist-info").mkdir()
    (record / "INSTALLER").write_text(installer)
    (record / "direct_url.json").write_text(json.dumps(origin))
    script = f"import sys, torch; sys.path.insert(0, {str(tmp_path)!r}); "
    with pytest.raises(AssertionError, match=rf"ImportError.*torch 9\.9\.9.*\n.*{cure}\n"):
        run_python("-c", script + "torch.__version__ = '9.9.9'; import paddle_rng")


def test_a_bad_instruction_set_is_refused():
    with pytest.raises(AssertionError, match=r"ValueError: PADDLE_RNG_CPU_ISA.*'sse'"):
        run_python("-c", "import paddle_rng", PADDLE_RNG_CPU_ISA="sse")


def test_importing_is_light():
    heavy = "'paddle', 'torch._dynamo', 'torch._inductor', 'torch.distributed.tensor', 'triton'"
    script = "import sys, paddle_rng as pr; pr.seed(1); pr.gaussian(1); "
    script += f"print({{{heavy}}} & {{*sys.modules}})"
    assert run_python("-c", script).strip() == "set()"


def test_the_demo_learns():
    losses = re.findall(r"loss (\S+)", run_python(ROOT / "examples/demo.py"))
    assert float(losses[-1]) < float(losses[0]) / 4


@needs_paddle
def test_the_porting_example():
    output = run_python(ROOT / "examples/port_digits.py", "--steps", "60", "--seed", "3")
    ordinary, ported = output.splitlines()[-2:]
    assert (ordinary.count("False"), ported.count("True")) == (3, 3)


@pytest.mark.slow
def test_the_generation_example():
    pytest.importorskip("transformers")
    lines = run_python(ROOT / "examples/generate.py").splitlines()[-3:]
    alone, in_a_batch, another_seed = (line.partition(":")[2].strip() for line in lines)
    assert alone == in_a_batch != another_seed and len(set(alone)) > 9


@pytest.mark.slow
def test_the_example_of_a_whole_model():
    pytest.importorskip("transformers")
    output = run_python(ROOT / "examples/same_losses.py", "--steps", "5")
    stock, ours = map(float, re.findall(r"loss: (\S+)", output))
    assert ours < 1e-5 < 1e-3 < stock


@pytest.mark.slow
def test_the_sharding_example():
    launcher = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node"
    outputs = [run_python(*launcher, n, ROOT / "examples/sharded_init.py") for n in (1, 2, 3)]
    fingerprints = re.findall(r": ([0-9a-f]{16})$", "".join(outputs), re.MULTILINE)
    assert len(fingerprints) == 6 and len(set(fingerprints)) == 1


def test_generated_files_are_current():
    fitted = subprocess.check_output([sys.executable, ROOT / "tools/fit_polynomials.py"], text=True)
    assert fitted == (ROOT / "csrc/core/math/polynomials.h").read_text()


def test_the_performance_page_has_the_stored_figures_and_a_cause_for_each_loss():
    script = f"import sys; sys.path.append({str(ROOT / 'benchmarks')!r}); import summary as s; "
    script += "print(s.page_with_tables() == s.PAGE.read_text(), s.unexplained_losses())"
    assert run_python("-c", script) == "True []\n"


def test_the_benchmarks_commands(tmp_path):
    only = "--only", "^small portable gaussian, 8", "--out", tmp_path / "rows.json"
    assert "| gaussian, 8 |" in run_python(ROOT / "benchmarks/run.py", "cpu", *only)
    (row,) = json.loads((tmp_path / "rows.json").read_text())["rows"]
    assert row["seconds"].keys() == {"ours", "torch"}
    stored = "".join(path.read_text() for path in ROOT.glob("benchmarks/results/*.json"))
    printed = run_python(ROOT / "benchmarks/report.py")
    assert len(re.findall(r"^\| [a-z]", printed, re.MULTILINE)) == stored.count('"work"')


@pytest.mark.slow
def test_the_survey_calls_every_routed_operator():
    script = f"""
import sys; sys.path.append({str(ROOT / "benchmarks")!r})
import survey, torch
from paddle_rng._extension.library import control
kinds = control.take_over(True)
routed = {{name.split(".")[0] for name in kinds if kinds[name] in ("leaf", "composite")}}
control.release(True)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
    for case in survey.cases("cpu"):
        if not case.work.startswith(("BERT", "multinomial, 1", "categorical")):
            case.peers["torch"]()
print(sorted(routed - {{event.key for event in profile.key_averages()}}))
"""
    # On the CPU stock torch makes its dropout from others.
    assert run_python("-c", script) == "['aten::native_dropout']\n"


def test_the_benchmark_times_no_row_by_the_clock_after_the_profiler_has_run():
    benchmark = runpy.run_path(ROOT / "benchmarks/case.py")
    clocked, profiled = (
        benchmark["Case"]("small", "portable", work, list, {}, in_kernels=work == "profiled")
        for work in ("clocked", "profiled")
    )
    fair = [clocked, clocked, profiled, profiled]
    assert list(benchmark["with_order_checked"](fair)) == fair
    with pytest.raises(ValueError, match="'clocked' must come before"):
        list(benchmark["with_order_checked"]([*fair, clocked]))
