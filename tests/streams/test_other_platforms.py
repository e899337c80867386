"""The frozen hashes from other compilers, C++ libraries and processors. It needs --long, and

apt install g++-aarch64-linux-gnu qemu-user clang-19 libc++-19-dev libc++abi-19-dev
"""

import math
import struct
import subprocess
from contextlib import ExitStack
from pathlib import Path

import compile_units
import pytest
import torch
from stored import frozen
from support import ROOT
from toolchain import HOST_FLAGS

# A compiler, and what runs its programs here.
PLATFORMS = {
    "aarch64": (["aarch64-linux-gnu-g++"], ["qemu-aarch64"]),
    "clang and libc++": (["clang++-19", "-stdlib=libc++"], []),
    "clang and a 64-bit long double": (["clang++-19", "-mlong-double-64", "-stdlib=libc++"], []),
}
# Their inputs and outputs differ in shape or dtype, which the server cannot describe.
NOT_SERVED = [
    "dirichlet",
    "categorical",
    "multinomial",
    "multinomial with replacement",
    "stochastic_round",
]


def build(compiler, folder):
    """The core alone, with no header of torch's in reach."""
    server = f'#include "{Path(__file__).with_name("draw_server.cpp")}"\n'
    text = "".join([server, *compile_units.core_for_cpu(), compile_units.distribution_table()])
    flags = [*HOST_FLAGS, "-DPADDLE_RNG_WITH_CUDA=false", "-I", ROOT / "csrc"]
    flags += ["-static", "-o", folder / "draw_server"]
    subprocess.run([*compiler, *flags, "-xc++", "-"], input=text, text=True, check=True)
    return folder / "draw_server"


class Served(ExitStack):
    """What frozen.py uses of paddle_rng, with a draw_server for each generator."""

    def __init__(self, command):
        super().__init__()
        self.command = command

    def Generator(self, seed, stream, card, device):
        command = [*self.command, stream, str(seed), str(math.prod(card))]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        server = self.enter_context(subprocess.Popen(command, **pipes))

        def draw(distribution, shape, dtype, scalars=(), bounds=(0, 0), inputs=()):
            count, scalars = math.prod(shape), (*[0] * len(inputs), *scalars, *[0] * 5)[:5]
            order = distribution.encode(), str(dtype).encode(), count, len(inputs)
            server.stdin.write(struct.pack("24s16s2q5d2q", *order, *scalars, *bounds))
            for x in inputs:
                server.stdin.write(x.view(torch.uint8).numpy())
            server.stdin.flush()
            values = bytearray(server.stdout.read(count * dtype.itemsize))
            return torch.frombuffer(values, dtype=dtype).view(shape)

        return draw

    def __getattr__(self, name):
        def sampler(first, *rest, generator, dtype=None, device=None):
            if isinstance(first, torch.Tensor):
                return generator(name, first.shape, first.dtype, inputs=[first, *rest])
            return generator(name, first, dtype, rest)

        return sampler

    def randint(self, low, high, shape, device, generator):
        return generator("randint", shape, torch.int64, bounds=(low, high - 1))

    def randperm(self, n, device, generator, batch=1):
        return generator("randperm", [batch, n], torch.int64, bounds=(0, n - 1))

    def bernoulli_(self, x, p, generator):
        return generator("bernoulli_", x.shape, x.dtype, [p])

    def dropout(self, x, p, generator):
        return generator("dropout", x.shape, x.dtype, [p, p], inputs=[x])


@pytest.mark.long
@pytest.mark.parametrize("name", PLATFORMS)
def test_the_frozen_hashes(name, tmp_path):
    compiler, emulator = PLATFORMS[name]
    with Served([*emulator, build(compiler, tmp_path)]) as api:
        hashes = frozen.hashes("cpu", api, NOT_SERVED)
    assert len(hashes) == len(frozen.HASHES) - len(NOT_SERVED)
    assert hashes.items() <= frozen.HASHES.items()
