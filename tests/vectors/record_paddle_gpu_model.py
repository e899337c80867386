"""Record what the NumPy model of paddle_gpu returns. In tests/:

    python -m vectors.record_paddle_gpu_model --seeds 2021 4294967338 \\
        --out vectors/paddle_gpu_model.json
"""

import numpy as np

from .paddle_gpu_model import PaddleGpu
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

ABOUT = (
    "Computed by an independent NumPy model of docs/paddle_gpu.md, which reproduces the values "
    "that Paddle publishes; Paddle itself did not run. Same format as kernels.json. Only calls "
    "that are exact on every device are listed. The later calls of a case start at offsets that "
    "are not multiples of 4."
)

# The long calls take more than one draw from a thread on every card. The longest permutation has
# equal keys, and the shorter ones are sorted on fewer than 32 bits.
SEQUENCES = {
    "integers": [
        call("randint", "int64", shape=[7], low=0, high=100),
        call("randint", "int32", shape=[1200007], low=-10000, high=10000),
        call("randperm", "int64", n=10),
        call("randint", "int64", shape=[1200007], low=-(2**31), high=2**31 - 1),
        call("randperm", "int32", n=1001),
        call("randperm", "int64", n=500003),
        call("randint", "int32", shape=[3, 5], low=0, high=9),
    ],
    "layers": [
        call("uniform", "float32", shape=[1200007], min=-0.5, max=1.5),
        call("uniform", "float64", shape=[700001], min=0.0, max=1.0),
        call("randperm", "int64", n=7),
        call("bernoulli", "float32", x=ramp(100003, 101, 100)),
        call("dropout", "float32", x=ramp(1200007, 255, 16, 1), p=0.3, mode="upscale_in_train"),
        call("uniform", "float32", shape=[313], min=0.0, max=1.0),
    ],
}


def run(model, c):
    x = make_input(c["args"]["x"]).astype(c["dtype"]).take if "x" in c["args"] else None
    size, values = model.draw(c, x)
    return values(np.arange(size))


def record_case(sequence, card, seed):
    model = PaddleGpu(seed, THREADS[card])
    calls = [
        c | summarize(run(model, c), c["dtype"], short_decimals=False) for c in SEQUENCES[sequence]
    ]
    return {"name": f"{sequence}_{card}", "card": card, "seed": seed, "calls": calls}


def main(arguments=None):
    options = argument_parser(__doc__).parse_args(arguments)
    cases = [
        record_case(sequence, card, seed)
        for seed in options.seeds
        for card in RECORDED_CARDS
        for sequence in SEQUENCES
    ]
    write(options.out, cases, about=ABOUT)


if __name__ == "__main__":
    main()
