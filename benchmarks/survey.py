"""What programs call, taken over, against stock torch: every routed operator, and whole models."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import any_batch
import steps
import torch
import torch.nn.functional as F
from case import LEAST, Calls, Case
from models import routed
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
# The rows on a GPU that have another target than LEAST. Odd sizes waste words at each row's ends.
TARGETS = {
    f"{call}, channels_last, {shape}, {dtype}": 1.05
    for call, dtype in [("normal_", "float32"), ("dropout", "bfloat16")]
    for shape in ("3 channels", "7 x 7")
} | {
    f"{call}, transposed, odd sizes, {dtype}": 0.8
    for call in ("normal_", "uniform_")
    for dtype in DTYPES
}


def layouts(flat: Tensor) -> dict[str, Tensor]:
    """Views of a tensor whose length is a square, and a multiple of 4096."""
    n, side = len(flat), int(len(flat) ** 0.5)

    def images(*shape: int) -> Tensor:
        return flat[: n // 4096 * torch.Size(shape).numel()].view(-1, *shape).permute(0, 3, 1, 2)

    return {
        "dense": flat,
        "unaligned": flat[1:],
        "rows cut short": flat.view(side, side)[:, :-1],
        "every second": flat[::2],
        "3 of 4 columns": flat.view(-1, 4)[:, :3],
        "transposed": flat.view(side, side).T,
        "transposed, odd sizes": flat[: (side - 1) * (side - 3)].view(side - 1, -1).T,
        "heads inside": flat.view(-1, 16, 64).transpose(0, 1),
        "channels_last": images(8, 8, 64),
        "channels_last, 3 channels": images(32, 32, 3),
        "channels_last, 7 x 7": images(7, 7, 64),
    }


def both_ways(function: Callable[[Tensor], Tensor], x: Tensor) -> Callable[[], object]:
    leaf = x.detach().requires_grad_()
    return lambda: torch.autograd.grad(function(leaf), leaf, x)


def in_layouts(x: Tensor, out: Tensor) -> Calls:
    calls: Calls = {}
    for (layout, given), filled in zip(layouts(x).items(), layouts(out).values(), strict=True):
        calls[f"normal_, {layout}"] = filled.normal_
        calls[f"uniform_, {layout}"] = filled.uniform_
        calls[f"dropout, {layout}"] = partial(F.dropout, given.detach().requires_grad_(), 0.1)
    return calls


def elementwise(x: Tensor, out: Tensor) -> Calls:
    images = x.view(-1, 16, 8, 8)
    return {
        "dropout, both ways": both_ways(partial(F.dropout, p=0.1), x),
        "dropout in place": partial(F.dropout, out, 0.1, inplace=True),
        "dropout2d": partial(F.dropout2d, images, 0.1),
        "alpha_dropout": partial(F.alpha_dropout, x, 0.1, True),
        "dropout2d in place": partial(F.dropout2d, out.view_as(images), 0.1, inplace=True),
        "alpha_dropout in place": partial(F.alpha_dropout, out, 0.1, True, inplace=True),
        "feature_alpha_dropout in place": partial(
            F.feature_alpha_dropout, out.view_as(images), 0.1, True, inplace=True
        ),
        "rrelu in place": partial(F.rrelu, out, training=True, inplace=True),
        "feature_alpha_dropout": partial(F.feature_alpha_dropout, images, 0.1, True),
        "rrelu": partial(F.rrelu, x - 0.5, training=True),
        "bernoulli_": partial(out.bernoulli_, 0.3),
        "bernoulli of a tensor": partial(torch.bernoulli, x),
        "exponential_": out.exponential_,
        "geometric_": partial(out.geometric_, 0.3),
        "cauchy_": out.cauchy_,
        "log_normal_": out.log_normal_,
        "trunc_normal_": partial(nn.init.trunc_normal_, out, std=0.02),
        "normal of tensors": partial(torch.normal, x, x),
        "random_ below 10": partial(out.random_, 10),
    }


def of_other_dtypes(n: int, device: str) -> Calls:
    def empty(dtype: torch.dtype) -> Tensor:
        return torch.empty(n // 2, dtype=dtype, device=device)

    return {
        "bernoulli_, bool": partial(empty(torch.bool).bernoulli_, 0.3),
        "random_, uint8": partial(empty(torch.uint8).random_, 0, 200),
        "random_, int64": empty(torch.int64).random_,
        "random_ below 10^9, int32": partial(empty(torch.int32).random_, 10**9),
        "uniform_, float64": empty(torch.float64).uniform_,
        "normal_, float64": empty(torch.float64).normal_,
        "normal_, complex64": empty(torch.complex64).normal_,
    }


def with_rejection(x: Tensor) -> Calls:
    calls: Calls = {
        f"randperm {n}": partial(torch.randperm, n, device=x.device) for n in (10, 50000)
    }
    for rate in 0.01, 30, 10**6:
        calls[f"poisson, rate {rate}"] = partial(torch.poisson, torch.full_like(x, rate))
    for shape in 0.5, 2:
        calls[f"gamma at {shape}"] = partial(torch._standard_gamma, torch.full_like(x, shape))
    for width in 2, 1000:
        rows = x[: len(x) // width * width].view(-1, width) + 0.5
        calls[f"dirichlet, rows of {width}"] = partial(torch._sample_dirichlet, rows)
    return calls | {"binomial of 1 to 8": partial(torch.binomial, (8 * x).ceil(), x.flip(0))}


def small(device: str) -> Calls:
    x = torch.rand(1024, device=device)
    return {
        "rand": partial(torch.rand, 64, device=device),
        "randn": partial(torch.randn, 8, device=device),
        "randint": partial(torch.randint, 10, (64,), device=device),
        "randn_like": partial(torch.randn_like, x),
        "normal_": x.clone().normal_,
        "bernoulli_": partial(x.clone().bernoulli_, 0.5),
        "normal of a tensor": partial(torch.normal, x, 1.0),
        "dropout": partial(F.dropout, x.clone().requires_grad_(), 0.1),
        "dropout2d": partial(F.dropout2d, x.view(4, 16, 4, 4), 0.1),
        "rrelu": partial(F.rrelu, x, training=True),
        "a new TransformerEncoderLayer": partial(nn.TransformerEncoderLayer, 256, 4, device=device),
    }


def around_draws(device: str) -> Calls:
    """The take-over has a part in these too, but for the first."""
    x = torch.rand(1024, device=device)
    dropped = partial(checkpoint, lambda x: F.dropout(x, 0.1).sin(), use_reentrant=False)
    return {
        "torch.neg, which draws nothing": partial(torch.neg, x),
        "a small checkpoint, both ways": both_ways(dropped, x),
        "get_rng_state and set_rng_state": lambda: torch.set_rng_state(torch.get_rng_state()),
    }


def choices(x: Tensor) -> Iterator[Case]:
    """Against torch, ``categorical`` is softmax and multinomial."""
    key, on_cuda = pr.key(0, x.device), x.is_cuda
    shapes = [(32, 6), (2**20, 4), (65536, 18), (16384, 256), (4096, 1024)]
    shapes += [(1, 50257), (64, 50257), (256, 128256), (1, 2**22)]
    for rows, classes in shapes:
        rows = min(rows, len(x) // classes)
        weights, size = x[: rows * classes].view(rows, classes), f"{rows} x {classes}"
        kinds = [(1, False), (4, False), (4, True)]
        kinds += [(classes // 4, False), (classes, True)] * (rows == 1 or classes == 1024)
        for count, replaces in kinds:
            call = partial(torch.multinomial, weights, count, replaces)
            work = f"multinomial, {size}, {count} {'with' if replaces else 'without'} replacement"
            is_large = on_cuda and count == 1 and size in ("256 x 128256", "1048576 x 4")
            yield routed("choices", work, call, call, torch=2.5 if is_large else LEAST)
        target = 5 if on_cuda and size in ("1048576 x 4", "4096 x 1024") else LEAST
        peer = partial(lambda logits: torch.multinomial(logits.softmax(-1), 1), weights)
        ours = partial(pr.categorical, weights, key=key)
        yield routed("choices", f"categorical, {size}", ours, peer, torch=target)


def attention(
    shape: tuple[int, int, int, int], kind: str, dtype: torch.dtype, device: str
) -> Callable[[], object]:
    """Forward and backward, on tensors whose heads lie side by side in memory."""
    batch, heads, length, width = shape
    *inputs, gradient = (
        torch.randn(batch, length, heads, width, dtype=dtype, device=device).transpose(1, 2)
        for _ in range(4)
    )
    mask = None
    if kind == "padded":
        mask = steps.padding(batch, length, device).bool()[:, None, None].repeat(1, 1, length, 1)
    if kind == "a learnt bias":
        mask = torch.randn(1, heads, length, length, dtype=dtype, device=device)
    wanted = [x.requires_grad_() for x in (*inputs, *[mask] * (kind == "a learnt bias"))]
    attend = partial(F.scaled_dot_product_attention, *inputs, mask, 0.1, is_causal=kind == "causal")
    return lambda: torch.autograd.grad(attend(), wanted, gradient)


# The shape, the kind of mask, the dtype and the target.
ATTENTIONS = [
    ((8, 12, 1024, 64), "causal", "bfloat16", 1.1),
    ((64, 12, 128, 64), "padded", "bfloat16", 1.1),
    ((16, 12, 512, 64), "padded", "bfloat16", 1.1),
    ((32, 12, 317, 64), "padded", "bfloat16", LEAST),
    ((64, 12, 197, 64), "no mask", "bfloat16", 1.05),
    ((16, 12, 512, 64), "a learnt bias", "bfloat16", 2),
    ((2, 16, 4096, 128), "causal", "bfloat16", 0.97),
    ((1, 16, 8192, 128), "causal", "bfloat16", 0.97),
    ((1, 16, 16384, 128), "causal", "bfloat16", 0.8),
    ((2, 8, 2048, 256), "causal", "bfloat16", 0.8),
    ((16, 8, 512, 64), "no mask", "float32", LEAST),
]


def attentions(device: str) -> Iterator[Case]:
    tiny = attention((8, 4, 64, 64), "no mask", torch.bfloat16, device)
    yield routed("attention", "8 x 4 x 64 x 64, with the host's time", tiny, tiny, torch=1)
    if device == "cpu":
        call = attention((2, 12, 197, 64), "padded", torch.float32, device)
        yield routed("attention", "2 x 12 x 197 x 64, padded, float32", call, call, torch=LEAST)
        return
    for shape, kind, dtype, target in ATTENTIONS:
        call = attention(shape, kind, DTYPES[dtype], device)
        work = f"{' x '.join(map(str, shape))}, {kind}, {dtype}"
        yield replace(routed("attention", work, call, call, torch=target), in_kernels=True)


def operators(device: str, n: int) -> Iterator[Case]:
    def rows(section: str, calls: Calls, suffix: str = "") -> Iterator[Case]:
        for work, call in calls.items():
            target = TARGETS.get(work + suffix, LEAST) if device == "cuda" else LEAST
            yield routed(section, work + suffix, call, call, torch=target)

    yield from rows("small", small(device), ", small")
    yield from rows("around", around_draws(device))
    for name, dtype in DTYPES.items():
        x = torch.rand(n, dtype=dtype, device=device)
        yield from rows("layouts", in_layouts(x, torch.empty_like(x)), f", {name}")
        yield from rows("operators", elementwise(x, x.clone()), f", {name}")
    yield from rows("operators", of_other_dtypes(n, device))
    yield from rows("operators", with_rejection(torch.rand(n // 4, device=device)))
    yield from choices(torch.rand(max(n, 2**22), device=device))


def cases(device: str) -> Iterator[Case]:
    """The large tensors have 2^26 elements on a GPU, and 2^20 on the CPU."""
    on_cuda = device == "cuda"
    size = 2**26 if on_cuda else 2**20
    groups = operators(device, size), any_batch.in_per_sample(device), steps.cases(device)
    for case in chain(*groups, attentions(device)):
        yield replace(case, most_memory=(case.most_memory or 2) if on_cuda else None)
