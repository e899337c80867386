"""The known-answer check that refuses, at import, a platform that would give other bits."""

import platform
import struct
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from support import run_python

from paddle_rng._extension.library import PORTABLE_FINGERPRINT
from streams import portable_model as model


def test_the_known_answer_is_the_models():
    key, indices, values = (1, 2), range(64), []
    for real in model.F32, model.F64:
        epsilon = Fraction(float(np.finfo(real).eps))
        # The exact sum lies below the midpoint of 1 + epsilon and the next number.
        assert (1 + epsilon) * (1 - epsilon) * epsilon / 2 + 1 + epsilon < 1 + 3 * epsilon / 2
        values += [1 + epsilon, 0]
        values += model.gaussian(key, indices, real, 0.3, 1.7)
        values += model.uniform(key, indices, real, 0.3, 1.7)
        values += model.exponential(key, indices, real, 0.3)
        values += model.poisson(key, indices, 30)
    total = 0
    for value in values:
        bits = int.from_bytes(struct.pack("<d", value), "little")
        total = (total * 0x100000001B3 + bits % 0xFFFFFFFB) % 2**64
    assert total == PORTABLE_FINGERPRINT


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere fma is an instruction")
@pytest.mark.parametrize(
    "function",
    [
        "float fmaf(float a, float b, float c) { return double(a) * b + c; }",
        "double fma(double a, double b, double c) { return (long double)a * b + c; }",
    ],
    ids=["fmaf", "fma"],
)
def test_a_c_library_that_rounds_twice_is_refused(function, tmp_path):
    library = tmp_path / "libm.so"
    command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", library]
    subprocess.run(command, input=f'extern "C" {function}', text=True, check=True)
    with pytest.raises(AssertionError, match=r"ImportError: .*known-answer check"):
        run_python("-c", "import paddle_rng", LD_PRELOAD=library, PADDLE_RNG_CPU_ISA="scalar")
