"""Record what reference_kernels.cu returns. It needs a GPU and nvcc. In tests/:

python -m vectors.record_kernels --seeds 2021 4294967338 --out vectors/kernels.json
"""

import torch

from .recording import (
    RECORDED_CARDS,
    THREADS,
    argument_parser,
    call,
    make_input,
    ramp,
    summarize,
    write,
)
from .reference_kernels import ReferenceKernels

ABOUT = (
    "Outputs of plain calls into libstdc++ (mt19937_64, uniform_int_distribution, shuffle), Thrust "
    "(minstd_rand, normal_distribution) and cuRAND (Philox normal, curand_poisson), arranged as "
    "Paddle's GPU kernels arrange them. Paddle itself did not run. Same format as paddle_cpu.json. "
    "For each case: seed the paddle_gpu stream once with 'seed' for the case's 'card', then make "
    "the calls in order; args.seed is a per-op seed. Integer results of randint and randperm hold "
    "on every device; gaussian and poisson hashes hold on CUDA with this toolkit."
)
FLOATS = ["float32", "float64", "float16", "bfloat16"]
RANGES = [
    ("int32", 0, 10),
    ("int32", -(2**31), 2**31 - 1),
    ("int64", -7, 50257),
    ("int64", 0, 3 * 2**61),
    ("int64", -(2**63), 2**63 - 1),
]
PERMUTATIONS = [
    ("int64", 1),
    ("int64", 2),
    ("int32", 7),
    ("float32", 312),
    ("float64", 100003),
    ("int64", 5000000),
]
# cuRAND's Poisson changes its method at the rates 64 and 4000.
RATES = [
    ramp(100003, 6399, 100),  # below 64
    ramp(100003, 3937, 1, 64),  # from 64 to 4000
    ramp(100003, 50021, 1, 4001),  # above 4000
    ramp(100003, 50021, 7),  # all three
    ramp(313, 1009, 1, 2 * 10**9),
]


def sequences(seed):
    """Yield a name, a card and a list of calls for each case."""
    op_seed = (seed + 2**31) % 2**32 - 2**31  # A per-op seed is an int32.
    on_one_card = {
        "op_seed_randint": [
            call("randint", dtype, shape=[n], low=low, high=high, seed=k)
            for dtype, low, high in RANGES
            for n, k in [(313, -op_seed), (3000017, op_seed)]
        ],
        "op_seed_randperm": [call("randperm", d, n=n, seed=op_seed) for d, n in PERMUTATIONS],
        "op_seed_gaussian": [
            call("gaussian", dtype, shape=[n], mean=mean, std=std, seed=k)
            for dtype in FLOATS
            for n, mean, std, k in [(313, 0.0, 1.0, -op_seed), (1000003, 0.1, 2.3, op_seed)]
        ],
        "poisson": [call("poisson", dtype, x=x) for dtype in FLOATS[:2] for x in RATES],
    }
    for name, calls in on_one_card.items():
        yield name, "H100", calls
    mixed = [
        *(call("gaussian", d, shape=[n], mean=0.1, std=2.3) for d in FLOATS for n in (7, 2500003)),
        call("poisson", "float32", x=ramp(313, 401, 10)),
    ]
    for card in RECORDED_CARDS:
        yield f"mixed_{card}", card, mixed


def run(kernels, c, seed, offset, threads):
    """Make one call. Return its output and how far it moves the offset."""
    dtype, args = getattr(torch, c["dtype"]), c["args"]
    match c["op"]:
        case "randint":
            return kernels.seeded_randint(**args).to(dtype), 0
        case "randperm":
            return kernels.seeded_randperm(**args).to(dtype), 0
        case "gaussian" if args.get("seed"):
            return kernels.seeded_gaussian(dtype=dtype, **args), 0
        case "gaussian":
            source = {"seed": seed, "offset": offset, "threads": threads}
            y = kernels.gaussian(dtype=dtype, **args | source)
            return y, 4 * -(-y.numel() // (4 * threads))
        case "poisson":
            rates = torch.from_numpy(make_input(args["x"])).to(dtype)
            return kernels.poisson(rates, seed, offset).to(dtype), 20
    raise ValueError(f"unknown op {c['op']}")


def record_case(kernels, name, card, calls, seed):
    offset, recorded = 0, []
    for c in calls:
        y, reserved = run(kernels, c, seed, offset, THREADS[card])
        offset += reserved
        y = y.view(torch.uint16) if y.dtype == torch.bfloat16 else y
        recorded.append(c | summarize(y.cpu().numpy(), c["dtype"], short_decimals=False))
    return {"name": name, "card": card, "seed": seed, "calls": recorded}


def main(arguments=None):
    options = argument_parser(__doc__).parse_args(arguments)
    kernels = ReferenceKernels()
    cases = [
        record_case(kernels, *sequence, seed)
        for seed in options.seeds
        for sequence in sequences(seed)
    ]
    origin = {"gpu": torch.cuda.get_device_name(), "cuda": torch.version.cuda}
    write(options.out, cases, about=ABOUT, recorded_with=origin)


if __name__ == "__main__":
    main()
