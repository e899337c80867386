"""Compile csrc/ against the installed torch, with the CUDA kernels if torch and nvcc allow."""

import os
import re
import shlex
import sys
from pathlib import Path

import torch
from setuptools import Extension, setup

sys.path.append("tools")
import jump_table
import toolchain
from distribution_sources import distribution_sources
from toolchain import HOST_FLAGS, NVCC_FLAGS

GENERATED = Path("build", "generated")


def generate(name: str, text: str) -> str:
    """Write a source file, but keep its date if it is unchanged, so that ninja can skip it."""
    path = GENERATED / name
    if not path.exists() or path.read_text("latin-1") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "latin-1")
    return path.as_posix()


def sources(suffix: str) -> list[str]:
    """A folder that uses tensors is one .cpp file, as torch's headers take ten seconds."""
    paths = sorted(Path("csrc").rglob(f"*{suffix}"))
    joined = []
    for folder in ("torch", "python") if suffix == ".cpp" else ():
        inside = [path for path in paths if path.parts[1] == folder]
        includes = "".join(f'#include "{Path(*path.parts[1:]).as_posix()}"\n' for path in inside)
        joined.append(generate(f"all_{folder}.cpp", includes))
        paths = [path for path in paths if path not in inside]
    made = distribution_sources().items()
    apart = [generate(name, text) for name, text in made if name.endswith(suffix)]
    return joined + apart + [path.as_posix() for path in paths]


def library_name(version: str) -> str:
    """The name holds the torch version: paddle_rng/_library.py loads only one that fits."""
    return "_paddle_rng_" + re.sub(r"\W", "_", version)


def cpu_library() -> Extension:
    from torch.utils.cpp_extension import CppExtension

    name = library_name(torch.__version__.partition("+")[0])
    library: Extension = CppExtension(name, sources(".cpp"), extra_compile_args=HOST_FLAGS)
    return library


def cuda_library(toolkit: toolchain.Toolkit) -> Extension:
    toolkit.check()
    cards = list(map(torch.cuda.get_device_capability, range(torch.cuda.device_count())))
    os.environ["TORCH_CUDA_ARCH_LIST"] = toolkit.architectures(cards)
    os.environ["CUDA_HOME"] = str(toolkit.home)  # cpp_extension reads it when it is imported.
    os.environ.setdefault("PYTORCH_NVCC", shlex.quote(toolkit.nvcc))  # torch 2.11 does not quote.
    from torch.utils.cpp_extension import CUDAExtension

    generate("jump_table.inc", jump_table.source())
    library: Extension = CUDAExtension(
        library_name(torch.__version__) + "_cuda",
        sources(".cpp") + sources(".cu"),
        define_macros=[("PADDLE_RNG_WITH_CUDA", None)],
        extra_compile_args={"cxx": HOST_FLAGS, "nvcc": NVCC_FLAGS},
    )
    # PyPI's toolkit has no libcudart.so, only the file with the version.
    library.libraries[library.libraries.index("cudart")] = f":libcudart.so.{toolkit.major}"
    if not toolkit.has_curand():
        # Copied, because the wheel's folder also has runtime headers, of another version.
        folder = f"curand{toolkit.major}"
        for header in toolkit.curand_from_wheel():
            generate(f"{folder}/{header.name}", header.read_text("latin-1"))
        library.include_dirs.append(str(GENERATED.resolve() / folder))
    return library


def main() -> None:
    toolchain.check_host()
    toolchain.check_torch()
    # Otherwise the link and nvcc would each take another compiler, which may not be there.
    os.environ["CC"] = os.environ["CXX"] = toolchain.host_compiler()
    toolkit, reason = toolchain.choose_toolkit()
    library = cuda_library(toolkit) if toolkit else cpu_library()
    library.include_dirs[:0] = [str(Path("csrc").resolve()), str(GENERATED.resolve())]
    library.depends = [path.as_posix() for path in Path("csrc").rglob("*.*")]
    kind = "with CUDA kernels" if toolkit else "for the CPU only"

    from torch.utils.cpp_extension import BuildExtension

    class AnnouncedBuild(BuildExtension):
        def run(self) -> None:
            print(f"paddle_rng: building {kind}, because {reason}", flush=True)
            super().run()

    setup(
        ext_modules=[library],
        cmdclass={"build_ext": AnnouncedBuild},
        options={"build": {"build_base": f"build/{library.name}"}},
    )


main()
