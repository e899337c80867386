"""The portable stream as docs/portable.md defines it, one value at a time. It shares no code."""

import ctypes
import ctypes.util
import itertools
import math
import re
from pathlib import Path

import numpy as np

M32, M64 = 2**32 - 1, 2**64 - 1
MULTIPLIERS, KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
NAMES = "randint randperm gaussian uniform truncated_normal exponential bernoulli poisson dropout"
DOMAINS = {name: 16 + i for i, name in enumerate(NAMES.split())}
F32, F64 = np.float32, np.float64
BITS = {F32: 32, F64: 64}

_page = (Path(__file__).parents[1] / "docs/portable.md").read_text()
COEFFICIENTS = {
    name: [float.fromhex(c) for c in text.split()]
    for name, text in re.findall(r"^([A-Z]+\d\d):((?:\s+-?0x\S+)+)", _page, re.MULTILINE)
}
_libm = ctypes.CDLL(ctypes.util.find_library("m"))
for _function, _type in (_libm.fmaf, ctypes.c_float), (_libm.fma, ctypes.c_double):
    _function.restype, _function.argtypes = _type, [_type] * 3


def fma(a, b, c):
    return F32(_libm.fmaf(a, b, c)) if isinstance(a, F32) else F64(_libm.fma(a, b, c))


def horner(x, coefficients):
    if isinstance(coefficients, str):
        coefficients = COEFFICIENTS[f"{coefficients}{BITS[type(x)]}"]
    total = type(x)(coefficients[-1])
    for c in reversed(coefficients[:-1]):
        total = fma(total, x, c)
    return total


def philox(key, counter):
    c = [counter >> 32 * i & M32 for i in range(4)]
    for r in range(10):
        k0, k1 = (key + r * KEY_STEPS[0]) & M32, ((key >> 32) + r * KEY_STEPS[1]) & M32
        p0, p1 = c[0] * MULTIPLIERS[0], c[2] * MULTIPLIERS[1]
        c = [p1 >> 32 ^ c[1] ^ k0, p1 & M32, p0 >> 32 ^ c[3] ^ k1, p0 & M32]
    return sum(word << 32 * i for i, word in enumerate(c))


def block(key, domain, index, attempt=0, bits=64):
    value = philox(key[0], index | (key[1] ^ domain << 56 ^ attempt << 32) << 64)
    return [value >> shift & (2**bits - 1) for shift in range(0, 128, bits)]


def elements(key, name, indices, bits, sample, words=1, values=1):
    """``sample`` returns its values, or None to reject."""

    def element(i):
        index, place = divmod(i // values * words, 128 // bits)
        for attempt in itertools.count():
            result = sample(*block(key, DOMAINS[name], index, attempt, bits)[place : place + words])
            if result is not None:
                return result[i % values]

    return [element(i) for i in indices]


def half(w, real):
    return F32((w >> 8) * 2.0**-24) if real is F32 else F64((w >> 12) * 2.0**-52)


def open_unit(w, real):
    if real is F32:
        return fma(F32(w >> 1), 2.0**-31 - 2.0**-55, 2.0**-32)
    return F64((w >> 12) * 2.0**-52 + 2.0**-53)


def signed(w, real):
    if real is F32:
        return F32(np.uint32(w | 1).astype(np.int32)) * F32(2.0**-31)
    return fma(open_unit(w, F64), 2, -1)


def log(x):
    real = type(x)
    mantissa, e = math.frexp(x)
    if mantissa < real(math.sqrt(0.5)):
        mantissa, e = 2 * mantissa, e - 1
    f = real(mantissa - 1)
    if real is F32:
        return fma(F32(e), math.log(2), fma(f * f, horner(f, "LOG"), f))
    s = f / (2 + f)
    return fma(F64(e), math.log(2), fma(s * (s * s), horner(s * s, "ATANH"), s + s))


def exp(x):
    e = fma(x, math.log2(math.e), 1.5 * 2**52) - 1.5 * 2**52
    r = fma(e, -float.fromhex("0x1.abc9e3b39803fp-56"), fma(e, -math.log(2), x))
    return fma(r, horner(r, "EXP"), 1) * 2.0**e


def normals(w0, w1, real):
    radius = np.sqrt(real(-2) * log(open_unit(w0, real))) * real(-1 if w0 & 1 else 1)
    t = signed(w1, real)
    s, c = t * horner(t * t, "SIN"), fma(t * t, horner(t * t, "COS"), 1)
    return (radius * c, radius * s) if w1 & 1 else (radius * s, radius * c)


def randint(key, indices, low, high):
    r = high - low
    b = 32 if r <= 2**32 and 2**32 % r < 2**22 else 64

    def sample(w):
        return None if w * r % 2**b < 2**b % r else [low + (w * r >> b)]

    return elements(key, "randint", indices, b, sample)


def gaussian(key, indices, real, mean=0.0, std=1.0):
    def sample(w0, w1):
        return [fma(z, std, mean) for z in normals(w0, w1, real)]

    return elements(key, "gaussian", indices, BITS[real], sample, 2, 2)


def _at_least(x, real):
    return real(x) if float(real(x)) >= x else np.nextafter(real(x), real(np.inf))


def uniform(key, indices, real, low=0.0, high=1.0):
    bounds = _at_least(low, real), np.nextafter(real(high), real(-np.inf))

    def sample(w):
        return [np.clip(fma(half(w, real), high - low, low), *bounds)]

    return elements(key, "uniform", indices, BITS[real], sample)


def exponential(key, indices, real, lam=1.0):
    def sample(w):
        return [log(open_unit(w, real)) * real(-1 / lam)]

    return elements(key, "exponential", indices, BITS[real], sample)


def bernoulli(key, indices, real, p):
    return elements(key, "bernoulli", indices, BITS[real], lambda w: [open_unit(w, real) < real(p)])


def dropout(key, indices, real, x, p):
    def sample(w):
        return [real(x) * real(1 / (1 - p)) if w >= math.floor(p * 2**32) else 0]

    return elements(key, "dropout", indices, 32, sample)


def truncated_normal(key, indices, real, mean, std, a, b):
    near, far, d = (b, a, -1) if mean - a > b - mean else (a, b, 1)
    s, h = d * (near - mean) / std, (b - a) / std
    k = (s + math.sqrt(s * s + 4)) / 2

    def wide(w0, w1):
        pair = normals(w0, w1, real)
        inside = all(real((a - mean) / std) <= z <= real((b - mean) / std) for z in pair)
        return [fma(z, std, mean) for z in pair] if inside else None

    def flat(w0, w1):
        u = open_unit(w0, real)
        fall = horner(u, [s * s / 2 if s < 0 else 0, s * h, h * h / 2])
        return [fma(u, far - near, near)] if -log(open_unit(w1, real)) >= fall else None

    def tail(w0, w1):
        e = -log(open_unit(w0, real))
        fall = (e - real(1)) * (e - real(1)) * real(0.5 / (k * k))
        accepted = e <= real(h * k) and -log(open_unit(w1, real)) >= fall
        return [fma(e, d * std / k, near)] if accepted else None

    method = wide if s < 0 and h >= 2 else flat if s < 0 or h * (s + h / 2) <= 1 else tail
    values = elements(key, "truncated_normal", indices, BITS[real], method, 2, 1 + (method is wide))
    return np.clip(values, _at_least(a, real), -_at_least(-b, real))


def poisson(key, indices, rate):
    rate = F64(rate)

    def search(w0, _):
        target = open_unit(w0, F64) * (1 - 2.0**-46) * exp(rate)
        k, total, power, inverse = 0, F64(1), F64(1), F64(1)
        while total < target:
            k += 1
            power, inverse = power * rate, inverse / k
            total = fma(power, inverse, total)
        return [k]

    def reject(w0, w1):
        u, v, m = open_unit(w0, F64) - 0.5, open_unit(w1, F64), np.floor(rate)
        g, b = 0.5 - abs(u), fma(np.sqrt(rate), 2.53, 0.931)
        a, c = fma(b, 0.02483, -0.059), b - 3.4
        j = np.floor(fma((a + a) / g + b, u, (rate - m) + 0.43))
        if g >= 0.07 and (0.9091 - v) * (b - 2) >= 3.55:
            return [m + j]
        if m + j < 0:
            return None
        n, x = m + j + 1, (j + 1) - (rate - m)
        i, t = 1 / n, x / rate
        deviance = x * t * horner(t, "DEVIANCE") if abs(t) < 1 / 128 else fma(n, log(1 + t), -x)
        mass = fma(-i, horner(i, "STIRLING"), -deviance)
        height = v * (g * g) * fma(c, 1.1352, 1.1442) / (c * fma(b, g * g, a))
        scaled = height * rate * height * (rate * i * (2 * math.pi))
        return [m + j] if log(scaled) <= mass + mass else None

    return elements(key, "poisson", indices, 64, search if rate < 10 else reject, 2)


def randperm(key, indices, n, row=0):
    if n <= 16:
        words = (block(key, DOMAINS["randperm"], row, attempt)[0] for attempt in itertools.count())
        orders, entries = math.factorial(n), list(range(n))
        w = next(w for w in words if w * orders & M64 >= 2**64 % orders)
        for i in range(1, n):
            j, w = divmod(w * (i + 1), 2**64)
            entries[i], entries[j] = entries[j], entries[i]
        return [entries[i] for i in indices]

    words = block(key, DOMAINS["randperm"], row, bits=32)
    bits = ((n - 1).bit_length() + 1) // 2
    size = ((n - 1) >> bits) + 1

    def mix(x, r):
        y = (x * 0xD2511F53 + words[r % 4] + r * 0x9E3779B9) & M32
        return (y ^ y >> 16) * 0xCD9E8D57 & M32

    def entry(value):
        hi, lo = divmod(value, 2**bits)
        for r in range(0, 32 if n <= 1024 else 16, 2):
            lo = (lo + (mix(hi, r) >> 32 - bits)) % 2**bits
            hi = (hi + (mix(lo, r + 1) * size >> 32)) % size
        value = hi << bits | lo
        return value if value < n else entry(value)

    return [entry(i) for i in indices]
