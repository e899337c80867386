"""The paddle_gpu stream in NumPy, after docs/paddle_gpu.md. It shares no code with the library.

randint, randperm, uniform, bernoulli and dropout are exact. gaussian, exponential_ and poisson use
NumPy's elementary functions in place of the device's, so they are only close. Per-op seeds,
bfloat16, the truncated normal and Poisson rates from 64 up are left out.
"""

import math

import numpy as np

LOW_HALF = 2**32 - 1


def philox(seed, thread, block):
    """Philox4x32-10: an array of shape (4, n), for n pairs of a thread and a block number."""
    thread, block = thread.astype(np.uint64), block.astype(np.uint64)
    a, b, c, d = block & LOW_HALF, block >> 32, thread & LOW_HALF, thread >> 32
    key = seed & LOW_HALF, seed >> 32
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (q >> 32) ^ b ^ key[0], q & LOW_HALF, (p >> 32) ^ d ^ key[1], p & LOW_HALF
        key = (key[0] + 0x9E3779B9) & LOW_HALF, (key[1] + 0xBB67AE85) & LOW_HALF
    return np.stack([a, b, c, d]).astype(np.uint32)


def word(seed, thread, position):
    thread, position = np.broadcast_arrays(np.atleast_1d(thread), position)
    return philox(seed, thread, position // 4)[position % 4, np.arange(len(thread))]


def unit32(w):
    return w.astype(np.float32) * np.float32(2**-32) + np.float32(2**-33)


def unit64(low, high):
    bits = low.astype(np.uint64) ^ (high.astype(np.uint64) << 21)
    return bits.astype(np.float64) * 2**-53 + 2**-54


def fma(a, b, c):
    """a * b + c in a wider type. Rounding that to a's type rarely differs from rounding once."""
    wide = np.float64 if a.dtype == np.float32 else np.longdouble
    return (a.astype(wide) * wide(b) + wide(c)).astype(a.dtype)


def log(x):
    return np.log(x.astype(np.float64)).astype(x.dtype)


def working_type(dtype):
    return np.float64 if dtype == "float64" else np.float32


def scalar(value, work):
    return work(np.float32(value))


def permutation(keys, words_of_thread):
    """The order of the sort keys. words_of_thread(t, count) gives the words that settle ties."""
    n = len(keys)
    bits = min(32, math.ceil(math.log2(n - (6 * n * n + 1) / (12 * math.log(0.9)))))
    order = np.argsort(keys % 2**bits, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    lengths = np.diff(starts, append=n)
    for start, length in zip(starts[lengths > 1], lengths[lengths > 1], strict=True):
        run, words = order[start : start + length], words_of_thread(start, length - 1)
        for j, drawn in zip(range(length - 1, 0, -1), words, strict=True):
            other = int(drawn) % (j + 1)
            run[j], run[other] = run[other], run[j]
    return order


class PaddleGpu:
    """A generator on a card that runs `threads` threads at once.

    Each operator moves the offset and returns its output as a function from an array of flat
    indices to their values, so a few values of a huge output cost little. An input `x` is such a
    function too.
    """

    def __init__(self, seed, threads):
        self.seed, self.threads, self.offset = seed, threads, 0

    def draw(self, call, x=None):
        """Make a call that a vector file describes. Return the output's size and its function."""
        args = dict(call["args"])
        shape, size = args.pop("shape", None), args.pop("n", None)
        if size is None:
            size = args["x"]["n"] if shape is None else math.prod(shape)
        if "x" in args:
            args["x"] = x
        values = getattr(self, call["op"])(size, working_type(call["dtype"]), **args)
        return size, lambda i: values(i).astype(call["dtype"])

    def _reserve(self, words):
        self.offset += words
        return self.offset - words

    def _reserve_for(self, n):
        return self._reserve(4 * -(-n // (4 * self.threads)))

    def _layout(self, n, lanes):
        """A function from indices to their lanes and to w, where w(j) is word j of their draws."""
        offset = self._reserve_for(n)

        def locate(i):
            step, thread = np.divmod(i, self.threads)
            draw, lane = np.divmod(step, lanes)
            return lane, lambda j: word(self.seed, thread, offset + 4 * draw + j)

        return locate

    def _units(self, n, work):
        locate = self._layout(n, 4 if work is np.float32 else 2)

        def units(i):
            lane, w = locate(i)
            return unit32(w(lane)) if work is np.float32 else unit64(w(2 * lane), w(2 * lane + 1))

        return units

    def randint(self, n, work, low, high):
        locate = self._layout(n, 4)

        def values(i):
            lane, w = locate(i)
            return low + w(lane).astype(np.int64) % (high - low)

        return values

    def uniform(self, n, work, min, max):
        units, low, high = self._units(n, work), scalar(min, work), scalar(max, work)

        def values(i):
            u = units(i)
            return np.where(u == 1, low, fma(u, high - low, low))

        return values

    uniform_ = uniform

    def gaussian(self, n, work, mean, std):
        locate = self._layout(n, 4 if work is np.float32 else 2)

        def values(i):
            lane, w = locate(i)
            if work is np.float32:
                pair, step = lane // 2 * 2, np.float32(2**-32 * 2 * math.pi)
                u = unit32(w(pair))
                angle = fma(w(pair + 1).astype(work), step, step / 2).astype(np.float64)
            else:
                u, angle = unit64(w(0), w(1)), 2 * math.pi * unit64(w(2), w(3))
            direction = np.where(lane % 2 == 0, np.sin(angle), np.cos(angle)).astype(work)
            return fma(np.sqrt(-2 * log(u)) * direction, scalar(std, work), scalar(mean, work))

        return values

    def exponential_(self, n, work, lam):
        units, half_epsilon = self._units(n, work), np.finfo(work).eps / 2

        def values(i):
            u = units(i)
            logarithm = log(u.astype(np.float32)).astype(work)
            return -1 / scalar(lam, work) * np.where(u < 1 - half_epsilon, logarithm, -half_epsilon)

        return values

    def randperm(self, n, work):
        keys = self.randint(n, work, 0, 2**32 - 1)(np.arange(n))
        offset = self._reserve(n)
        order = permutation(keys, lambda t, count: word(self.seed, t, offset + np.arange(count)))
        return lambda i: order[i]

    def poisson(self, n, work, x):
        seed, offset = self.seed & LOW_HALF, self._reserve(20) & LOW_HALF

        def values(i):
            rates = x(i).astype(np.float32)
            if (rates >= 64).any():
                raise NotImplementedError("the model has no Poisson rates from 64 up")
            product = np.exp(rates.astype(np.float64)).astype(np.float32)
            counts, position = np.zeros(len(i), np.int64), offset
            while (product > 1).any():  # No factor is above 1, so a finished product stays so.
                product *= unit32(word(seed, i, position))
                counts += product > 1
                position += 1
            return counts

        return values

    def bernoulli(self, n, work, x):
        offset = self._reserve(12)
        return lambda i: unit32(word(self.seed, i // 4, offset + i % 4)) <= x(i)

    def dropout(self, n, work, x, p, mode):
        offset, keep = self._reserve_for(n), 1 - np.float32(p)
        factor = work(1 / keep if mode == "upscale_in_train" else 1)

        def values(i):
            draw, thread = np.divmod(i // 4, self.threads)
            u = unit32(word(self.seed, thread, offset + 4 * draw + i % 4))
            return np.where(u < keep, x(i).astype(work) * factor, 0)

        return values
