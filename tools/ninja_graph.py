"""Compiles and links with ninja, in one graph, so that no core waits between libraries.

An object's name holds a hash of its unit and its command. Builds for different torches can then
share a folder, and each finds there the objects that another has made with the same command.
"""

import hashlib
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from toolchain import stop

_RULES = """\
rule compile
  command = $command_line -MD -MF $out.d -c $in -o $out
  depfile = $out.d
rule link
  command = $command_line
"""


def write_if_changed(path: Path, text: str) -> None:
    """An unchanged file keeps its date, so that ninja compiles nothing for its sake."""
    if not path.exists() or path.read_text("latin-1") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "latin-1")


def _escaped(text: object) -> str:
    return str(text).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


class Graph:
    """Add the units from the longest to the shortest, and then the links."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lines = [f"builddir = {_escaped(folder)}", _RULES]
        self.objects: list[Path] = []

    def _add(self, rule: str, output: Path, inputs: list[Path | str], command: list[str]) -> None:
        self.lines.append(f"build {_escaped(output)}: {rule} {' '.join(map(_escaped, inputs))}")
        self.lines.append(f"  command_line = {_escaped(shlex.join(command))}")

    def compile(self, name: str, unit: str, command: list[str]) -> Path:
        """Returns the object. ``name`` ends in .cpp or .cu."""
        digest = hashlib.sha256(repr((unit, command)).encode()).hexdigest()[:12]
        source = self.folder / f"{digest}_{name}"
        write_if_changed(source, unit)
        self.objects.append(source.with_suffix(".o"))
        self._add("compile", self.objects[-1], [source], command)
        return self.objects[-1]

    def link(self, output: Path, compiler: str, inputs: list[Path], flags: list[str]) -> None:
        # ninja starts the longest chain of steps first, and takes equal chains in the order added.
        # Waiting for every object makes them equal, so that no long unit is left to run alone.
        command = [compiler, *map(str, inputs), *flags, "-o", str(output)]
        self._add("link", output, [*inputs, "||", *self.objects], command)

    def run(self, jobs: int | None) -> None:
        """With None, ninja chooses how many steps run at once."""
        # A build without isolation may run in an environment that is not active.
        path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        if not (ninja := shutil.which("ninja", path=path)):
            stop("there is no ninja on the PATH.", "Install it (pip install ninja).")
        (plan := self.folder / "build.ninja").write_text("\n".join([*self.lines, ""]))
        if (
            subprocess.run([ninja, "-f", str(plan), *([f"-j{jobs}"] if jobs else [])]).returncode
            != 0
        ):
            stop("the compiler has failed.")
