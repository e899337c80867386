"""Portable samplers as PTX for one element, with the float32 steps of csrc/core/distributions.

An element works out its whole Philox block, so this is right in any layout. Where a thread holds
the four elements of a block, the assembler finds that their work is the same, and does it once.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import torch

from .._extension.library import control
from .ptx import Operand, Program

constants = control.stream_constants


class Element(NamedTuple):
    dtype: torch.dtype
    word: str
    pair: tuple[str, str]  # That word and its neighbour, in order.
    is_second: str  # Of the pair.


def _philox(ptx: Program, counter: list[Operand], key: list[str]) -> list[Operand]:
    for _ in range(constants.philox_rounds):
        first, second = map(ptx.wide_product, counter[::2], constants.philox_multipliers)
        counter = [
            ptx("xor.b32", ptx("xor.b32", second[1], counter[1]), key[0]),
            second[0],
            ptx("xor.b32", ptx("xor.b32", first[1], counter[3]), key[1]),
            first[0],
        ]
        key = [ptx("add.u32", *each) for each in zip(key, constants.philox_key_steps, strict=True)]
    return counter


def _open_unit(ptx: Program, word: str) -> str:
    return ptx.fma(ptx.to_float(ptx("shr.u32", word, 1)), constants.open_step, 2.0**-32)


def _horner(ptx: Program, x: str, coefficients: list[float]) -> Operand:
    value: Operand = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = ptx.fma(x, value, coefficient)
    return value


def _log(ptx: Program, x: str) -> str:
    exponent = ptx("and.b32", ptx("sub.u32", x, constants.root_half_bits), 0xFF800000)
    f = ptx.subtract(ptx("sub.u32", x, exponent), 1.0)
    of_mantissa = ptx.fma(ptx.multiply(f, f), _horner(ptx, f, constants.log_series), f)
    return ptx.fma(ptx.to_float(exponent), constants.ln_2 * 2.0**-23, of_mantissa)


def _sqrt(ptx: Program, x: str) -> str:
    """One Newton step rounds correctly above 2^-100."""
    inverse = ptx("rsqrt.approx.ftz.f32", x)
    root = ptx.multiply(x, inverse)
    return ptx.fma(ptx.fma(ptx.negate(root), root, x), ptx.multiply(inverse, 0.5), root)


def _gaussian(ptx: Program, element: Element, mean: float, std: float, *_: float) -> str:
    first, second = element.pair
    length = _sqrt(ptx, ptx.multiply(_log(ptx, _open_unit(ptx, first)), -2.0))
    radius = ptx("xor.b32", length, ptx("shl.b32", first, 31))
    angle = ptx.multiply(ptx.to_float(ptx("or.b32", second, 1)), 2.0**-31)
    square = ptx.multiply(angle, angle)
    sine = ptx.multiply(angle, _horner(ptx, square, constants.sin_series))
    cosine = ptx.fma(square, _horner(ptx, square, constants.cos_series), 1.0)
    is_swapped = ptx.has_bit(second, 1)
    factor = ptx.choose(
        element.is_second,
        ptx.choose(is_swapped, sine, cosine),
        ptx.choose(is_swapped, cosine, sine),
    )
    return ptx.fma(ptx.multiply(radius, factor), std, mean)


def _uniform(ptx: Program, element: Element, low: float, high: float, *_: float) -> str:
    least, greatest = constants.uniform_clamp(element.dtype, low, high)
    unit = ptx.multiply(ptx.to_float(ptx("shr.u32", element.word, 8)), 2.0**-24)
    x = ptx.fma(unit, high - low, low)
    x = ptx.choose(ptx.test("gt.f32", x, least), x, least)
    return ptx.choose(ptx.test("lt.f32", x, greatest), x, greatest)


def _exponential(ptx: Program, element: Element, rate: float, *_: float) -> str:
    x = ptx.multiply(_log(ptx, _open_unit(ptx, element.word)), -1 / rate)
    if element.dtype == torch.float16:
        return ptx.choose(ptx.test("lt.f32", x, 2.0**-24), 2.0**-24, x)
    return x


def _gumbel(ptx: Program, element: Element, *_: float) -> str:
    unit = _open_unit(ptx, element.word)
    rest = ptx.subtract(1.0, unit)
    log_of_rest = ptx.add(_log(ptx, rest), ptx.subtract(ptx.subtract(1.0, rest), unit))
    return ptx.negate(_log(ptx, ptx.negate(log_of_rest)))


def _trial(ptx: Program, element: Element, p: Operand, *_: float) -> str:
    return ptx.choose(ptx.test("lt.f32", _open_unit(ptx, element.word), p), 1.0, 0.0)


def _bernoulli(ptx: Program, element: Element, x: str) -> str:
    p = rounded(ptx, x, element.dtype)
    outcome = ptx.choose(ptx.test("ge.f32", p, 0.0), _trial(ptx, element, p), torch.nan)
    return ptx.choose(ptx.test("le.f32", p, 1.0), outcome, torch.nan)


def _dropout_mask(ptx: Program, element: Element, p: float, *_: float) -> str:
    is_kept = ptx.test("ge.u32", element.word, min(int(p * 2**32), 2**32 - 1))
    return ptx.choose(is_kept, int(p < 1), 0)


def _stochastic_round(ptx: Program, element: Element, x: str) -> str:
    lost_bits = 13 if element.dtype == torch.float16 else 16
    carried = ptx("add.u32", x, ptx("shr.u32", ptx("not.b32", element.word), 32 - lost_bits))
    result = ptx("and.b32", carried, 2**32 - 2**lost_bits)
    if element.dtype == torch.float16:
        size = ptx("abs.f32", x)
        steps = ptx.multiply(size, 2.0**24)
        whole = ptx("cvt.rmi.f32.f32", steps)
        chance = ptx("cvt.rzi.s32.f32", ptx.multiply(ptx.subtract(steps, whole), 2.0**31))
        goes_up = ptx.test("lt.s32", ptx("shr.u32", element.word, 1), chance)
        denormal = ptx.multiply(ptx.add(whole, ptx.choose(goes_up, 1.0, 0.0)), 2.0**-24)
        signed = ptx("or.b32", denormal, ptx("and.b32", x, 2**31))
        result = ptx.choose(ptx.test("lt.f32", size, 2.0**-14), signed, result)
    return ptx.choose(ptx.test("eq.f32", x, x), result, x)


# Each takes the input's element if its distribution reads one. Otherwise it takes the draw's
# scalars, which may be padded with more than it has parameters.
SAMPLERS: dict[str, Callable[..., str]] = {
    "gaussian": _gaussian,
    "uniform": _uniform,
    "exponential": _exponential,
    "gumbel": _gumbel,
    "bernoulli": _bernoulli,
    "bernoulli_": _trial,
    "dropout_mask": _dropout_mask,
    "stochastic_round": _stochastic_round,
}


def rounded(ptx: Program, x: str, dtype: torch.dtype) -> str:
    """Inside a kernel Inductor keeps half types in float32, without the rounding of eager mode."""
    if dtype == torch.bfloat16:
        return ptx.through_bfloat16(x)
    return ptx.through_float16(x) if dtype == torch.float16 else x


def element_program(
    distribution: str, dtype: torch.dtype, scalars: list[float], has_wide_block: bool
) -> str:
    """Its inputs are the block, the place in it, the key as four words, the block's high word if it
    is wide, and any input element."""
    ptx, sample = Program(), SAMPLERS[distribution]
    inputs = (ptx("mov.b32", f"${n}") for n in itertools.count(1))
    block, place, *key, tweak_low, tweak_high = itertools.islice(inputs, 6)
    tweak_high = ptx("xor.b32", tweak_high, constants.domain_bits(distribution))
    words = _philox(ptx, [block, next(inputs) if has_wide_block else 0, tweak_low, tweak_high], key)
    is_later_pair, is_second = ptx.has_bit(place, 2), ptx.has_bit(place, 1)
    first, second = (ptx.choose(is_later_pair, words[i + 2], words[i]) for i in (0, 1))
    element = Element(dtype, ptx.choose(is_second, second, first), (first, second), is_second)
    parameters = [next(inputs)] if control.reads_input(distribution) else scalars
    return ptx.text(rounded(ptx, sample(ptx, element, *parameters), dtype))


def scaling_program(dtype: torch.dtype, p: float) -> str:
    """What dropout makes of a kept element, which is its input."""
    ptx = Program()
    x = rounded(ptx, ptx("mov.b32", "$1"), dtype)
    return ptx.text(rounded(ptx, ptx.multiply(x, 1 / (1 - p)), dtype))
