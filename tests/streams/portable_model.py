"""The portable stream as docs/portable.md defines it, one value at a time. It shares no code."""

import collections
import ctypes
import ctypes.util
import itertools
import math
import re
from pathlib import Path

import numpy as np

M32, M64 = 2**32 - 1, 2**64 - 1
MULTIPLIERS, KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
NAMES = """randint randperm gaussian uniform truncated_normal exponential bernoulli poisson dropout
gamma beta dirichlet binomial gumbel cauchy log_normal geometric stochastic_round multinomial
categorical"""
DOMAINS = {name: 16 + i for i, name in enumerate(NAMES.split())}
F32, F64 = np.float32, np.float64
BITS = {F32: 32, F64: 64}

_page = (Path(__file__).parents[2] / "docs/portable.md").read_text()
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


def in_sample(key, place, sample, coordinates, repeat=0):
    """The key and the logical index of an element in per_sample. `sample` is an id, or None."""
    own = (0, 0) if sample is None else block(block(key, 5, sample & M64), 4, repeat)
    pitches = [1, *(32 * 0x9E3779B97F4A7C15**n for n in range(1, len(coordinates)))]
    index = sum(c * pitch for c, pitch in zip(coordinates[::-1], pitches, strict=False)) & M64
    return [a ^ b for a, b in zip(block(key, 4, place), own, strict=True)], index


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
    real = type(x)
    x = np.clip(x, *((-105, 105) if real is F32 else (-750, 750))).astype(real)[()]
    rounder = real(1.5 / np.finfo(real).eps)
    rest = float.fromhex("0x1.abc9e3b39803fp-56") + (math.log(2) - float(real(math.log(2))))
    e = fma(x, math.log2(math.e), rounder) - rounder
    r = fma(e, -rest, fma(e, -math.log(2), x))
    with np.errstate(over="ignore"):
        return np.ldexp(fma(r, horner(r, "EXP"), 1), int(e))


def log1m(p):
    rest = type(p)(1) - p
    return log(rest) + ((type(p)(1) - rest) - p)


def fine(w, real):
    return -log1m(open_unit(w, real))


def deviance(n, mean, excess):
    t = excess / mean
    return excess * t * horner(t, "DEVIANCE") if abs(t) < 1 / 128 else fma(n, log(1 + t), -excess)


def sums_below(target, factor):
    k, total, product, inverse = 0, F64(1), F64(1), F64(1)
    while total < target:
        product, inverse = product * factor(k), inverse / (k + 1)
        total, k = fma(product, inverse, total), k + 1
    return k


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


# What transformed rejection proposes from. ``height`` is a numerator and a denominator.
Hat = collections.namedtuple("Hat", "a b shift height is_in_squeeze")


def poisson_hat(rate):
    b = fma(np.sqrt(rate), 2.53, 0.931)
    return Hat(
        fma(b, 0.02483, -0.059),
        b,
        0.43,
        (fma(b - 3.4, 1.1352, 1.1442), b - 3.4),
        lambda g, v: (g >= 0.07) & ((0.9091 - v) * (b - 2) >= 3.55),
    )


def binomial_hat(mean, q):
    b = fma(np.sqrt(mean * (1 - q)), 2.53, 1.15)
    return Hat(
        fma(b, 0.0248, fma(q, 0.01, -0.0873)),
        b,
        0.5,
        (1.135 + 2.05 / b, 1),
        lambda g, v: (g >= 0.07) & ((0.91 - v) * b >= 4.15),
    )


def poisson(key, indices, rate):
    rate = F64(rate)

    def search(w0, _):
        return [sums_below(open_unit(w0, F64) * (1 - 2.0**-46) * exp(rate), lambda _: rate)]

    def reject(w0, w1):
        u, v, m = open_unit(w0, F64) - 0.5, open_unit(w1, F64), np.floor(rate)
        g, (a, b, shift, (top, c), is_in_squeeze) = 0.5 - abs(u), poisson_hat(rate)
        j = np.floor(fma((a + a) / g + b, u, (rate - m) + shift))
        if is_in_squeeze(g, v):
            return [m + j]
        if m + j < 0:
            return None
        n, x = m + j + 1, (j + 1) - (rate - m)
        i = 1 / n
        mass = fma(-i, horner(i, "STIRLING"), -deviance(n, rate, x))
        height = v * (g * g) * top / (c * fma(b, g * g, a))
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


def gumbel(key, indices, real):
    return elements(key, "gumbel", indices, BITS[real], lambda w: [-log(fine(w, real))])


def cauchy(key, indices, real, median=0.0, sigma=1.0):
    def sample(w):
        t = signed(w, real)
        s, c = t * horner(t * t, "SIN"), fma(t * t, horner(t * t, "COS"), 1)
        return [fma(c / s if w & 1 else s / c, sigma, median)]

    return elements(key, "cauchy", indices, BITS[real], sample)


def log_normal(key, indices, real, mean=0.0, std=1.0):
    def sample(w0, w1):
        return [exp(fma(z, std, mean)) for z in normals(w0, w1, real)]

    return elements(key, "log_normal", indices, BITS[real], sample, 2, 2)


def geometric(key, indices, real, p):
    scale = real(1 / log1m(F64(p)) if p < 1 else 0)

    def sample(w):
        return [np.floor(log(open_unit(w, real)) * scale) + real(1)]

    return elements(key, "geometric", indices, BITS[real], sample)


def gamma_attempt(words, a):
    """The base and the fall, or None."""
    real = type(a)
    one, three = real(1), real(3)
    d = a + real(2 / 3 if a < 1 else -1 / 3)
    t = normals(*words[:2], real)[0] / (three * np.sqrt(d))
    v = one + t
    if v <= 0:
        return None
    if abs(t) < 1 / 32:
        rest = (t * t) * (t * t) * horner(t, [(-1) ** (k + 1) / k for k in range(4, 12)])
    else:
        rest = log(v) - (v - one) * horner(v - one, [1, -1 / 2, 1 / 3])
    if not log(open_unit(words[2], real)) < d * (three * rest):
        return None
    base = fma(d, t * horner(t, [3, 3, 1]), d) if abs(t) < 1 / 4 else d * (v * (v * v))
    return base, fine(words[3], real) / max(a, real(2.0**-100)) if a < 1 else real(0)


def gamma_attempts(key, name, index, *concentrations):
    bits = BITS[type(concentrations[0])]
    blocks = len(concentrations) * bits // 32
    for first in itertools.count(0, blocks):
        words = [
            w for i in range(blocks) for w in block(key, DOMAINS[name], index, first + i, bits)
        ]
        found = [gamma_attempt(words[4 * i : 4 * i + 4], a) for i, a in enumerate(concentrations)]
        if None not in found:
            return found


def inside(x):
    limits = np.finfo(type(x))
    return np.clip(x, limits.tiny, 1 - limits.epsneg)


def gamma(key, indices, real, a):
    attempts = (gamma_attempts(key, "gamma", i, real(a))[0] for i in indices)
    return [max(base * exp(-fall), np.finfo(real).tiny) for base, fall in attempts]


def beta(key, indices, real, a, b):
    def element(i):
        (base_a, fall_a), (base_b, fall_b) = gamma_attempts(key, "beta", i, real(a), real(b))
        own, other = base_a / real(4), base_b / real(4)
        return inside(own / fma(other, exp(fall_a - fall_b), own))

    return [element(i) for i in indices]


def dirichlet(key, row, real, concentrations, first_index=0):
    def part(column, a):
        index = first_index + row * len(concentrations) + column
        ((base, fall),) = gamma_attempts(key, "dirichlet", index, real(a))
        return log(base) - fall if log(base) - fall < -69 else base * exp(-fall)

    parts = list(itertools.starmap(part, enumerate(concentrations)))
    top = max(parts)
    relative = [s / top if s > 0 else exp(s - (log(top) if top > 0 else top)) for s in parts]
    sums = [0.0] * 32
    for column, y in enumerate(relative):
        sums[column // 4 % 32] += float(y)
    while len(sums) > 1:
        sums = [left + right for left, right in zip(sums[::2], sums[1::2], strict=True)]
    return [inside(y / real(sums[0])) for y in relative]


def binomial(key, indices, n, p):
    n, q = F64(n), F64(min(p, 1 - p))
    mean = n * q

    def search(w0, _):
        target = open_unit(w0, F64) * (1 - 2.0**-44) * exp(-(n * log1m(q)))
        return [sums_below(target, lambda k: (n - k) * (q / (1 - q)))]

    def reject(w0, w1):
        u, v, m = open_unit(w0, F64) - 0.5, open_unit(w1, F64), np.floor(mean)
        g, (a, b, shift, (top, _), is_in_squeeze) = 0.5 - abs(u), binomial_hat(mean, q)
        j = np.floor(fma((a + a) / g + b, u, (mean - m) + shift))
        k = m + j
        if is_in_squeeze(g, v):
            return [k]
        if not 0 <= k <= n:
            return None
        x, y, s, e = k + 1, (n - k) + 1, n + 2, fma(q, -2, (j + 1) - (mean - m))
        big, small = s * (1 - q), s * q
        rest_s, rest_x, rest_y = (1 / z * horner(1 / z, "STIRLING") for z in (s, x, y))
        mass = (rest_s - rest_x - rest_y) - (deviance(x, small, e) + deviance(y, big, -e))
        height = v * (g * g) * top * (1 - 1 / s) / fma(b, g * g, a)
        spread = (small * (1 / x)) * (big * (1 / y)) * (2 * math.pi)
        return [k] if log(height * (small * (1 - q)) * height * spread) <= mass + mass else None

    counts = elements(key, "binomial", indices, 64, search if mean < 10 else reject, 2)
    return [n - k if p > 0.5 else k for k in counts]


def stochastic_round(key, indices, x, digits, least_exponent):
    """For a dtype of so many binary digits, whose least normal value is 2^least_exponent."""
    step = 2.0 ** (max(math.frexp(x)[1] - 1, least_exponent) + 1 - digits)
    whole, fraction = divmod(abs(x) / step, 1)

    def sample(w):
        return [math.copysign((whole + (w >> 1 < math.floor(fraction * 2**31))) * step, x)]

    return elements(key, "stochastic_round", indices, 32, sample)


def categorical(key, row, logits, temperature=1, top_k=None, top_p=1, min_p=0):
    logits, temperature = np.array(logits, F32), F32(temperature)
    if temperature < 2.0**-100:
        return int(logits.argmax())
    scale, top, kept = 1 / F64(temperature), logits.max(), logits > -np.inf
    if top_k and top_k < len(logits):
        kept &= logits >= np.sort(logits)[-top_k]
    if top_p < 1:
        depths = [F32(0) if x == top else max((x - top) * F32(scale), F32(-30)) for x in logits]
        weights = np.array([int(fma(exp(depth), 2**30, 0.5)) for depth in depths]) * kept
        above = np.array([weights[logits > x].sum() for x in logits])
        kept &= (logits == top) | (above < F64(F32(top_p)) * weights.sum())
    if min_p > 0:
        kept &= logits >= F32(fma(log(F64(F32(min_p))), temperature, top))

    def rank(token):
        words = block(
            block(key, DOMAINS["categorical"], row), DOMAINS["categorical"], token // 4, bits=32
        )
        noise = -log(fine(words[token % 4], F32))
        return fma(F64(logits[token]), scale, noise), noise, -token

    return max(np.flatnonzero(kept).tolist(), key=rank)


def multinomial(key, row, weights, count, replacement, first_index=0):
    weights = np.array(weights, F64) / max(weights) * 2.0 ** (62 - len(weights).bit_length())
    width = count if replacement else len(weights)
    first = first_index + row * width
    words = elements(key, "multinomial", range(first, first + width), 64, lambda w: [w])
    if not replacement:
        speeds = [weight / fine(w, F64) for weight, w in zip(weights, words, strict=True)]
        return sorted(range(width), key=lambda i: -speeds[i])[:count]
    ends = list(itertools.accumulate(map(int, weights)))
    places = (min(int(half(w, F64) * float(ends[-1])), ends[-1] - 1) for w in words)
    return [sum(end <= place for end in ends) for place in places]
