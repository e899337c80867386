"""Hashes of every stream. In tests/, `python -m stored.frozen` prints those of the CPU as JSON."""

import hashlib
import itertools
import json
import math

import torch
from support import FLOATS, PORTABLE_SAMPLERS, ROOT, SAMPLERS, STREAMS, digest, ramp

import paddle_rng as pr

DATA = ROOT / "tests/frozen_data"
HASHES = {
    name: value
    for path in sorted(DATA.glob("hashes*.json"))
    for name, value in json.loads(path.read_text()).items()
}
IN_PER_SAMPLE = json.loads((DATA / "per_sample_hashes_3.json").read_text())
A100 = (108, 2048)
# These go through CUDA's approximate functions, so the CPU is only close.
INEXACT_ON_CPU = {
    "paddle_gpu": ["gaussian", "truncated_normal", "exponential", "poisson"],
    "paddle_hip": ["gaussian", "truncated_normal", "exponential"],
}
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


# Half-precision values of these are now kept inside the support, which test_portable_definition.py
# checks against the rounded float32 values. So those are what is hashed.
KEPT_INSIDE = {"gamma", "beta", "dirichlet"}


class InFloat32:
    def __init__(self, api):
        self.api = api

    def __getattr__(self, name):
        draw = getattr(self.api, name)
        return lambda *inputs, **o: draw(*(x.float() for x in inputs), **o).to(inputs[0].dtype)


def hashes(device, api=pr, left_out=()):
    """For each sampler, one hash over four dtypes in turn. Some go past 2^22 in float32."""
    result = {}
    for stream in STREAMS:
        samplers = SAMPLERS | MORE | PORTABLE_SAMPLERS if stream == "portable" else SAMPLERS
        for name, sampler in samplers.items():
            if name in left_out or name in INEXACT_ON_CPU.get(stream, ()):
                continue
            generator = api.Generator(2**40 + 7, stream, A100, device)
            total = hashlib.sha256()
            for dtype in FLOATS:
                n = 2**22 + 4099 if stream == "portable" and dtype == torch.float32 else 300_007
                n = 40_009 if name in PORTABLE_SAMPLERS else n
                own = InFloat32(api) if name in KEPT_INSIDE and dtype.itemsize == 2 else api
                total.update(digest(sampler(own, n, dtype, device, generator=generator)).encode())
            result[f"{stream} {name}"] = total.hexdigest()
    return result


def hashes_in_per_sample(device):
    """For each layout of a batch, one hash over several samplers, dtypes and shapes."""
    ids, places = torch.tensor([5, -2, 2**40]), torch.arange(67)
    is_second = (places >= 20).expand(3, -1)
    layouts = {
        "padded": (ids, {}),
        "left-padded": (ids, {"positions": places - torch.tensor([[0], [9], [30]])}),
        "packed": (ids[:, None] + is_second, {"positions": places - 20 * is_second}),
        "time first": (ids, {"batch_axis": 1}),
        "repeated": ([4, 4, 4], {"repeats": "distinct"}),
    }
    shapes = (201,), (3, 67), (3, 67, 40), (67, 3, 40), (3, 4, 67, 67), (3, 2, 2, 5, 6), (7, 5)
    result = {}
    for name, (ids, options) in layouts.items():
        total = hashlib.sha256()
        with pr.per_sample(pr.key(7), ids, others="shared", **options):
            for shape, dtype in itertools.product(shapes, FLOATS[1:]):
                x = ramp(math.prod(shape), 30, dtype, device).view(shape)
                drawn = [draw(x) for draw in (pr.dropout, pr.gaussian_like, pr.poisson)]
                drawn += pr.categorical(x), pr.randperm(18, batch=shape[:2], device=device)
                total.update("".join(map(digest, drawn)).encode())
        result[name] = total.hexdigest()
    return result


if __name__ == "__main__":
    print(json.dumps(hashes("cpu"), indent=1))
