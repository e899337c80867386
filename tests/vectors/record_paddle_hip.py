"""Record what rocrand_oracle.py returns. It needs AMD's headers, and no card. In tests/:

python -m vectors.record_paddle_hip --seeds 2021 4294967338 --out vectors/paddle_hip.json
"""

from .recording import THREADS, argument_parser, call, ramp, summarize, write
from .rocrand_oracle import PaddleHip

ABOUT = (
    "Outputs of plain calls into hipRAND, rocRAND and rocThrust, compiled for the host and "
    "arranged as Paddle's HIP kernels arrange them. Neither Paddle nor an AMD card ran. Same "
    "format as kernels.json, for the paddle_hip stream. A call that depends on a card's elementary "
    "functions has no hash, and has its least and greatest values instead. multinomial's dtype is "
    "that of its weights."
)
CARDS = ["MI300X", "MI250", "W7900"]
FLOATS = ["float32", "float64"]
INEXACT = ["gaussian", "exponential_", "truncated_gaussian_random"]
UPSCALE = "upscale_in_train"


def rates(n):
    """rocRAND changes its method at 64 and 4000."""
    return [
        ramp(n, 6400, 100),  # from 0 to 63.99
        ramp(n, 9, 64, 64 * 64 - 4),  # around 64
        ramp(n, 3937, 1, 64),  # from 64 to 4000
        ramp(n, 9, 2, 2 * 4000 - 4),  # around 4000
        ramp(n, 50021, 7),  # all three
        ramp(n, 1009, 1, 10**9),
    ]


def from_the_generator(n):
    for dtype in FLOATS:
        yield call("uniform", dtype, shape=[n], min=-1.5, max=2.25)
        yield call("gaussian", dtype, shape=[n], mean=0.5, std=2.0)
        yield call("exponential_", dtype, shape=[n], lam=0.5)
        yield call("bernoulli", dtype, x=ramp(n, 101, 100))
    yield call("uniform", "float16", shape=[n], min=0.0, max=1.0)
    yield call("dropout", "float32", x=ramp(n, 255, 16, 1), p=0.1, mode=UPSCALE)
    yield call("randint", "int64", shape=[n], low=-5, high=1000)


def at_every_offset():
    """The permutations leave each remainder by 4 in turn."""
    for size in 5, 9, 13, 1001:
        yield from from_the_generator(313)
        yield from (call("poisson", FLOATS[i % 2], x=x) for i, x in enumerate(rates(10007)))
        # The weights of a row add up to a power of two, so the order of the additions is no matter.
        weights = {"x": ramp(3 * 32, 32, 1, 0.5), "shape": [3, 32]}
        yield call("multinomial", "float32", **weights, num_samples=130, replacement=True)
        yield call("multinomial", "float64", **weights, num_samples=5, replacement=False)
        yield call("randperm", "int64", n=size)


def from_minstd_or_a_seed(seed):
    bounds = {"mean": 0.25, "std": 1.5, "a": -2.0, "b": 3.0}
    for dtype in FLOATS:
        yield call("uniform", dtype, shape=[100003], min=-1.5, max=2.25, seed=seed)
        yield call("gaussian", dtype, shape=[100003], mean=0.5, std=2.0, seed=-seed)
        yield call("truncated_gaussian_random", dtype, shape=[100003], **bounds, seed=seed)
        yield call("truncated_gaussian_random", dtype, shape=[100003], **bounds)
    yield call("dropout", "float32", x=ramp(500003, 255, 16, 1), p=0.3, mode=UPSCALE, seed=seed)


def sequences(seed):
    """Yield a name, a card and the calls of each case."""
    yield "offsets", "MI300X", at_every_offset()
    yield "seeds", "W7900", from_minstd_or_a_seed(seed % 2**31)
    # A few of so many have a negative proposal, after which their words pair up otherwise.
    yield "negative_proposals", "MI250", [call("poisson", "float32", x=ramp(2**23, 1, 1, 64))]
    for card in CARDS:
        # The permutation has equal keys, and the others take two draws or more from a thread.
        long = from_the_generator(4 * THREADS[card] + 1001)
        yield f"long_{card}", card, [call("randperm", "int64", n=300001), *long]


def record(oracle, c):
    y = oracle.draw(c)
    summary = summarize(y, y.dtype.name)
    if c["op"] in INEXACT:
        del summary["sha256"]
        summary |= {"least": y.min().item(), "greatest": y.max().item()}
    return c | summary


def record_case(name, card, calls, seed):
    oracle = PaddleHip(seed, THREADS[card])
    return {"name": name, "card": card, "seed": seed, "calls": [record(oracle, c) for c in calls]}


def main(arguments=None):
    options = argument_parser(__doc__).parse_args(arguments)
    cases = [record_case(*sequence, seed) for seed in options.seeds for sequence in sequences(seed)]
    write(options.out, cases, about=ABOUT)


if __name__ == "__main__":
    main()
