"""What is compiled, with which flags, into the two shared libraries.

The *operators* are csrc/core and csrc/torch, and need no Python. The *binding* is csrc/python, the
extension module, which loads them. No command for csrc/core mentions torch, so one set of its
objects serves every torch.
"""

import os
import shlex
import sys
import sysconfig
from pathlib import Path

import compile_units as units
import jump_table
import torch
from architectures import gencode_flags
from ninja_graph import Graph, write_if_changed
from toolchain import HOST_FLAGS, NVCC_FLAGS, Toolkit, host_compiler, stop
from torch.utils.cpp_extension import include_paths, library_paths

OBJECTS = Path("build", "objects")
IS_MAC = sys.platform == "darwin"


def _users_flags(*variables: str) -> list[str]:
    flags = []
    for name in variables:
        try:
            flags += shlex.split(os.environ.get(name, ""))
        except ValueError as error:
            stop(f"{name} must be flags as a shell would read them: {error}.")
    return flags


def _max_jobs() -> int | None:
    if not (asked := os.environ.get("MAX_JOBS")):
        return None
    if not asked.isdecimal() or int(asked) < 1:
        stop(f"MAX_JOBS must be a positive integer, got {asked!r}.")
    return int(asked)


def _cores() -> int:
    """On a cluster, a job may use only a few of its machine's."""
    if sys.platform == "darwin":
        return os.cpu_count() or 1
    return len(os.sched_getaffinity(0))


def _nvcc_command(toolkit: Toolkit, architectures: str) -> list[str]:
    """Also writes the headers that the kernels need and the checkout lacks."""
    headers = OBJECTS / f"cuda_{toolkit.version}"
    write_if_changed(headers / "jump_table.inc", jump_table.source())
    if not toolkit.has_curand():
        # Copied, because the wheel's folder also has runtime headers, of another version.
        for header in toolkit.curand_from_wheel():
            write_if_changed(headers / header.name, header.read_text("latin-1"))
    flags = [*NVCC_FLAGS, *gencode_flags(architectures), "-Icsrc", f"-I{headers}"]
    return [toolkit.nvcc, "-ccbin", host_compiler(), *flags]


def _link_flags(*folders: str) -> list[str]:
    """``folders`` are searched when the library is loaded, and are relative to its own."""
    origin = "@loader_path" if IS_MAC else "$ORIGIN"
    searched = [f"-Wl,-rpath,{origin}/{folder}" for folder in folders]
    torchs = [*(f"-L{path}" for path in library_paths()), "-lc10", "-ltorch", "-ltorch_cpu"]
    return [*_users_flags("LDFLAGS"), "-shared", *searched, *torchs]


def _operators_link_flags(name: str, toolkit: Toolkit | None) -> list[str]:
    own_name = f"-Wl,-install_name,@rpath/{name}" if IS_MAC else f"-Wl,-soname,{name}"
    if not toolkit:
        return [own_name, *_link_flags("torch/lib")]
    runtime = "nvidia/cuda_runtime/lib" if toolkit.major == "12" else "nvidia/cu13/lib"
    flags = [own_name, *_link_flags("torch/lib", runtime), "-lc10_cuda", "-ltorch_cuda"]
    flags += [f"-L{toolkit.home / folder}" for folder in ("lib64", "lib")]
    return [*flags, f"-l:libcudart.so.{toolkit.major}"]  # PyPI's toolkit has no libcudart.so.


def _binding_link_flags() -> list[str]:
    python_comes_at_import = ["-undefined", "dynamic_lookup"] if IS_MAC else []
    return [*_link_flags("."), "-ltorch_python", *python_comes_at_import]


def build(operators: Path, binding: Path, toolkit: Toolkit | None, architectures: str) -> None:
    """Without a toolkit there are no CUDA kernels."""
    jobs, graph = _max_jobs(), Graph(OBJECTS)
    core_units = jobs or _cores()
    objects: list[Path] = []
    cxx = [host_compiler(), *_users_flags("CPPFLAGS", "CFLAGS", "CXXFLAGS"), *HOST_FLAGS, "-Icsrc"]
    with_cuda = f"-DPADDLE_RNG_WITH_CUDA={'true' if toolkit else 'false'}"
    with_torch = [with_cuda, "-Ipaddle_rng/include", *(f"-I{path}" for path in include_paths())]

    def add(name: str, texts: list[str], command: list[str]) -> None:
        objects.extend(graph.compile(name, text, command) for text in texts)

    # The version is in the name, since an upgraded torch's headers may be older than the object.
    layer = f"torch_{torch.__version__}"
    add(f"{layer}.cpp", ["".join(units.sources_in("torch", ".cpp"))], cxx + with_torch)
    if toolkit:
        nvcc = _nvcc_command(toolkit, architectures)
        add("core.cu", units.dealt(units.core_for_cuda(), core_units), nvcc)
        add(f"{layer}.cu", ["".join(units.sources_in("torch", ".cu"))], nvcc + with_torch)
    with_python = [f"-I{sysconfig.get_path(name)}" for name in ("include", "platinclude")]
    with_python.append(f"-DPADDLE_RNG_MODULE_NAME={binding.name.partition('.')[0]}")
    binding_object = graph.compile(
        f"binding_{layer}.cpp",
        "".join(units.sources_in("python", ".cpp")),
        cxx + with_torch + with_python,
    )
    add("core.cpp", units.dealt(units.core_for_cpu(), core_units), cxx)
    add("table.cpp", [units.distribution_table()], [*cxx, with_cuda])

    graph.link(operators, host_compiler(), objects, _operators_link_flags(operators.name, toolkit))
    graph.link(binding, host_compiler(), [binding_object, operators], _binding_link_flags())
    graph.run(jobs)
