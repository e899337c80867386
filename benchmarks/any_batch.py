"""The rows for per_sample and for PortableDataLoader. Each of ours makes and enters its block."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from case import LEAST, Case
from models import routed
from torch import Tensor
from torch.utils.data import DataLoader

import paddle_rng as pr

KEY = pr.key(0)


def layout_of(name: str, rows: int, length: int) -> dict[str, Any]:
    """per_sample's arguments. Rows are padded by up to a quarter, or packed with three samples."""
    ids, places = torch.arange(rows), torch.arange(length)
    if name == "padded":
        return {"ids": ids}
    if name == "left-padded":
        return {"ids": ids, "positions": (places - ids[:, None] * length // 4 // rows).clamp_min(0)}
    longest = length // 3 + 1 + ids[:, None]
    return {"ids": 3 * ids[:, None] + places // longest, "positions": places % longest}


def in_block(layout: dict[str, Any], call: Callable[[], object]) -> None:
    with pr.per_sample(KEY, **layout):
        call()


def row(work: str, name: str, rows: int, length: int, call: Any) -> Case:
    ours = partial(in_block, layout_of(name, rows, length), call)
    return routed("batch", f"{work}, {name}", ours, call, torch=LEAST)


def twelve(call: Callable[[], object]) -> None:
    for _ in range(12):
        call()


def attend(x: Tensor) -> None:
    y = F.scaled_dot_product_attention(x, x, x, None, 0.1, is_causal=True)
    torch.autograd.grad(y, x, y)


def dropouts(device: str, rows: int) -> Iterator[Case]:
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    images = torch.channels_last
    for what, shape, memory_format, layouts in [
        ("tokens", (rows, 1024, 768), torch.contiguous_format, ["padded", "packed"]),
        ("weights", (rows, 12, 197, 197), torch.contiguous_format, ["padded", "left-padded"]),
        ("channels_last images", (rows, 256, 56, 56), images, ["padded"]),
    ]:
        x = torch.ones(shape, dtype=dtype, device=device).to(memory_format=memory_format)
        work = f"12 dropouts of {what}, {' x '.join(map(str, shape))}"
        for name in layouts:
            yield row(work, name, rows, shape[-2], partial(twelve, partial(F.dropout, x, 0.1)))


def in_per_sample(device: str) -> Iterator[Case]:
    yield from dropouts(device, 64 if device == "cuda" else 2)
    if device == "cuda":
        x = torch.randn(8, 12, 1024, 64, dtype=torch.bfloat16, device=device, requires_grad=True)
        for name in "padded", "packed":
            work = "12 causal attentions, both ways, 8 x 12 x 1024 x 64"
            yield row(work, name, 8, 1024, partial(twelve, partial(attend, x)))


def loaders() -> Iterator[Case]:
    for size in 1, 32:
        ours = pr.data.PortableDataLoader(range(1000), size)
        peers = {"torch": partial(list, DataLoader(range(1000), size, shuffle=True))}
        work = f"a pass over 1000 integers, in batches of {size}"
        yield Case("loader", "portable", work, partial(list, ours), peers)
