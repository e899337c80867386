"""The frozen hashes from other compilers, C++ libraries and processors. It needs --long, and

apt install g++-aarch64-linux-gnu qemu-user clang-19 libc++-19-dev libc++abi-19-dev
"""

import math
import struct
import subprocess
from contextlib import ExitStack
from pathlib import Path

import frozen
import pytest
import torch
from support import ROOT
from toolchain import HOST_FLAGS

# A compiler, and what runs its programs here.
PLATFORMS = {
    "aarch64": (["aarch64-linux-gnu-g++"], ["qemu-aarch64"]),
    "clang and libc++": (["clang++-19", "-stdlib=libc++"], []),
    "clang and a 64-bit long double": (["clang++-19", "-mlong-double-64", "-stdlib=libc++"], []),
}
# The values of Distribution and of c10::ScalarType.
RANDINT, RANDPERM, GAUSSIAN, UNIFORM, TRUNCATED, EXPONENTIAL, BERNOULLI, FILL, POISSON, DROPOUT = (
    range(10)
)
DTYPES = {torch.int64: 4, torch.float16: 5, torch.float32: 6, torch.float64: 7, torch.bfloat16: 15}


def build(compiler, folder):
    core = [*ROOT.glob("csrc/launch/cpu/*.cpp"), *ROOT.glob("csrc/streams/**/*.cpp")]
    sources = [Path(__file__).with_name("draw_server.cpp"), *core]
    includes = "".join(f'#include "{path}"\n' for path in sources if path.name != "threads.cpp")
    flags = [
        *HOST_FLAGS,
        "-I",
        ROOT / "csrc",
        "-isystem",
        Path(torch.__file__).with_name("include"),
    ]
    # What is left unresolved is how torch raises errors, and no draw here is refused.
    flags += ["-static", "-Wl,--unresolved-symbols=ignore-all", "-o", folder / "draw_server"]
    subprocess.run([*compiler, *flags, "-xc++", "-"], input=includes, text=True, check=True)
    return folder / "draw_server"


def _factory(distribution):
    def sampler(_, shape, *parameters, dtype, device, generator):
        return generator(distribution, shape, dtype, parameters)

    return sampler


class Served(ExitStack):
    """What frozen.py uses of paddle_rng, with a draw_server for each generator."""

    def __init__(self, command):
        super().__init__()
        self.command = command

    def Generator(self, seed, stream, card, device):
        command = [*self.command, stream, str(seed), str(math.prod(card))]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        server = self.enter_context(subprocess.Popen(command, **pipes))

        def draw(distribution, shape, dtype, parameters=(), bounds=(0, 0), x=None):
            size = math.prod(shape) * dtype.itemsize
            order = distribution, DTYPES[dtype], math.prod(shape), size, x is not None, *bounds
            server.stdin.write(struct.pack("7q4d", *order, *(*parameters, 0, 0, 0, 0)[:4]))
            server.stdin.write(b"" if x is None else x.view(torch.uint8).numpy())
            server.stdin.flush()
            return torch.frombuffer(bytearray(server.stdout.read(size)), dtype=dtype).view(shape)

        return draw

    gaussian, uniform = _factory(GAUSSIAN), _factory(UNIFORM)
    truncated_normal, exponential = _factory(TRUNCATED), _factory(EXPONENTIAL)

    def randint(self, low, high, shape, device, generator):
        return generator(RANDINT, shape, torch.int64, bounds=(low, high - 1))

    def randperm(self, n, device, generator, batch=1):
        return generator(RANDPERM, [batch, n], torch.int64, bounds=(0, n - 1))

    def poisson(self, x, generator):
        return generator(POISSON, x.shape, x.dtype, x=x)

    def bernoulli(self, x, generator):
        return generator(BERNOULLI, x.shape, x.dtype, x=x)

    def bernoulli_(self, x, p, generator):
        return generator(FILL, x.shape, x.dtype, [p])

    def dropout(self, x, p, generator):
        return generator(DROPOUT, x.shape, x.dtype, [p, p], x=x)


@pytest.mark.long
@pytest.mark.parametrize("name", PLATFORMS)
def test_the_frozen_hashes(name, tmp_path):
    compiler, emulator = PLATFORMS[name]
    with Served([*emulator, build(compiler, tmp_path)]) as api:
        assert frozen.hashes("cpu", api) == frozen.HASHES
