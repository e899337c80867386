"""CI relies on --passed to leave out nothing but what has passed."""

import pytest
from support import run_python

SUITE = """
import os, pytest

def test_a(): pass

def test_a_library():
    if "LIBRARY" not in os.environ:
        pytest.skip()
"""


@pytest.mark.parametrize("workers", [0, 2])
def test_a_second_run_takes_only_what_the_first_skipped(workers, tmp_path):
    (tmp_path / "test_it.py").write_text(SUITE)
    (record := tmp_path / "passed").touch()
    command = "-m", "pytest", "-p", "passed", "-n", workers, "--rootdir", tmp_path, tmp_path

    run_python(*command, f"--passed={record}")
    assert record.read_text().split() == ["test_it.py::test_a"]
    run_python(*command, f"--passed={record}", LIBRARY="installed")
    assert record.read_text().split() == ["test_it.py::test_a", "test_it.py::test_a_library"]
