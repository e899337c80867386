"""The rows of the samplers that only the portable stream has, for either device."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from case import Calls, Case, optional

import paddle_rng as pr

VOCABULARY = 128_256


def log_uniform(n: int, low: float, high: float, device: str) -> torch.Tensor:
    return torch.empty(n, device=device).uniform_(math.log(low), math.log(high)).exp_()


def _case(work: str, ours: Callable[[], object], peers: Calls, **targets: float) -> Case:
    return Case("distributions", "portable", work, ours, peers, targets)


def elementwise(device: str, power: int) -> Iterator[Case]:
    n, is_cuda = 2**power, device == "cuda"
    numpy = None if is_cuda else optional("numpy")
    random = numpy and numpy.random.default_rng(0)

    shapes = log_uniform(n, 0.1, 100, device)
    peers: Calls = {"torch": partial(torch._standard_gamma, shapes)}
    if numpy:
        peers["NumPy"] = partial(random.standard_gamma, shapes.numpy(), dtype="float32")
    targets = {"torch": 1.5} if is_cuda else {"NumPy": 3.0} if numpy else {}
    yield _case(f"gamma, 2^{power}", partial(pr.gamma, shapes), peers, **targets)
    rows = shapes.view(-1, 16)
    peers = {"torch": partial(torch._sample_dirichlet, rows)}
    work = f"dirichlet, rows of 16, 2^{power}"
    yield _case(work, partial(pr.dirichlet, rows), peers, torch=2 if is_cuda else 3)

    counts, chances = log_uniform(n, 1, 1e4, device).round_(), torch.rand(n, device=device)
    peers = {"torch": partial(torch.binomial, counts, chances)}
    if numpy:
        peers["NumPy"] = partial(random.binomial, counts.long().numpy(), chances.double().numpy())
    ours = partial(pr.binomial, counts, chances)
    yield _case(f"binomial, 2^{power}", ours, peers, torch=50 if is_cuda else 3)

    ours = partial(pr.stochastic_round, chances, torch.bfloat16)
    targets = {"cast": 0.85} if is_cuda else {}
    yield _case(f"stochastic_round, 2^{power}", ours, {"cast": chances.bfloat16}, **targets)

    def empty() -> torch.Tensor:
        return torch.empty(n, device=device)

    for name, parameters, peer in [
        ("gumbel", (), lambda: empty().exponential_().log_().neg_()),
        ("cauchy", (), lambda: empty().cauchy_()),
        ("log_normal", (), lambda: empty().log_normal_(0, 1)),
        ("geometric", (0.3,), lambda: empty().geometric_(0.3)),
    ]:
        ours = partial(getattr(pr, name), n, *parameters, device=device)
        yield _case(f"{name}, 2^{power}", ours, {"torch": peer}, torch=1.1 if is_cuda else 2)


def by_sorting(logits: torch.Tensor, top_p: float) -> torch.Tensor:
    shares, tokens = logits.softmax(-1).sort(descending=True)
    shares.masked_fill_(shares.cumsum(-1) - shares >= top_p, 0)
    return tokens.gather(-1, torch.multinomial(shares, 1))


def by_topk(logits: torch.Tensor, k: int) -> torch.Tensor:
    greatest, tokens = logits.topk(k)
    return tokens.gather(-1, torch.multinomial(greatest.softmax(-1), 1))


def by_flashinfer(logits: torch.Tensor, **limit: float) -> Calls:
    """``limit`` is top_p or top_k, for which it takes probabilities, or nothing."""
    if not (logits.is_cuda and (flashinfer := optional("flashinfer"))):
        return {}
    sampling = flashinfer.sampling
    if not limit:
        return {"FlashInfer": partial(sampling.sampling_from_logits, logits)}
    sample = getattr(sampling, f"{next(iter(limit))}_sampling_from_probs")
    return {"FlashInfer": lambda: sample(sampling.softmax(logits), **limit)}


def tokens(device: str, rows: int) -> Iterator[Case]:
    is_cuda, size = device == "cuda", f"{rows} x {VOCABULARY}"
    logits = pr.gaussian((rows, VOCABULARY), 0, 3, key=pr.key(0, device))
    keys = pr.split(pr.key(1, device), rows)

    def plain(logits: torch.Tensor) -> Calls:
        return {
            "torch": lambda: torch.multinomial(logits.softmax(-1), 1),
            "argmax": partial(logits.argmax, -1),
            **by_flashinfer(logits),
        }

    ours = partial(pr.categorical, logits, key=keys)
    targets = {"argmax": 0.85} if is_cuda else {"torch": 8.0}
    yield _case(f"categorical, {size}", ours, plain(logits), **targets)
    peers: Calls = {"torch": partial(by_sorting, logits, 0.9), **by_flashinfer(logits, top_p=0.9)}
    target = 15 if is_cuda else 10
    yield _case("the same, top_p=0.9", partial(ours, top_p=0.9), peers, torch=target)
    peers = {**peers, "topk": partial(by_topk, logits, 50), **by_flashinfer(logits, top_k=50)}
    yield _case("the same, top_k=50", partial(ours, top_k=50), peers, torch=target)
    if is_cuda:
        ours = partial(pr.categorical, logits[:1], key=keys[:1])
        yield _case(f"categorical, 1 x {VOCABULARY}", ours, plain(logits[:1]), torch=6)
