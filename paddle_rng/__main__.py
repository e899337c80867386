"""Runs a script or a module with torch taken over, as if pr.take_over_torch() were its first line.

python -m paddle_rng train.py --its --arguments
python -m paddle_rng -m package.module --its --arguments
torchrun --nproc-per-node 2 -m paddle_rng train.py
"""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from ._take_over.switch import take_over_torch
from ._torch_private.functions import standing_in

_for_the_process = ExitStack()


def _is_relaunch(command: Any) -> bool:
    if not isinstance(command, list) or len(command) < 2 or command[0] != sys.executable:
        return False
    program = sys.modules["__main__"]
    is_its_module = program.__spec__ is not None and command[1:3] == ["-m", program.__spec__.name]
    return is_its_module or os.path.abspath(command[1]) == program.__file__


def _start_process(
    start: Callable[..., None], process: Any, args: Any, *rest: Any, **options: Any
) -> None:
    """Lightning starts its other ranks by running the program again. This takes them over too."""
    if _is_relaunch(args):
        args = [args[0], "-m", __package__, *args[1:]]
    start(process, args, *rest, **options)


def _runnable(name: str) -> Any:
    """The spec of a module, or of a package's __main__."""
    spec = find_spec(name)
    if spec is None:
        sys.exit(f"paddle_rng cannot find the module {name!r}")
    return spec if spec.submodule_search_locations is None else _runnable(f"{name}.__main__")


def main(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    program = arguments[is_module:]
    if program[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return
    if not program or program[0].startswith("-"):
        sys.exit(f"paddle_rng needs a script, or -m and a module.\n\n{__doc__}")
    if not is_module and not os.path.isfile(program[0]):
        sys.exit(f"paddle_rng cannot find the script {program[0]!r}")
    take_over_torch()
    module = ModuleType("__main__")
    if is_module:
        spec = module.__spec__ = _runnable(program[0])
        loader, module.__file__, module.__package__ = spec.loader, spec.origin, spec.parent
        sys.argv, code = [spec.origin, *program[1:]], loader.get_code(spec.name)
    else:
        module.__file__ = os.path.abspath(program[0])
        sys.argv, sys.path[0] = program, os.path.dirname(os.path.realpath(program[0]))
        code = compile(Path(program[0]).read_bytes(), module.__file__, "exec", dont_inherit=True)
    _for_the_process.enter_context(standing_in(subprocess.Popen, "__init__", _start_process))
    # runpy would take the module away again, before threads and exit handlers can pickle from it.
    sys.modules["__main__"] = module
    exec(code, vars(module))


if __name__ == "__main__":
    main(sys.argv[1:])
