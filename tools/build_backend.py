"""setuptools' build backend, made to compile against the torch that is already installed.

pip hides the target environment from a build, and would fetch a second, perhaps different, torch.
It does run the backend with the target's interpreter, which can say where its packages are.
"""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from typing import Any

from setuptools.build_meta import *  # noqa: F403

_PATHS_IF_TORCH = """
import importlib.util, json, sys
print(json.dumps(sys.path[1:] if importlib.util.find_spec("torch") else []))
"""


def _expose_installed_torch() -> None:
    hiding = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {name: value for name, value in os.environ.items() if name not in hiding}
    output = subprocess.check_output([sys.executable, "-c", _PATHS_IF_TORCH], env=environment)
    sys.path += json.loads(output.splitlines()[-1])


if not find_spec("torch"):
    _expose_installed_torch()


def _missing_torch(config_settings: Any = None) -> list[str]:
    return [] if find_spec("torch") else ["torch>=2.11"]


get_requires_for_build_wheel = _missing_torch
get_requires_for_build_sdist = _missing_torch
get_requires_for_build_editable = _missing_torch
