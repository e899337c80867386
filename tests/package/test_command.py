"""python -m paddle_rng gives a program what it would have with pr.take_over_torch() on top."""

import pytest
from support import run_python

PROGRAM = """
import atexit, pickle, subprocess, sys, torch
from torch.utils.data import DataLoader
import neighbour

def draw(_):
    return torch.rand(2).tolist()

if __name__ == "__main__":
    atexit.register(lambda: pickle.dumps(draw) and print('saved'))
    torch.manual_seed(1)
    print(sys.argv[1:], torch.nn.Dropout()(torch.randn(4)), flush=True)
    if "--workers" in sys.argv:
        options = {"num_workers": 1, "multiprocessing_context": "spawn", "collate_fn": draw}
        print(list(DataLoader(range(2), **options)), flush=True)
    if "--again" in sys.argv:  # As Lightning starts its other ranks.
        start = ["-m", __spec__.name] if __spec__ else [sys.argv[0]]
        subprocess.run([sys.executable, *start, "second"], check=True)
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "neighbour.py").touch()
    (tmp_path / "plain.py").write_text(PROGRAM)
    (tmp_path / "edited.py").write_text(f"import paddle_rng as pr; pr.take_over_torch(){PROGRAM}")
    return tmp_path


def test_a_script(folder):
    arguments = "-m", "--help", "two words"
    expected = run_python(folder / "edited.py", *arguments)
    assert run_python("-m", "paddle_rng", folder / "plain.py", *arguments) == expected


@pytest.mark.slow
def test_modules_workers_and_other_ranks(folder, monkeypatch):
    arguments = "--workers", "--again"
    expected = run_python(folder / "edited.py", *arguments)
    assert (
        len(expected.splitlines()) == 5 and run_python(folder / "plain.py", *arguments) != expected
    )
    assert run_python("-m", "paddle_rng", folder / "plain.py", *arguments) == expected
    monkeypatch.chdir(folder)
    assert run_python("-m", "paddle_rng", "-m", "plain", *arguments) == expected
    torchrun = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2
    lines = run_python(*torchrun, "-m", "paddle_rng", "plain.py", "second")
    assert lines.count(expected.splitlines()[2].partition(" ")[2]) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"), [([], "needs a script"), (["absent.py"], "cannot find.*absent.py")]
)
def test_bad_arguments(arguments, message):
    with pytest.raises(AssertionError, match=message):
        run_python("-m", "paddle_rng", *arguments)
