"""The rows for compiled code, the shape of a row under the take-over, and GPT-2."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from case import Calls, Case
from torch import Tensor, nn

import paddle_rng as pr

Drop = Callable[[Tensor, float], Tensor]


def compiled(function: Callable[..., Tensor], *arguments: Any) -> Callable[[], object]:
    """With a backward pass if the first argument needs a gradient."""
    run = partial(torch.compile(function, fullgraph=True, dynamic=False), *arguments)
    if not arguments[0].requires_grad:
        return run
    needed = [each for each in arguments if getattr(each, "requires_grad", False)]
    gradient = torch.ones_like(arguments[0])
    return lambda: torch.autograd.grad(run(), needed, gradient)


def noise(x: Tensor, like: Callable[[Tensor], Tensor]) -> Tensor:
    return 0.9 * x + 0.1 * like(x)


def norm(x: Tensor, residual: Tensor, drop: Drop) -> Tensor:
    return F.layer_norm(residual + drop(x, 0.1), x.shape[-1:])


def gelu(x: Tensor, drop: Drop) -> Tensor:
    return drop(F.gelu(x), 0.1)


def small_layers(x: Tensor, weight: Tensor, drop: Drop) -> Tensor:
    for _ in range(24):
        x = drop(x @ weight, 0.1)
    return x


def compiled_rows() -> Iterator[Case]:
    def case(work: str, ours: Callable[[], object], peers: Calls, **targets: float) -> Case:
        timing = {"in_kernels": "2^26" in work, "most_memory": 2}
        return Case("compiled", "portable", work, ours, peers, targets, **timing)

    def with_dropout(
        work: str, function: Callable[..., Tensor], *inputs: Tensor, target: float
    ) -> Case:
        peers = {"torch": compiled(function, *inputs, F.dropout)}
        return case(work, compiled(function, *inputs, pr.dropout), peers, torch=target)

    small = torch.ones(64, 64, device="cuda")
    yield with_dropout("24 small layers with dropout", small_layers, small, small / 64, target=0.85)

    x = torch.ones(2**16, 2**10, device="cuda")
    half = x.bfloat16()
    images = half.view(256, 256, 32, 32).contiguous(memory_format=torch.channels_last)
    for name, each, targets in [
        ("float32", x, {"copy": 0.9}),
        ("bfloat16", half, {"torch": 2.4}),
        ("bfloat16 channels_last", images, {"copy": 0.8}),
    ]:
        peers = {"torch": compiled(noise, each, torch.randn_like), "copy": each.clone}
        yield case(
            f"add noise, {name}, 2^26", compiled(noise, each, pr.gaussian_like), peers, **targets
        )

    first, second = (half.clone().requires_grad_() for _ in range(2))
    for work, function, inputs in [
        ("dropout, residual and layer norm, both ways, 2^26", norm, (first, second)),
        ("gelu and dropout, both ways, 2^26", gelu, (first,)),
    ]:
        yield with_dropout(work, function, *inputs, target=1.2)


def routed(section: str, work: str, ours: Any, peer: Any, **targets: float) -> Case:
    return Case(section, "portable", work, ours, {"torch": peer}, targets, takes_over=True)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, attention_rate: float) -> None:
        super().__init__()
        self.heads, self.attention_rate = heads, attention_rate
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.projection = nn.Sequential(nn.Linear(width, width), nn.Dropout(0.1))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU("tanh"),
            nn.Linear(4 * width, width),
            nn.Dropout(0.1),
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, None, self.attention_rate, is_causal=True)
        x = x + self.projection(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt2(nn.Module):
    """The small one. It gives its loss."""

    def __init__(self, attention_rate: float, depth: int = 12) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(50304, 768), nn.Embedding(1024, 768)
        blocks = (Block(768, 12, attention_rate) for _ in range(depth))
        self.body = nn.Sequential(nn.Dropout(0.1), *blocks, nn.LayerNorm(768))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.body(self.words(tokens) + self.places.weight[: tokens.shape[1]])
        return F.cross_entropy(F.linear(x, self.words.weight).flatten(0, 1), tokens.flatten())
