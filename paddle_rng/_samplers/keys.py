"""Keys of the portable stream. A key is two int64 words, and drawing does not change it."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Unpack

from .._extension.arguments import Device, is_numpy, word
from .._extension.library import ops
from .._torch_private.eager import run_while_tracing
from .call import call
from .options import SeedOptions, with_keywords_described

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
    """Make the key of a seed. A key is two int64 words that name a draw of the portable stream.

    Drawing does not change a key, so the same key gives the same values. Get a new one for each use
    from ``split`` or ``fold_in``.

    Args:
        seed: An integer in [-2**63, 2**64), which gives a key of shape (2,). A list or a tensor of
            B seeds gives a batch of keys, of shape (B, 2), also if B is 1.
        device: Where the key lies, and so where its draws do by default.

    Raises:
        TypeError, ValueError: If a seed is not an integer, or is out of range.

    >>> key = pr.key(7)
    >>> torch.equal(pr.gaussian(3, key=key), pr.gaussian(3, key=key))
    True
    >>> pr.key([7, 8, 9]).shape
    torch.Size([3, 2])
    """
    seed = _tensor_or_word("seed", seed)
    if isinstance(seed, Tensor):
        return ops.key.batch(seed, seed.device if device is None else device)  # type: ignore[no-any-return]
    return call(ops.key, (seed,), {"device": device})


def split(key: Tensor, n: int) -> Tensor:
    """Derive several independent keys from one, as a tensor of shape (n, 2).

    Args:
        key: A key. A batch of keys, of shape (*B, 2), gives a result of shape (*B, n, 2).
        n: How many to derive. The first ones are the same for any ``n``.

    Raises:
        ValueError: If ``key`` is not a key, or ``n`` is negative.

    >>> for_weights, for_noise = pr.split(pr.key(0), 2)
    >>> torch.equal(for_weights, for_noise)
    False
    """
    return call(ops.split, (key, n), {})


def fold_in(key: Tensor, data: Words | str) -> Tensor:
    """Derive an independent key from a key and a label, such as a step, a rank or a sample's id.

    Args:
        key: A key, or a batch of keys.
        data: The label, which is a 64-bit integer or a string. A list or a tensor of
            integers gives a key for each, and broadcasts with a batch of keys. A string stands for
            the first 8 bytes of the SHA-256 of its UTF-8, read as a little-endian integer.

    Raises:
        TypeError, ValueError: If ``key`` is not a key, or ``data`` is none of those.

    >>> key = pr.fold_in(pr.key(0), "noise")
    >>> torch.equal(pr.fold_in(key, [17, 4, 99])[1], pr.fold_in(key, 4))
    True
    """
    data = _hash(data) if isinstance(data, str) else _tensor_or_word("data", data)
    if isinstance(data, Tensor) and isinstance(key, Tensor):
        return ops.fold_in.batch(key, data)  # type: ignore[no-any-return]
    return call(ops.fold_in, (key, data), {})


@with_keywords_described
def next_key(device: Device | None = None, **options: Unpack[SeedOptions]) -> Tensor:
    """Take the key that a source would use for its next draw. The source moves on as for that draw.

    Only the portable stream has keys, so any other is a ValueError.

    Args:
        device: The device of that draw, and of the key.

    >>> key = pr.next_key(generator=pr.Generator(1, "portable"))
    >>> first = pr.gaussian(3, generator=pr.Generator(1, "portable"))
    >>> torch.equal(pr.gaussian(3, key=key), first)
    True
    """
    return call(ops.next_key, (), {**options, "device": device}, ())
