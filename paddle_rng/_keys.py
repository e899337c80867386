"""Keys of the portable stream. A key is two int64 words, and drawing does not change it."""

from torch import Tensor
from typing_extensions import Unpack

from ._arguments import Device, word
from ._call import SeedOptions, call
from ._library import ops


def key(seed: int | Tensor, device: Device | None = None) -> Tensor:
    """The key of a 64-bit seed, which may be an integer tensor of one element."""
    if isinstance(seed, Tensor):
        return ops.key.tensor(seed, seed.device if device is None else device)  # type: ignore[no-any-return]
    return call(ops.key, (word("seed", seed),), {"device": device})


def split(key: Tensor, n: int) -> Tensor:
    """``n`` independent keys, of shape (n, 2). Fewer are a prefix of more."""
    return call(ops.split, (key, n), {})


def fold_in(key: Tensor, data: int | Tensor) -> Tensor:
    """An independent key for each 64-bit ``data``, such as a step, a layer or a rank."""
    if isinstance(data, Tensor) and isinstance(key, Tensor):
        return ops.fold_in.tensor(key, data)  # type: ignore[no-any-return]
    return call(ops.fold_in, (key, word("data", data)), {})


def next_key(device: Device | None = None, **options: Unpack[SeedOptions]) -> Tensor:
    """The key that a portable source would use for its next draw. The source moves on."""
    return call(ops.next_key, (), {**options, "device": device}, ())
