"""The compilers and their flags. It says what is missing before anything is compiled.

`python tools/toolchain.py` checks all that does not depend on torch.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from architectures import KNOWN_TO_EVERY_NVCC, Card, choose

OLDEST_TORCH = "2.11"
MACHINES = {"Linux": ("x86_64", "aarch64"), "Darwin": ("arm64",)}
WITHOUT_KERNELS = "For a build without CUDA kernels, set CUDA_HOME=none."

HOST_FLAGS = [
    "-std=c++20",
    "-O3",
    "-fPIC",
    "-DNDEBUG",
    "-fwrapv",
    # The streams are defined to the last bit, so no multiply-add may be fused unasked.
    "-ffp-contract=off",
    # These two change no result, and let loops with sqrt and selections vectorise.
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fvisibility=hidden",
    # These three shorten the calls within and out of a shared library, which a small draw feels.
    "-fvisibility-inlines-hidden",
    "-fno-semantic-interposition",
    "-fno-plt",
    # macOS declares lgamma_r only with this.
    "-D_REENTRANT",
    "-Wall",
    # GCC 12 says the first two of its own intrinsics and of torch's headers. clang lacks one.
    "-Wno-maybe-uninitialized",
    "-Wno-unused-but-set-variable",
    "-Wno-unknown-warning-option",
    "-Werror=switch",
]
NVCC_FLAGS = [
    "-std=c++20",
    "-O3",
    "--expt-relaxed-constexpr",
    "-Xcompiler=-fPIC,-ffp-contract=off,-fvisibility=hidden",
]

# What the code uses that g++ 12 and clang 16 were the first to have.
_LANGUAGE_PROBE = """
#include <algorithm>
#include <bit>
#include <span>
using Pair = int __attribute__((vector_size(8)));
int probe(std::span<int> all, Pair pair) {
  struct { int first, second; } both = {std::bit_cast<int>(1.f), 2};
  const auto [first, second] = both;
  return [&] { return first + second; }() + std::ranges::count(all, 0) +
         __builtin_shufflevector(pair, pair, 1, 0)[0];
}
"""


def stop(*lines: str) -> NoReturn:
    sys.exit("\n".join(f"paddle_rng: {line}" for line in lines))


def host_compiler() -> str:
    return os.environ.get("CXX") or "c++"


def _first_error(command: list[str], source: str, suffix: str) -> str | None:
    """None if the source compiles."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"probe{suffix}").write_text(source)
        command = [*command, "-std=c++20", "-c", f"probe{suffix}"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if run.returncode == 0:
        return None
    lines = run.stderr.splitlines() or [f"exit status {run.returncode}"]
    return next((line for line in lines if "error" in line), lines[-1]).strip()


def check_host() -> None:
    if platform.machine() not in MACHINES.get(platform.system(), ()) or sys.maxsize < 2**32:
        stop(
            f"{platform.system()} on {platform.machine()} is not supported.",
            "It needs a 64-bit Python on Linux (x86-64 or Arm) or on an Apple silicon Mac.",
            "On Windows, use WSL.",
        )
    compiler = host_compiler()
    cure = (
        "Install g++ 12 or clang 16, or later (apt install g++), or set CXX to one, with no flags."
    )
    if not shutil.which(compiler):
        stop(f"there is no C++ compiler: {compiler!r} is not on the PATH.", cure)
    if error := _first_error([compiler], _LANGUAGE_PROBE, ".cpp"):
        stop(f"{compiler} cannot compile the C++20 that this needs: {error}", cure)
    if not (header := Path(sysconfig.get_path("include"), "Python.h")).exists():
        package = f"python{sysconfig.get_python_version()}"
        stop(
            f"Python's headers are missing: there is no {header}.",
            f"Install them (apt install {package}-dev, or dnf install {package}-devel).",
        )


def check_torch() -> None:
    import torch

    if torch.__version__ < f"{OLDEST_TORCH}.dev0":  # It compares as a version.
        stop(
            f"this needs torch {OLDEST_TORCH} or later, but torch {torch.__version__} is here.",
            "It has been left as it is. Upgrade it first (pip install --upgrade torch).",
        )


def _from_wheels(pattern: str) -> list[Path]:
    return [path for entry in sys.path for path in Path(entry).glob(f"nvidia/{pattern}")]


@dataclass(frozen=True)
class Toolkit:
    """An installation of CUDA: the system's, conda's or PyPI's."""

    home: Path
    version: str
    known_cards: frozenset[Card] = KNOWN_TO_EVERY_NVCC

    @property
    def nvcc(self) -> str:
        return str(self.home / "bin/nvcc")

    @property
    def major(self) -> str:
        return self.version.partition(".")[0]

    @property
    def curand_package(self) -> str:
        return "nvidia-curand-cu12" if self.major == "12" else "nvidia-curand==10.4.*"

    def _error_in(self, source: str) -> str | None:
        return _first_error([self.nvcc, "-M", "-ccbin", host_compiler()], source, ".cu")

    def has_curand(self) -> bool:
        return self._error_in("#include <curand_kernel.h>") is None

    def curand_from_wheel(self) -> list[Path]:
        """cuRAND's headers, which a small toolkit lacks."""
        return _from_wheels(f"{'curand' if self.major == '12' else 'cu13'}/include/curand*.h")

    def check(self) -> None:
        if error := self._error_in("#include <cub/version.cuh>\n#include <cuda_fp16.h>"):
            stop(
                f"{self.nvcc} does not work with {host_compiler()}: {error}",
                "It needs the cudart and CCCL headers, and a CXX that it supports.",
                WITHOUT_KERNELS,
            )
        if not self.has_curand() and not self.curand_from_wheel():
            stop(
                f"CUDA {self.version} in {self.home} lacks cuRAND's headers.",
                f'Install them (pip install "{self.curand_package}").',
                WITHOUT_KERNELS,
            )

    def architectures(self, cards: list[Card]) -> str:
        """What to compile for, given the visible cards, in the form of TORCH_CUDA_ARCH_LIST."""
        try:
            return choose(os.environ.get("TORCH_CUDA_ARCH_LIST", ""), cards, self.known_cards)
        except ValueError as error:
            stop(
                f"with CUDA {self.version}, {error}.",
                "TORCH_CUDA_ARCH_LIST names the cards to build for, as in '8.0 9.0+PTX'.",
                WITHOUT_KERNELS,
            )


def _output_of(*command: str) -> str:
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def toolkits() -> Iterator[Toolkit]:
    """The one in CUDA_HOME if that is set; otherwise those on the PATH, from PyPI, and usual."""
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        programs = [Path(home, "bin/nvcc")]
    else:
        programs = [Path("nvcc"), *_from_wheels("*/bin/nvcc"), Path("/usr/local/cuda/bin/nvcc")]
    for nvcc in filter(None, map(shutil.which, programs)):
        # Ask nvcc where it lies, because this one may be a link or a wrapper script.
        plan = _output_of(nvcc, "--dryrun", "-ccbin", host_compiler(), "-c", "none.cu")
        here = re.search(r"^#\$ _HERE_=(.+)$", plan, re.MULTILINE)
        if version := re.search(r"release (\d+\.\d+)", _output_of(nvcc, "--version")):
            codes = re.findall(r"sm_(\d+)", _output_of(nvcc, "--list-gpu-code"))
            yield Toolkit(
                Path(here[1] if here else Path(nvcc).parent).resolve().parent,
                version[1],
                frozenset(divmod(int(code), 10) for code in codes),
            )


def choose_toolkit() -> tuple[Toolkit | None, str]:
    """The toolkit that fits the installed torch, or None for a CPU build; and why."""
    import torch

    name = f"torch {torch.__version__}"
    if torch.version.hip:
        return None, f"{name} is for AMD cards, which get the CPU's numbers copied over"
    if not torch.version.cuda:
        return None, f"{name} has no CUDA"
    if os.environ.get("CUDA_HOME") == "none":
        return None, "CUDA_HOME is none"
    major, found = torch.version.cuda.partition(".")[0], list(toolkits())
    for toolkit in found:
        if toolkit.major == major:
            return toolkit, f"{name} has CUDA {major}, and {toolkit.nvcc} is {toolkit.version}"
    seen = " and ".join(dict.fromkeys(f"{each.nvcc} is {each.version}" for each in found))
    return None, f"{name} needs an nvcc of CUDA {major}, but {seen or 'none was found'}"


if __name__ == "__main__":
    check_host()
