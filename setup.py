"""Compile csrc/ against the installed torch, with the CUDA kernels if torch and nvcc allow."""

import re
import sys
from pathlib import Path

import torch
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.append("tools")
import shared_libraries
import toolchain


def binding_name(has_kernels: bool) -> str:
    """The name holds the torch version, so that the package loads only a library that fits."""
    version = f"{torch.__version__}_cuda" if has_kernels else torch.__version__.partition("+")[0]
    return "_paddle_rng_" + re.sub(r"\W", "_", version)


def main() -> None:
    toolchain.check_host()
    toolchain.check_torch()
    toolkit, reason = toolchain.choose_toolkit()
    binding = binding_name(has_kernels=toolkit is not None)
    operators = f"lib{binding.lstrip('_')}"

    class Build(build_ext):
        def get_ext_filename(self, fullname: str) -> str:
            return f"{fullname}.so" if fullname == operators else super().get_ext_filename(fullname)

        def build_extensions(self) -> None:
            kind, architectures = "for the CPU only", ""
            if toolkit:
                toolkit.check()
                cards = map(torch.cuda.get_device_capability, range(torch.cuda.device_count()))
                architectures = toolkit.architectures(list(cards))
                kind = f"with CUDA kernels for {architectures}"
            print(f"paddle_rng: building {kind}, because {reason}", flush=True)
            paths = [Path(self.get_ext_fullpath(name)) for name in (operators, binding)]
            shared_libraries.build(paths[0], paths[1], toolkit, architectures)

    setup(
        ext_modules=[Extension(name, sources=[]) for name in (operators, binding)],
        cmdclass={"build_ext": Build},
        options={"build": {"build_base": f"build/{binding}"}},
    )


main()
