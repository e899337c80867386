"""The command that builds this package again, from where it came, for the torch in use."""

import json
import os
import shlex
import sys
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch


def _installation() -> tuple[str, dict[str, Any]]:
    """The installer's name, and its record of the source (PEP 610)."""
    for distribution in distributions(name="paddle_rng"):
        if installer := distribution.read_text("INSTALLER"):
            return installer.strip(), json.loads(distribution.read_text("direct_url.json") or "{}")
    return "pip", {"url": Path(__file__).parents[2].as_uri(), "dir_info": {}}


def _requirement(origin: dict[str, Any]) -> list[str]:
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return ["--editable", url] if origin.get("dir_info", {}).get("editable") else [url]


def misfit_message() -> str:
    installer, origin = _installation()
    if installer == "uv":
        command = ["uv", "pip", "install", "--no-cache", "--python", sys.executable]
    else:
        command = [sys.executable, "-m", "pip", "install", "--no-cache-dir"]
    if path := os.environ.get("PYTHONPATH"):
        command = ["env", f"PYTHONPATH={path}", *command]
    command += ["--force-reinstall", "--no-deps"]

    problem = f"paddle_rng has no library built for torch {torch.__version__}"
    if not origin or origin["url"].endswith(".whl"):
        return (
            f"{problem}: it came from a wheel, which serves one version of torch. In a checkout or "
            f"an unpacked sdist of paddle_rng, run\n    {shlex.join([*command, '.'])}"
        )
    return f"{problem}. To build one, run\n    {shlex.join(command + _requirement(origin))}"
