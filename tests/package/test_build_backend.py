"""The build looks for torch in the environment that uv installs into. uv itself is the oracle."""

import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from build_backend import _interpreters

uv = pytest.importorskip("uv")

PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\n'
CONDAS_BASE = {"CONDA_PREFIX": "{other}", "CONDA_DEFAULT_ENV": "base"}
CONDAS_OTHER = {"CONDA_PREFIX": "{other}", "CONDA_DEFAULT_ENV": "other"}
# name: uv's arguments, the variables that are set, and the folder in which it runs.
CASES = {
    "pip": ("pip install", {}, "app"),
    "pip below the folder with .venv": ("pip install", {}, "app/src"),
    "pip in a venv": ("pip install", {"VIRTUAL_ENV": "{other}"}, "app"),
    "pip in conda's base": ("pip install", CONDAS_BASE, "app"),
    "pip in conda's root": ("pip install", CONDAS_OTHER | {"_CONDA_ROOT": "{other}"}, "app"),
    "pip in a conda environment": ("pip install", CONDAS_OTHER, "app"),
    "pip with a project's variable": ("pip install", {"UV_PROJECT_ENVIRONMENT": "{other}"}, "app"),
    "pip with --python": ("pip install --python {other}", {}, "app"),
    "pip not in the system": (
        "pip install",
        {"UV_SYSTEM_PYTHON": "0", "PATH": "{other}/bin"},
        "app",
    ),
    "add in a venv": ("add", {"VIRTUAL_ENV": "{other}"}, "app"),
    "add in a conda environment": ("add", CONDAS_OTHER, "app"),
    "add with --active": ("add --active", {"VIRTUAL_ENV": "{other}"}, "app"),
    "add with its variable": ("add", {"UV_PROJECT_ENVIRONMENT": "../other"}, "app/src"),
    "add with --project": ("add --project app", {}, "."),
}


def empty_wheel(folder):
    with zipfile.ZipFile(path := folder / "probe-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            "probe-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: probe\nVersion: 1"
        )
        wheel.writestr("probe-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("probe-1.dist-info/RECORD", "")
    return path


@pytest.mark.parametrize("case", CASES)
def test_the_backend_looks_where_uv_installs(case, tmp_path):
    for prefix in "app/.venv", "other":
        venv.create(tmp_path / prefix, symlinks=True)
    (tmp_path / "app/src").mkdir()
    (tmp_path / "app/pyproject.toml").write_text(PROJECT)
    arguments, variables, folder = CASES[case]
    other, folder = tmp_path / "other", tmp_path / folder
    environment = {"PATH": os.defpath, "HOME": str(tmp_path), "UV_OFFLINE": "1"}
    environment |= {name: text.format(other=other) for name, text in variables.items()}
    command = [uv.find_uv_bin(), *(word.format(other=other) for word in arguments.split())]
    command.append(str(empty_wheel(tmp_path)))

    chosen = next(filter(Path.is_file, _interpreters(command, environment, folder)))
    subprocess.run(command, env=environment, cwd=folder, check=True)
    assert list(chosen.parents[1].glob("lib/*/site-packages/probe-1.dist-info"))


def test_pip_installs_into_its_own_python(tmp_path):
    command = [sys.executable, "-m", "pip", "install", "."]
    assert next(_interpreters(command, {"VIRTUAL_ENV": "/none"}, tmp_path)) == Path(sys.executable)
