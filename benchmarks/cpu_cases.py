"""The CPU rows."""

from collections.abc import Iterator
from functools import partial

import any_batch
import distributions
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

N = 2**22
SAMPLERS = ("gaussian", "randint", "randperm", "poisson")
ALL_THREADS = torch.get_num_threads()


def other_libraries(rates: torch.Tensor) -> dict[str, Calls]:
    calls: dict[str, Calls] = {name: {} for name in SAMPLERS}
    if numpy := optional("numpy"):
        random, reals = numpy.random.default_rng(0), numpy.empty(N, "float32")
        calls["gaussian"]["NumPy"] = partial(random.standard_normal, dtype="float32", out=reals)
        calls["randint"]["NumPy"] = partial(random.integers, 0, 1000, N)
        calls["randperm"]["NumPy"] = partial(random.permutation, N)
        calls["poisson"]["NumPy"] = partial(random.poisson, rates.double().numpy())
    if mkl := optional("mkl_random"):
        calls["gaussian"]["mkl_random"] = partial(mkl.standard_normal, N)
        calls["randint"]["mkl_random"] = partial(mkl.randint, 0, 1000, N, "int64")
        calls["randperm"]["mkl_random"] = partial(mkl.permutation, N)
        calls["poisson"]["mkl_random"] = partial(mkl.poisson, rates.double().numpy())
    return calls


def portable(rates: torch.Tensor) -> Iterator[Case]:
    reals, integers = torch.empty(N), torch.empty(N, dtype=torch.int64)
    others = other_libraries(rates)
    others["gaussian"] |= torch_with_a_key(N, "cpu", reals)
    for work, ours, peer, target in [
        ("gaussian", partial(pr.gaussian, N, out=reals), partial(torch.randn, N, out=reals), 2),
        (
            "randint",
            partial(pr.randint, 0, 1000, N, out=integers),
            partial(torch.randint, 1000, (N,), out=integers),
            2,
        ),
        (
            "randperm",
            partial(pr.randperm, N, out=integers),
            partial(torch.randperm, N, out=integers),
            4,
        ),
        ("poisson", partial(pr.poisson, rates), partial(torch.poisson, rates), 5),
    ]:
        peers = {"torch": peer, **others[work]}
        yield Case("large", "portable", f"{work}, 2^22", ours, peers, {"torch": target})

        def on(threads: int, ours: partial[torch.Tensor] = ours) -> None:
            torch.set_num_threads(threads)
            ours()

        for threads in sorted({2, ALL_THREADS} - {1}):
            targets = {2: {"one thread": 1.7}, 16: {"one thread": 10.0}}.get(threads, {})
            alone: Calls = {"one thread": partial(on, 1)}
            yield Case(
                "threads",
                "portable",
                f"{work}, 2^22, {threads} threads",
                partial(on, threads),
                alone,
                targets,
            )


def paddle_streams(rates: torch.Tensor) -> Iterator[Case]:
    paddle = optional("paddle")
    theirs = paddle and paddle.to_tensor(rates.numpy())
    for work, ours, in_torch, in_paddle, target in [
        (
            "gaussian",
            partial(pr.gaussian, N),
            partial(torch.randn, N),
            lambda: paddle.randn([N]),
            2,
        ),
        (
            "randint",
            partial(pr.randint, 0, 1000, N),
            partial(torch.randint, 1000, (N,)),
            lambda: paddle.randint(0, 1000, [N]),
            3,
        ),
        (
            "randperm",
            partial(pr.randperm, N),
            partial(torch.randperm, N),
            lambda: paddle.randperm(N),
            2,
        ),
        (
            "poisson",
            partial(pr.poisson, rates),
            partial(torch.poisson, rates),
            lambda: paddle.poisson(theirs),
            1.2,
        ),
    ]:
        peers: Calls = {"torch": in_torch, **({"Paddle": in_paddle} if paddle else {})}
        yield Case(
            "large",
            "paddle_cpu",
            f"{work}, 2^22",
            ours,
            peers,
            {"Paddle": target} if paddle else {},
        )
        if work != "poisson":
            replayed = partial(ours, generator=pr.Generator(1, "paddle_gpu", "A100"))
            yield Case("large", "paddle_gpu", f"{work}, 2^22", replayed, {"torch": in_torch})
    x, sibling = rates % 64, pr.Generator(1, "paddle_gpu", (304, 2048))
    for work, ours, in_torch in [
        ("gaussian", partial(pr.gaussian, N), partial(torch.randn, N)),
        ("poisson below rate 64", partial(pr.poisson, x), partial(torch.poisson, x)),
    ]:
        peers = {"torch": in_torch, "paddle_gpu": partial(ours, generator=sibling)}
        yield Case("large", "paddle_hip", f"{work}, 2^22", ours, peers, {"paddle_gpu": 0.9})
    peers = {"torch": partial(torch.poisson, rates)}  # On the CPU, paddle_gpu refuses these rates.
    yield Case("large", "paddle_hip", "poisson, 2^22", partial(pr.poisson, rates), peers)


def cases() -> Iterator[Case]:
    rates = mixed_rates(N, "cpu")
    yield from small_calls(8, "cpu", slowest=2)
    yield from any_batch.loaders()
    yield from portable(rates)
    yield from paddle_streams(rates)
    yield from general_draws("cpu", shrink=16)
    yield from distributions.elementwise("cpu", power=22)
    yield from distributions.tokens("cpu", rows=16)
    for stream in "paddle_cpu", "portable":
        yield from growth(stream, dict.fromkeys(SAMPLERS, 22), "cpu")
    yield part_of_a_permutation("cpu")
