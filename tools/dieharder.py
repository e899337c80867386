"""Run dieharder on the portable stream, alone and interleaved, and sum up what it says.

    python tools/dieharder.py --logs DIR

It needs the dieharder program (Debian: apt-get install dieharder). A whole battery reads about
250 GB and takes an hour on one core, so its tests run side by side.
"""

import argparse
import contextlib
import itertools
import os
import re
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

import paddle_rng as pr

WORDS = 2**20  # Of one write.
Chunks = Iterator[torch.Tensor]


def interleaved(keys: torch.Tensor, first: int) -> Chunks:
    """One word from each key in turn, from the word ``first`` on."""
    length = WORDS // len(keys)
    for start in itertools.count(first, length):
        region = ..., slice(start, start + length)
        yield words((len(keys), 2**58), key=keys, region=region).t()


def in_per_sample(shape: tuple[int, ...], axis: int, first: int) -> Chunks:
    """Draws of ``shape`` for consecutive ids, read so that neighbours differ along ``axis``."""
    for step in itertools.count(first):
        with pr.per_sample(pr.fold_in(pr.key(1), step), torch.arange(shape[0])):
            draw = words(shape)
        yield draw.movedim(axis, -1)


words = partial(pr.randint, -(2**31), 2**31, dtype=torch.int32)
INPUTS: dict[str, Callable[[int], Chunks]] = {
    "alone": partial(interleaved, pr.key(1)[None]),
    "seeds": partial(interleaved, pr.key(range(16))),
    "split": partial(interleaved, pr.split(pr.key(1), 16)),
    "fold_in": partial(interleaved, pr.fold_in(pr.key(1), range(16))),
    # The axes are those of attention's weights: samples, heads, queries and keys.
    "ids": partial(in_per_sample, (1024, 2, 4, 32), 0),
    "heads": partial(in_per_sample, (2, 128, 32, 32), 1),
    "rows": partial(in_per_sample, (2, 2, 2048, 32), 2),
}
# What `dieharder -a` runs, longest first, with the tuple sizes that it tries.
TESTS = [
    ["-d", "17"],
    *(["-d", "203", "-n", str(lag)] for lag in reversed(range(33))),
    *(["-d", "200", "-n", str(bits)] for bits in reversed(range(1, 13))),
    *(["-d", str(test), "-n", str(size)] for test in (201, 202) for size in range(2, 6)),
    *(["-d", str(test)] for test in [*range(14), 15, 16, 100, 101, 102, *range(204, 210)]),
]


def run(chunks: Callable[[int], Chunks], number: int) -> str:
    """Each test reads its own part of the input."""
    command = ["dieharder", "-g", "200", *TESTS[number]]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            for chunk in chunks(number << 48):
                process.stdin.write(chunk.contiguous().numpy().data)
        return process.stdout.read().decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=list(INPUTS), help=f"of {list(INPUTS)}")
    parser.add_argument("--logs", type=Path, required=True, help="a folder for the full results")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--longest-lag", type=int, default=32, help="long lags take most time")
    options = parser.parse_args()
    options.logs.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    with ThreadPoolExecutor(options.jobs) as pool:
        skipped = [["-d", "203", "-n", str(lag)] for lag in range(options.longest_lag + 1, 33)]
        numbers = [number for number, test in enumerate(TESTS) if test not in skipped]
        outputs = {name: pool.map(partial(run, INPUTS[name]), numbers) for name in options.inputs}
        for name, parts in outputs.items():
            results = re.findall(r"^(.*\|\s*(PASSED|WEAK|FAILED))", "".join(parts), re.MULTILINE)
            (options.logs / f"{name}.txt").write_text("".join(f"{line}\n" for line, _ in results))
            print(name, dict(Counter(verdict for _, verdict in results)))
            print(*(line for line, verdict in results if verdict != "PASSED"), sep="\n", flush=True)


if __name__ == "__main__":
    main()
