"""The paddle_hip stream from AMD's own headers, through rocrand_oracle.cpp.

ROCM_PATH names a folder whose include/ has HIP, hipRAND, rocRAND and rocThrust. `.ci/run rocrand`
makes such folders from Debian's packages.
"""

import ctypes
import functools
import math
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .paddle_gpu_model import LOW_HALF, permutation
from .recording import make_input

# A HIP compiler fuses multiplications and additions, so this one must too.
FLAGS = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-w", "-D__HIP_PLATFORM_AMD__"]


class Call(ctypes.Structure):
    _fields_ = (
        ("values", ctypes.c_void_p),
        ("count", ctypes.c_int64),
        ("seed", ctypes.c_uint64),
        ("offset", ctypes.c_uint64),
        ("threads", ctypes.c_int64),
        ("is_double", ctypes.c_int64),
        ("scalars", ctypes.c_float * 4),
    )


@functools.cache
def compiled():
    source, headers = Path(__file__).with_suffix(".cpp"), Path(os.environ["ROCM_PATH"], "include")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/rocrand_oracle.so"
        command = ["g++", *FLAGS, "-I", headers, "-shared", "-fPIC", source, "-o", library]
        subprocess.run(command, check=True)
        return ctypes.CDLL(library)


def run(name, x, seed, offset, threads=0, dtype="float32", scalars=()):
    """x is the input, or the size of an output that has none."""
    values = np.zeros(x) if np.isscalar(x) else x.astype(np.float64).ravel()
    source = seed % 2**64, offset, threads
    call = Call(values.ctypes.data, len(values), *source, dtype == "float64", scalars)
    getattr(compiled(), name)(ctypes.byref(call))
    return values


def ceil_div(a, b):
    return -(-a // b)


class PaddleHip:
    """A generator on a card that runs `threads` threads at once."""

    def __init__(self, seed, threads):
        self.seed, self.threads, self.offset = seed, threads, 0

    def draw(self, call):
        """Make a call that a vector file describes, and return its flat output."""
        args, dtype = dict(call["args"]), call["dtype"]
        shape = args.pop("shape", None)
        if "x" in args:
            args["x"] = make_input(args["x"]).astype(dtype).reshape(shape or -1)
        elif shape is not None:
            args["n"] = math.prod(shape)
        values = getattr(self, call["op"])(dtype=dtype, **args).ravel()
        return values if call["op"] == "multinomial" else values.astype(dtype)

    def _reserve(self, words):
        self.offset += words
        return self.offset - words

    def _words_for(self, n):
        return 4 * ceil_div(n, 4 * self.threads)

    def _columns(self, name, n, *rest):
        return run(name, n, self.seed, self._reserve(self._words_for(n)), self.threads, *rest)

    def randint(self, n, dtype, low, high):
        return low + self._columns("words", n).astype(np.int64) % (high - low)

    def randperm(self, n, dtype):
        keys, offset = self.randint(n, dtype, 0, 2**32 - 1), self._reserve(n)
        return permutation(
            keys, lambda t, count: run("words_of_thread", count, self.seed, offset, t)
        )

    def uniform(self, n, dtype, min, max, seed=0):
        if seed:
            return run("seeded_uniform", n, seed, 0, 0, dtype, (min, max))
        return self._columns("uniform", n, dtype, (min, max))

    def gaussian(self, n, dtype, mean, std, seed=0):
        if seed:
            return run("seeded_gaussian", n, seed, 0, 0, dtype, (mean, std))
        return self._columns("gaussian", n, dtype, (mean, std))

    def exponential_(self, n, dtype, lam):
        return self._columns("exponential", n, dtype, (lam,))

    def truncated_gaussian_random(self, n, dtype, mean, std, a, b, seed=0):
        source = (seed, 0) if seed else (self.seed, n * self._reserve(1))
        return run("truncated_normal", n, *source, 0, dtype, (mean, std, a, b))

    def poisson(self, x, dtype):
        return run("poisson", x, self.seed & LOW_HALF, self._reserve(20) & LOW_HALF)

    def bernoulli(self, x, dtype):
        source = self.seed, self._reserve(12), ceil_div(x.size, 4)
        return run("grouped_uniforms", x.size, *source) <= x

    def dropout(self, x, dtype, p, mode, seed=0):
        words, keep = self._words_for(x.size), 1 - np.float32(p)
        source = (seed, words) if seed else (self.seed, self._reserve(words))
        is_kept = run("grouped_uniforms", x.size, *source, self.threads) < keep
        return np.where(is_kept, x * (1 / keep if mode == "upscale_in_train" else 1), 0)

    def multinomial(self, x, dtype, num_samples, replacement):
        if not replacement:
            times = self.exponential_(x.size, dtype, 1).astype(dtype).reshape(x.shape)
            return np.argsort(-x / times, kind="stable")[:, :num_samples]
        threads = len(x) * 128 * ceil_div(num_samples, 128)
        drawn = run("grouped_uniforms", 4 * threads, self.seed, self._reserve(4), threads)
        points = drawn.reshape(len(x), -1, 4)[:, :num_samples, 0]
        ends = (x / x.sum(1, keepdims=True)).cumsum(1)
        return np.array([np.searchsorted(*row) for row in zip(ends, points, strict=True)])
