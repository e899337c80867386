"""setuptools' build backend, made to compile against the torch that is already installed.

An installer hides the target environment from a build, which would then fetch a second, perhaps
different, torch. So this asks the target's interpreter where its packages are.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from setuptools.build_meta import *  # noqa: F403
from toolchain import OLDEST_TORCH, check_host, check_torch, toolkits

_PATHS_IF_TORCH = """
import importlib.util, json, os, sys
usable = importlib.util.find_spec("torch") and sys.implementation.cache_tag == sys.argv[1]
print(json.dumps([os.path.abspath(entry) for entry in sys.path[1:]] if usable else []))
"""


def _is_base_of_conda(environment: dict[str, str]) -> bool:
    """conda activates its base in every shell, so uv does not take that for the user's choice."""
    prefix, name = environment.get("CONDA_PREFIX", ""), environment.get("CONDA_DEFAULT_ENV")
    if prefix == environment.get("_CONDA_ROOT"):
        return True
    # Any other environment is named after its folder, or by its whole path. pixi has no base.
    is_pixis = Path(prefix, "conda-meta/pixi").is_file()
    return not is_pixis and name not in (None, prefix, Path(prefix).name)


def _interpreters(command: list[str], environment: dict[str, str], folder: Path) -> Iterator[Path]:
    """Where an installer may be installing. pip runs in its target; uv looks in this order."""

    def on_path(program: str) -> Path:
        return folder / (shutil.which(program, path=environment.get("PATH")) or program)

    def named_by(*variables: str) -> list[Path]:
        return [folder / environment[name] for name in variables if environment.get(name)]

    def nearest(start: Path, name: str) -> list[Path]:
        return [each / name for each in (start, *start.parents)]

    if Path(command[0]).name.startswith("python"):
        yield on_path(command[0])
    options = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    options.add_argument("-p", "--python", default=environment.get("UV_PYTHON"))
    options.add_argument("--project", default=environment.get("UV_PROJECT", "."))
    options.add_argument("--active", action="store_true")
    is_system = environment.get("UV_SYSTEM_PYTHON", "").lower() in (
        "1",
        "y",
        "yes",
        "t",
        "true",
        "on",
    )
    options.add_argument("--system", action=argparse.BooleanOptionalAction, default=is_system)
    given, rest = options.parse_known_args(command[1:])

    if "pip" in rest:
        if given.python:
            yield from (on_path(given.python), folder / given.python / "bin/python3")
        if given.system:
            yield on_path("python3")
        conda = [] if _is_base_of_conda(environment) else ["CONDA_PREFIX"]
        prefixes = named_by("VIRTUAL_ENV", *conda) + nearest(folder, ".venv")
    else:  # A project's commands, such as `uv add`, pass over an active environment unless told.
        prefixes = named_by("VIRTUAL_ENV") if given.active else []
        own = environment.get("UV_PROJECT_ENVIRONMENT") or ".venv"
        prefixes += nearest((folder / given.project).resolve(), own)
    yield from (prefix / "bin/python3" for prefix in prefixes)


def _expose_installed_torch() -> None:
    import psutil  # A build without isolation has torch, and so does not need this.

    # Our own PYTHONPATH, VIRTUAL_ENV and working folder are the isolated build's.
    installer = psutil.Process().parent()
    assert installer is not None
    environment, folder = installer.environ(), Path(installer.cwd())
    found = filter(Path.is_file, _interpreters(installer.cmdline(), environment, folder))
    if python := next(found, None):
        question = [str(python), "-c", _PATHS_IF_TORCH, sys.implementation.cache_tag]
        answer = subprocess.check_output(question, env=environment, cwd=folder)
        sys.path += json.loads(answer.splitlines()[-1])


if not find_spec("torch"):
    _expose_installed_torch()


def _missing_packages(config_settings: Any = None) -> list[str]:
    check_host()
    if find_spec("torch"):
        check_torch()
        import torch

        needed, major = [], (torch.version.cuda or "").partition(".")[0]
        toolkit = next((each for each in toolkits() if each.major == major), None)
    else:
        needed, toolkit = [f"torch>={OLDEST_TORCH}"], next(toolkits(), None)
    if toolkit and not toolkit.has_curand() and not toolkit.curand_from_wheel():
        needed.append(toolkit.curand_package)
    return needed


get_requires_for_build_wheel = _missing_packages
get_requires_for_build_sdist = _missing_packages
get_requires_for_build_editable = _missing_packages
