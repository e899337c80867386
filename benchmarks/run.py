"""Time each operator beside its peers, in one run, and write a table and JSON.

    python benchmarks/run.py cuda --out benchmarks/results/cuda.json
    python benchmarks/run.py cpu --out benchmarks/results/cpu.json
    python benchmarks/run.py cuda --survey

JAX, CuPy, NumPy, mkl_random and Paddle join in where they are installed. The survey times torch's
own operators and whole models, with and without the take-over. After the table come the rows that
are slower, or need more memory, than their case expects.
"""

import argparse
import ctypes
import json
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cpu_cases
import cuda_cases
import survey
import torch
from case import Case, with_order_checked
from report import missed_targets, table

import paddle_rng as pr
from paddle_rng._extension.library import control
from paddle_rng._sources import tapes

ROUNDS = 7
SLOW_SECONDS = 0.2  # A call this long is timed in three rounds only.


Clock = Callable[[Callable[[], object], int], float]  # Seconds for each of so many calls.


def wall_seconds(wait: Callable[[], None], call: Callable[[], object], repeats: int) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) / repeats


def kernel_seconds(call: Callable[[], object], repeats: int) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        wall_seconds(torch.cuda.synchronize, call, repeats)
    return float(sum(each.device_time_total for each in profile.key_averages())) / 1e6 / repeats


def prepare(case: Case) -> None:
    torch.set_num_threads(case.threads)
    card = "MI300X" if case.stream == "paddle_hip" else None
    pr.seed(1, case.stream, card) if case.stream != "portable" else pr.follow_torch()


def peak_bytes(call: Callable[[], object]) -> int:
    """On the GPU, beyond what was in use before."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def show_to_profiler(case: Case) -> None:
    prepare(case)
    case.ours()
    with torch.cuda.profiler.profile(), torch.cuda.nvtx.range(f"{case.stream} {case.work}"):
        case.ours()


def turns(case: Case) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each contender once, with torch taken over during our turn if the case asks for that."""
    for name, call in {"ours": case.ours, **case.peers}.items():
        if case.takes_over:
            if name == "ours":
                with patch("torch.compiler.reset"):  # Or every turn would compile anew.
                    pr.take_over_torch()
            call()  # The first call after a change of kernels is slower.
        yield name, call
        pr.release_torch()
        # Beside the compiler's idle threads our kernels would stay, and slow the peers.
        control.release(True)


def median_seconds(case: Case, clock: Clock) -> dict[str, float]:
    """The contenders take turns, so that a drift in the machine's speed reaches them all."""
    warm = {name: min(clock(call, 1) for _ in "ab") for name, call in turns(case)}
    times: dict[str, list[float]] = {name: [] for name in warm}
    for turn in range(ROUNDS):
        for name, call in turns(case):
            if turn < 3 or warm[name] < SLOW_SECONDS:
                repeats = int(case.round_seconds / warm[name]) + 1
                times[name].append(clock(call, repeats))
    return {name: statistics.median(values) for name, values in times.items()}


def measure(case: Case, wait: Callable[[], None]) -> dict[str, Any]:
    prepare(case)
    clock = kernel_seconds if case.in_kernels else partial(wall_seconds, wait)
    seconds, peaks = median_seconds(case, clock), {}
    if case.most_memory:
        peaks = {name: peak_bytes(call) for name, call in turns(case)}
    return {
        "section": case.section,
        "stream": case.stream,
        "work": case.work,
        "seconds": seconds,
        "targets": case.targets,
        **({"bytes": peaks, "most_memory": case.most_memory} if peaks else {}),
    }


def reuse_freed_memory() -> None:
    """Or page faults on each new output would cost as much as the sampling, for some contenders."""
    mallopt, trim_threshold, mmap_max = ctypes.CDLL(None).mallopt, -1, -4
    mallopt(mmap_max, 0)
    mallopt(trim_threshold, 2**31 - 1)


def processor() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return name[1] if name else platform.machine()


# Or the first pr.seed would patch torch's checkpoint for good, and slow it as a peer too.
@patch.object(tapes, "tape_from_now_on", lambda: None)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--out", type=Path, help="where to write the JSON")
    parser.add_argument("--survey", action="store_true", help="time the take-over against torch")
    parser.add_argument("--only", default="", help="a pattern for 'section stream work'")
    parser.add_argument("--profile", action="store_true", help="mark one call of each, for ncu")
    options = parser.parse_args()
    reuse_freed_memory()
    on_cuda = options.device == "cuda"
    own = cuda_cases if on_cuda else cpu_cases
    cases = with_order_checked(
        case
        for case in (survey.cases(options.device) if options.survey else own.cases())
        if re.search(options.only, f"{case.section} {case.stream} {case.work}")
    )
    if options.profile:
        if not on_cuda:
            parser.error("--profile is for cuda")
        for case in cases:
            show_to_profiler(case)
        return
    results = {
        "device": torch.cuda.get_device_name() if on_cuda else processor(),
        "threads": torch.get_num_threads(),
        "build": {
            name: pr.build_info()[name] for name in ("torch", "cuda", "cuda_kernels", "cpu_isa")
        },
    }
    rows = [measure(case, torch.cuda.synchronize if on_cuda else lambda: None) for case in cases]
    if not rows:
        parser.error(f"no row matches {options.only!r}")
    print(table(rows))
    print(*missed_targets(rows), sep="\n")
    if options.out:
        lines = ",\n".join(json.dumps(row) for row in rows)
        options.out.write_text(f'{json.dumps(results)[:-1]}, "rows": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
