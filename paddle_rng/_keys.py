"""Keys of the portable stream. A key is two int64 words, and drawing does not change it."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Unpack

from ._arguments import Device, is_numpy, word
from ._call import call
from ._library import ops
from ._options import SeedOptions
from ._torch_private.eager import run_while_tracing

Words = int | Sequence[int] | Tensor


@run_while_tracing
def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little", signed=True)


def _tensor_or_word(name: str, value: Any) -> Tensor | int:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, (list, tuple, range)) or (is_numpy(value) and value.ndim == 1):
        return torch.tensor([word(name, each) for each in value], dtype=torch.int64, device="cpu")
    return word(name, value)


def key(seed: Words, device: Device | None = None) -> Tensor:
    """The key of a 64-bit seed. Seeds of shape (B,) give a batch of keys, of shape (B, 2).

    One seed gives one key, of shape (2,), even in a list or a tensor.
    """
    seed = _tensor_or_word("seed", seed)
    if isinstance(seed, Tensor):
        return ops.key.tensor(seed, seed.device if device is None else device)  # type: ignore[no-any-return]
    return call(ops.key, (seed,), {"device": device})


def split(key: Tensor, n: int) -> Tensor:
    """``n`` independent keys, of shape (n, 2). Fewer are a prefix of more."""
    return call(ops.split, (key, n), {})


def fold_in(key: Tensor, data: Words | str) -> Tensor:
    """An independent key for each 64-bit ``data``, such as a step, a rank or a sample's id.

    Several values broadcast with a batch of keys. A string, such as a layer's name, stands for the
    first 8 bytes of the SHA-256 of its UTF-8, read as a little-endian integer.
    """
    data = _hash(data) if isinstance(data, str) else _tensor_or_word("data", data)
    if isinstance(data, Tensor) and isinstance(key, Tensor):
        return ops.fold_in.tensor(key, data)  # type: ignore[no-any-return]
    return call(ops.fold_in, (key, data), {})


def next_key(device: Device | None = None, **options: Unpack[SeedOptions]) -> Tensor:
    """The key that a portable source would use for its next draw. The source moves on."""
    return call(ops.next_key, (), {**options, "device": device}, ())
