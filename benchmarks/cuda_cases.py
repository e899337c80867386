"""The GPU rows. Every contender allocates its output."""

import ctypes
import os
from collections.abc import Callable, Iterator
from functools import partial

import distributions
import models
import torch
from case import (
    Calls,
    Case,
    general_draws,
    growth,
    mixed_rates,
    optional,
    part_of_a_permutation,
    small_calls,
    torch_with_a_key,
)

import paddle_rng as pr

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
N = 2**28
ON = {"device": "cuda"}
GPU_STREAMS = ("paddle_gpu", "portable")


def fill(n: int, dtype: torch.dtype) -> Callable[[], object]:
    return lambda: torch.full((n,), 3, dtype=dtype, **ON)


def curand_normal(dtype: torch.dtype) -> Calls:
    """cuRAND's host API with Philox, from the library that torch has loaded."""
    if dtype.itemsize == 2:
        return {}
    curand, generator, philox = ctypes.CDLL("libcurand.so.10"), ctypes.c_void_p(), 161
    assert curand.curandCreateGenerator(ctypes.byref(generator), philox) == 0
    double = dtype == torch.float64
    generate = curand.curandGenerateNormalDouble if double else curand.curandGenerateNormal
    real = ctypes.c_double if double else ctypes.c_float

    def call() -> None:
        address = ctypes.c_void_p(torch.empty(N, dtype=dtype, **ON).data_ptr())
        assert generate(generator, address, ctypes.c_size_t(N), real(0), real(1)) == 0

    return {"cuRAND": call}


def other_libraries(in_jax: Callable[..., object], in_cupy: Callable[..., object]) -> Calls:
    """They are given (jax.random, key) and cupy.random."""
    calls: Calls = {}
    if jax := optional("jax"):
        compiled, key = jax.jit(partial(in_jax, jax.random)), jax.random.key(0)
        calls["JAX"] = lambda: compiled(key).block_until_ready()
    if cupy := optional("cupy"):
        calls["CuPy"] = partial(in_cupy, cupy.random)
    return calls


def gaussians() -> Iterator[Case]:
    others = other_libraries(
        lambda random, key: random.normal(key, (N,)),
        lambda random: random.standard_normal(N, dtype="float32"),
    ) | torch_with_a_key(N, "cuda")
    for stream, target in zip(GPU_STREAMS, (1.35, 1.45), strict=True):
        for name in "float32", "bfloat16", "float64":
            dtype = getattr(torch, name)
            peers = {"torch": partial(torch.randn, N, dtype=dtype, **ON), **curand_normal(dtype)}
            peers |= {
                "fill": fill(N, dtype),
                **(others if (stream, name) == ("portable", "float32") else {}),
            }
            targets = {"torch": 1.1 if name == "float64" else target}
            targets |= {"cuRAND": 1.0} if (stream, name) == ("paddle_gpu", "float32") else {}
            ours = partial(pr.gaussian, N, dtype=dtype, **ON)
            yield Case("large", stream, f"gaussian {name}, 2^28", ours, peers, targets)
    peers = {"torch": partial(torch.randn, N, **ON)}
    ours = partial(pr.gaussian, N, seed=1, **ON)
    yield Case(
        "large", "paddle_gpu", "gaussian float32, per-op seed, 2^28", ours, peers, {"torch": 1}
    )
    ours = partial(pr.gaussian, N, generator=pr.Generator(1, "portable", **ON))
    yield Case(
        "large", "portable", "gaussian float32, Generator, 2^28", ours, peers, {"torch": 1.45}
    )
    ours = partial(pr.gaussian, (2**14, 2**15), region=(..., slice(2**14)), **ON)
    yield Case("large", "portable", "gaussian float32, half of each row, 2^28", ours, peers)


def integers() -> Iterator[Case]:
    others = other_libraries(
        lambda random, key: random.randint(key, (N,), 0, 1000),
        lambda random: random.randint(0, 1000, N, dtype="int32"),
    )
    for stream, target in zip(GPU_STREAMS, (0.9, 0.95), strict=True):
        for name in "int32", "int64":
            dtype = getattr(torch, name)
            peers = {
                "torch": partial(torch.randint, 1000, (N,), dtype=dtype, **ON),
                "fill": fill(N, dtype),
            }
            peers |= others if (stream, name) == ("portable", "int32") else {}
            ours = partial(pr.randint, 0, 1000, N, dtype=dtype, **ON)
            yield Case("large", stream, f"randint {name}, 2^28", ours, peers, {"fill": target})
    peers = {
        "torch": partial(torch.randint, 1000, (N,), **ON),
        "host": lambda: pr.randint(0, 1000, N, seed=1).cuda(),
    }
    ours = partial(pr.randint, 0, 1000, N, **ON)
    yield Case(
        "large", "paddle_cpu", "randint int64, 2^28", ours, peers, {"torch": 0.75, "host": 1000}
    )


def permutations() -> Iterator[Case]:
    others = other_libraries(
        lambda random, key: random.permutation(key, 2**24), lambda random: random.permutation(2**24)
    )
    host: Calls = {"host": lambda: pr.randperm(2**24, seed=1).cuda()}
    for stream, n, size, more, targets in [
        ("paddle_gpu", 2**24, "2^24", {}, {"torch": 2.0}),
        ("paddle_cpu", 2**24, "2^24", host, {"torch": 0.8, "host": 100}),
        ("portable", 2**24, "2^24", others, {"torch": 10}),
        ("portable", 2**24 + 1, "2^24 + 1", {}, {"torch": 10}),
        ("portable", 10**7, "10^7", {}, {"torch": 10}),
    ]:
        peers = {"torch": partial(torch.randperm, n, **ON), **more}
        yield Case(
            "large", stream, f"randperm, {size}", partial(pr.randperm, n, **ON), peers, targets
        )


def poissons() -> Iterator[Case]:
    x, others = mixed_rates(2**26, "cuda"), {}
    if jax := optional("jax"):
        rates, draw = jax.numpy.from_dlpack(x), jax.jit(jax.random.poisson)
        others["JAX"] = lambda: draw(jax.random.key(0), rates).block_until_ready()
    if cupy := optional("cupy"):
        others["CuPy"] = partial(cupy.random.poisson, cupy.from_dlpack(x))
    for stream, target in zip(GPU_STREAMS, (1.5, 6), strict=True):
        peers = {"torch": partial(torch.poisson, x), **(others if stream == "portable" else {})}
        yield Case(
            "large",
            stream,
            "poisson, mixed rates, 2^26",
            partial(pr.poisson, x),
            peers,
            {"torch": target},
        )
        for rate in 0.5, 4, 30, 200, 10_000:
            constant = torch.full_like(x, rate)
            ours, peers = partial(pr.poisson, constant), {"torch": partial(torch.poisson, constant)}
            yield Case("large", stream, f"poisson, rate {rate}, 2^26", ours, peers, {"torch": 1.1})


def masks() -> Iterator[Case]:
    x = torch.rand(N, **ON)
    leaf = x.detach().requires_grad_()
    # Each pass of dropout moves 9 bytes an element, and so does a copy of 4.5.
    nine_bytes = torch.empty(N * 9 // 8, **ON)

    def both_passes(dropout: Callable[..., torch.Tensor]) -> Callable[[], object]:
        return lambda: torch.autograd.grad(dropout(leaf, 0.3), leaf, x)

    for stream in GPU_STREAMS:
        for work, ours, peer, ceiling in [
            (
                "uniform",
                partial(pr.uniform, N, **ON),
                partial(torch.rand, N, **ON),
                fill(N, x.dtype),
            ),
            ("bernoulli", partial(pr.bernoulli, x), partial(torch.bernoulli, x), x.clone),
            (
                "dropout, forward and backward",
                both_passes(pr.dropout),
                both_passes(torch.nn.functional.dropout),
                lambda: (nine_bytes.clone(), nine_bytes.clone()),
            ),
        ]:
            name = "fill" if work == "uniform" else "copy"
            peers = {"torch": peer, name: ceiling}
            yield Case("large", stream, f"{work}, 2^28", ours, peers, {"torch": 1, name: 0.9})


def paddle_hip() -> Iterator[Case]:
    """Beside paddle_gpu for a card of the same size."""
    x, mixed = torch.rand(N, **ON), mixed_rates(2**26, "cuda")
    rows: list[tuple[str, Callable[..., object], Callable[[], object]]] = [
        *(
            (
                f"{work} {name}, 2^28",
                partial(getattr(pr, work), N, dtype=name, **ON),
                partial(in_torch, N, dtype=getattr(torch, name), **ON),
            )
            for work, in_torch in (("gaussian", torch.randn), ("uniform", torch.rand))
            for name in ("float32", "float64")
        ),
        ("bernoulli, 2^28", partial(pr.bernoulli, x), partial(torch.bernoulli, x)),
        ("dropout, 2^28", partial(pr.dropout, x), partial(torch.dropout, x, 0.5, True)),
        ("poisson, mixed rates, 2^26", partial(pr.poisson, mixed), partial(torch.poisson, mixed)),
    ]
    for rate in 0.5, 4, 30, 200, 10_000:
        rates = torch.full_like(mixed, rate)
        work = f"poisson, rate {rate}, 2^26"
        rows.append((work, partial(pr.poisson, rates), partial(torch.poisson, rates)))
    sibling = pr.Generator(1, "paddle_gpu", (304, 2048), **ON)
    for work, ours, peer in rows:
        peers = {"torch": peer, "paddle_gpu": partial(ours, generator=sibling)}
        yield Case("large", "paddle_hip", work, ours, peers, {"paddle_gpu": 0.9})


def medium_sizes() -> Iterator[Case]:
    for stream in (*GPU_STREAMS, "paddle_cpu"):
        for power in 16, 20:
            n = 2**power
            rates, x = mixed_rates(n, "cuda"), torch.rand(n, **ON)
            for work, ours, peer in [
                ("gaussian", partial(pr.gaussian, (n,), **ON), partial(torch.randn, (n,), **ON)),
                ("uniform", partial(pr.uniform, (n,), **ON), partial(torch.rand, (n,), **ON)),
                (
                    "randint",
                    partial(pr.randint, 0, 9, (n,), **ON),
                    partial(torch.randint, 9, (n,), **ON),
                ),
                ("randperm", partial(pr.randperm, n, **ON), partial(torch.randperm, n, **ON)),
                ("poisson", partial(pr.poisson, rates), partial(torch.poisson, rates)),
                ("bernoulli", partial(pr.bernoulli, x), partial(torch.bernoulli, x)),
                ("dropout", partial(pr.dropout, x), partial(torch.dropout, x, 0.5, True)),
            ]:
                if stream != "paddle_cpu" or work in ("randint", "randperm"):
                    targets = {} if stream == "paddle_cpu" else {"torch": 0.7}
                    yield Case(
                        "medium", stream, f"{work}, 2^{power}", ours, {"torch": peer}, targets
                    )


def cases() -> Iterator[Case]:
    yield from small_calls(1024, "cuda", slowest=1.3)
    for group in medium_sizes, gaussians, integers, permutations, poissons, masks, paddle_hip:
        yield from group()
    yield from general_draws("cuda", shrink=1)
    yield from distributions.elementwise("cuda", power=26)
    yield from distributions.tokens("cuda", rows=256)
    integer_powers = {"randint": 28, "randperm": 24}
    yield from growth("paddle_cpu", integer_powers, "cuda")
    for stream in GPU_STREAMS:
        yield from growth(stream, {"gaussian": 28, **integer_powers, "poisson": 26}, "cuda")
    yield part_of_a_permutation("cuda")
    yield from models.compiled_rows()  # Last, as these end with the profiler's rows.
