"""Fit the polynomials of the portable stream and print csrc/core/math/polynomials.h.

    python tools/fit_polynomials.py > csrc/core/math/polynomials.h

The coefficients are part of the stream's definition: changing one changes its numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.dps = 60


@dataclass
class Polynomial:
    name: str
    meaning: str
    function: Callable[[mp.mpf], mp.mpf]
    interval: tuple[float, float]
    terms: dict[str, int]


def sine(x: mp.mpf) -> mp.mpf:
    return mp.sinpi(mp.sqrt(x) / 4) / mp.sqrt(x)


def cosine(x: mp.mpf) -> mp.mpf:
    return (mp.cospi(mp.sqrt(x) / 4) - 1) / x


def atanh(x: mp.mpf) -> mp.mpf:
    return 2 * (mp.atanh(mp.sqrt(x)) / mp.sqrt(x) - 1) / x


def stirling(x: mp.mpf) -> mp.mpf:
    n = 1 / x
    return n * (mp.loggamma(n) - (n - 0.5) * mp.log(n) + n - mp.log(2 * mp.pi) / 2)


POLYNOMIALS = [
    Polynomial(
        "log_series",
        "(log(1 + x) - x) / x^2",
        lambda x: (mp.log1p(x) - x) / x**2,
        (-0.293, 0.4143),
        {"float": 8},
    ),
    Polynomial(
        "atanh_series", "2 (atanh(s) - s) / s^3, x = s^2", atanh, (0, 0.0295), {"double": 7}
    ),
    Polynomial(
        "exp_series",
        "(exp(x) - 1) / x",
        lambda x: mp.expm1(x) / x,
        (-0.3467, 0.3467),
        {"float": 6, "double": 12},
    ),
    Polynomial("sin_series", "sin(t pi/4) / t, x = t^2", sine, (0, 1), {"float": 4, "double": 7}),
    Polynomial(
        "cos_series", "(cos(t pi/4) - 1) / x, x = t^2", cosine, (0, 1), {"float": 4, "double": 7}
    ),
    Polynomial(
        "stirling_series",
        "n (log Gamma(n) - Stirling's formula), x = 1/n",
        stirling,
        (0, 1),
        {"double": 12},
    ),
    Polynomial(
        "deviance_series",
        "((1 + x) log(1 + x) - x) / x^2",
        lambda x: ((1 + x) * mp.log1p(x) - x) / x**2,
        (-1 / 128, 1 / 128),
        {"double": 6},
    ),
]


def literal(value: mp.mpf, c_type: str) -> str:
    with mp.workprec(24 if c_type == "float" else 53):
        digits, exponent = float(+value).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}{'f' if c_type == 'float' else ''}"


def definition(polynomial: Polynomial, c_type: str) -> str:
    coefficients = mp.chebyfit(polynomial.function, polynomial.interval, polynomial.terms[c_type])
    low, high = polynomial.interval
    literals = ", \\\n".join(f"    {literal(c, c_type)}" for c in reversed(coefficients))
    macro = f"PADDLE_RNG_{polynomial.name}_{c_type}".upper()
    return (
        f"// {polynomial.meaning}, for x in [{low}, {high}].\n"
        f"#define {macro} \\\n{literals}\n"
        f"HOST_DEVICE {c_type} {polynomial.name}({c_type} x) {{ return horner(x, {macro}); }}\n"
    )


def header() -> str:
    definitions = "\n".join(definition(p, c_type) for p in POLYNOMIALS for c_type in p.terms)
    return (
        "// Written by tools/fit_polynomials.py. Coefficients start with the constant term.\n"
        "// They are macros, so that both device code and the Inductor lowering can have them.\n"
        '// clang-format off\n#pragma once\n\n#include "core/math/exact.h"\n\n'
        f"namespace paddle_rng::math {{\n\n{definitions}\n}}  // namespace paddle_rng::math\n"
    )


if __name__ == "__main__":
    print(header(), end="")
