"""Compile csrc/ against the installed torch, with the CUDA kernels if torch and nvcc allow."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup

HOST_FLAGS = [
    "-std=c++20",
    "-O3",
    "-g0",
    # The streams are defined to the last bit, so no multiply-add may be fused unasked.
    "-ffp-contract=off",
    # These two change no result, and let loops with sqrt and selections vectorise.
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fvisibility=hidden",
    # GCC 12 says these of its own intrinsics and of torch's headers.
    "-Wno-maybe-uninitialized",
    "-Wno-unused-but-set-variable",
    # Without it at::parallel_for runs on one thread.
    "-fopenmp",
]
# With PTX, for the cards that came later. torch cannot choose where no GPU is visible.
DEFAULT_ARCHITECTURES = "7.5 8.0 9.0+PTX"


def toolkit_home() -> str | None:
    """Ask nvcc itself, because the one on the PATH may be a link or a wrapper script."""
    if not (nvcc := shutil.which("nvcc")):
        return None
    plan = subprocess.run([nvcc, "--dryrun", "-c", "none.cu"], capture_output=True, text=True)
    top = re.search(r"^#\$ TOP=(.+)$", plan.stderr, re.MULTILINE)
    return str(Path(top[1]).resolve()) if top and Path(top[1], "bin/nvcc").exists() else None


# cpp_extension reads this when it is imported.
if "CUDA_HOME" not in os.environ and (home := toolkit_home()):
    os.environ["CUDA_HOME"] = home

import torch  # noqa: E402
from torch.utils import cpp_extension  # noqa: E402

RELEASE = torch.__version__.partition("+")[0]
GENERATED = Path("build", "generated")


def can_build_cuda() -> bool:
    home = cpp_extension.CUDA_HOME
    if not torch.version.cuda or not home or not (nvcc := shutil.which("nvcc", path=f"{home}/bin")):
        return False
    major = torch.version.cuda.partition(".")[0]
    return f"release {major}." in subprocess.check_output([nvcc, "--version"], text=True)


def generate(name: str, text: str) -> str:
    """Write a source file, but keep its date if it is unchanged, so that ninja can skip it."""
    path = GENERATED / name
    if not path.exists() or path.read_text() != text:
        GENERATED.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return path.as_posix()


def host_sources() -> list[str]:
    """Each folder that uses tensors is one file, as torch's headers cost ten seconds each time."""
    paths = sorted(Path("csrc").rglob("*.cpp"))
    joined = []
    for folder in "ops", "python":
        includes = [f'#include "{Path(*p.parts[1:])}"\n' for p in paths if p.parts[1] == folder]
        joined.append(generate(f"all_{folder}.cpp", "".join(includes)))
    return joined + [str(path) for path in paths if path.parts[1] not in ("ops", "python")]


def wheel_header_flags() -> list[str]:
    """cuRAND's headers come with torch's NVIDIA wheels. The toolkit's own are preferred."""
    headers = [
        h for entry in sys.path for h in Path(entry).glob("nvidia/*/include/curand_kernel.h")
    ]
    return [f"-Xcompiler=-idirafter,{header.parent}" for header in headers[:1]]


def library() -> Extension:
    """The name holds the torch version: paddle_rng/_library.py loads only one that fits."""
    with_cuda = can_build_cuda()
    version = torch.__version__ if with_cuda else RELEASE
    name = "_paddle_rng_" + re.sub(r"\W", "_", version) + ("_cuda" if with_cuda else "")
    common = {
        "include_dirs": [str(Path("csrc").resolve()), str(GENERATED.resolve())],
        "depends": [path.as_posix() for path in Path("csrc").rglob("*.*")],
    }
    if not with_cuda:
        cpu: Extension = cpp_extension.CppExtension(
            name, host_sources(), extra_compile_args=HOST_FLAGS, **common
        )
        return cpu

    if not torch.cuda.is_available():
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", DEFAULT_ARCHITECTURES)
    generate("jump_table.inc", runpy.run_path("tools/jump_table.py")["source"]())
    nvcc_flags = ["-Xcompiler=-ffp-contract=off,-fvisibility=hidden", *wheel_header_flags()]
    cuda: Extension = cpp_extension.CUDAExtension(
        name,
        host_sources() + sorted(path.as_posix() for path in Path("csrc").rglob("*.cu")),
        define_macros=[("PADDLE_RNG_WITH_CUDA", None)],
        extra_compile_args={"cxx": HOST_FLAGS, "nvcc": ["-std=c++20", "-O3", *nvcc_flags]},
        **common,
    )
    return cuda


setup(
    ext_modules=[library()],
    cmdclass={"build_ext": cpp_extension.BuildExtension},
    install_requires=[f"torch=={RELEASE}"],
    options={"build": {"build_base": f"build/torch-{torch.__version__}"}},
)
