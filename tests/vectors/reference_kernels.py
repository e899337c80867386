"""Compiles reference_kernels.cu and calls it on torch tensors."""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch.utils.cpp_extension import CUDA_HOME


def wheel_header_flags():
    """cuRAND's headers come with torch's NVIDIA wheels. The toolkit's own are preferred."""
    pattern = "nvidia/*/include/curand_kernel.h"
    headers = [header for entry in sys.path for header in Path(entry).glob(pattern)]
    return [f"-Xcompiler=-idirafter,{header.parent}" for header in headers[:1]]


class ReferenceKernels:
    def __init__(self, architecture="native"):
        nvcc = f"{CUDA_HOME}/bin/nvcc" if CUDA_HOME else "nvcc"
        flags = ["-O2", "-std=c++17", f"-arch={architecture}", "-shared", "-Xcompiler=-fPIC"]
        source = Path(__file__).with_suffix(".cu")
        with tempfile.TemporaryDirectory() as folder:
            library = f"{folder}/reference_kernels.so"
            subprocess.run([nvcc, *flags, *wheel_header_flags(), source, "-o", library], check=True)
            self._library = ctypes.CDLL(library)

    def _fill(self, name, out, *scalars):
        if out.is_cuda:
            torch.cuda.synchronize()
        arguments = [
            ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value)
            for value in (out.numel(), *scalars)
        ]
        if error := getattr(self._library, name)(ctypes.c_void_p(out.data_ptr()), *arguments):
            raise RuntimeError(f"{name} failed with CUDA error {error}")
        return out

    def _fill_gaussian(self, name, shape, dtype, mean, std, *source):
        is_double = dtype == torch.float64
        out = torch.empty(shape, dtype=dtype if is_double else torch.float32, device="cuda")
        return self._fill(name, out, is_double, mean, std, *source).to(dtype)

    def gaussian(self, shape, dtype, mean, std, seed, offset, threads):
        mean, std = torch.tensor([mean, std], dtype=torch.float32).tolist()
        return self._fill_gaussian("gaussian", shape, dtype, mean, std, seed, offset, threads)

    def seeded_gaussian(self, shape, dtype, mean, std, seed):
        mean, std = torch.tensor([mean, std], dtype=torch.float32).to(dtype).tolist()
        return self._fill_gaussian("seeded_gaussian", shape, dtype, mean, std, seed)

    def poisson(self, rates, seed, offset):
        """The counts as float64, whatever the dtype of the rates."""
        return self._fill("poisson", rates.to("cuda", torch.float64, copy=True), seed, offset)

    def seeded_randint(self, shape, low, high, seed):
        return self._fill("seeded_randint", torch.empty(shape, dtype=torch.int64), low, high, seed)

    def seeded_randperm(self, n, seed):
        return self._fill("seeded_randperm", torch.empty(n, dtype=torch.int64), seed)
