"""Hashes of every stream. `python tests/frozen.py` prints those of the CPU as JSON."""

import hashlib
import json

import torch
from support import FLOATS, ROOT, SAMPLERS, STREAMS, digest, ramp

import paddle_rng as pr

DATA = ROOT / "tests/frozen_data"
HASHES = json.loads((DATA / "hashes.json").read_text())
A100 = (108, 2048)
# These go through CUDA's approximate functions, so the CPU is only close.
INEXACT_ON_CPU = {"gaussian", "truncated_normal", "exponential", "poisson"}
MORE = {
    "wide randint": lambda api, n, _, device, **s: api.randint(
        -5, 3 * 2**61, [n], device=device, **s
    ),
    "short rows": lambda api, n, _, device, **s: api.randperm(9, batch=n // 99, device=device, **s),
    "longer rows": lambda api, n, _, device, **s: api.randperm(
        99, batch=n // 999, device=device, **s
    ),
    "tail": lambda api, n, t, device, **s: api.truncated_normal(
        [n], 0, 1, 3, 9, dtype=t, device=device, **s
    ),
    "flat": lambda api, n, t, device, **s: api.truncated_normal(
        [n], 0, 1, 0, 1, dtype=t, device=device, **s
    ),
    "large rates": lambda api, n, t, device, **s: api.poisson(ramp(n, 5e4, t, device), **s),
    "denormal": lambda api, n, t, device, **s: api.gaussian(
        [n], 0, 1e-310 if t == torch.float64 else 1e-40, dtype=t, device=device, **s
    ),
}


def hashes(device, api=pr):
    """For each sampler, one hash over four dtypes in turn. Portable float32 goes past 2^22."""
    result = {}
    for stream in STREAMS:
        for name, sampler in ({**SAMPLERS, **MORE} if stream == "portable" else SAMPLERS).items():
            if stream == "paddle_gpu" and name in INEXACT_ON_CPU:
                continue
            generator = api.Generator(2**40 + 7, stream, A100, device)
            total = hashlib.sha256()
            for dtype in FLOATS:
                n = 2**22 + 4099 if stream == "portable" and dtype == torch.float32 else 300_007
                total.update(digest(sampler(api, n, dtype, device, generator=generator)).encode())
            result[f"{stream} {name}"] = total.hexdigest()
    return result


if __name__ == "__main__":
    print(json.dumps(hashes("cpu"), indent=1))
