"""Runs a script or a module with torch taken over, as if pr.take_over_torch() were its first line.

python -m paddle_rng train.py --its --arguments
python -m paddle_rng -m package.module --its --arguments
torchrun --nproc-per-node 2 -m paddle_rng train.py
"""

import os
import runpy
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from ._take_over.switch import take_over_torch
from ._torch_private.functions import standing_in


def _is_relaunch(command: Any, script: str) -> bool:
    if not isinstance(command, list) or len(command) < 2 or command[0] != sys.executable:
        return False
    spec = sys.modules["__main__"].__spec__
    return command[1] == script or (spec is not None and command[1:3] == ["-m", spec.name])


def _start_process(
    script: str, start: Callable[..., None], process: Any, args: Any, *rest: Any, **options: Any
) -> None:
    """Lightning starts its other ranks by running the program again. They must match this one."""
    if _is_relaunch(args, script):
        args = [args[0], "-m", __package__, *args[1:]]
    start(process, args, *rest, **options)


def main(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    program = arguments[is_module:]
    if program[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return
    if not program or program[0].startswith("-"):
        sys.exit(f"paddle_rng needs a script, or -m and a module.\n\n{__doc__}")
    if not is_module and not os.path.exists(program[0]):
        sys.exit(f"paddle_rng cannot find the script {program[0]!r}")
    take_over_torch()
    sys.argv = program
    script = os.path.abspath(program[0])
    with standing_in(subprocess.Popen, "__init__", partial(_start_process, script)):
        if is_module:
            runpy.run_module(program[0], run_name="__main__", alter_sys=True)
        else:
            sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
