"""The stored form of a generator: one int64 tensor on the CPU. docs/api.md gives the layout."""

import struct
import zlib
from typing import NamedTuple

import torch
from torch import Tensor

from .._extension.library import control

_MAGIC = int.from_bytes(b"PDLRNG\0\0", "little")
_VERSION = 1
_STREAMS = ("paddle", "paddle_cpu", "paddle_gpu", "portable", "paddle_hip")
_LENGTH = 322
_SAVER = 7  # The place of one plus the rank that saved it. In memory that word is zero.


class State(NamedTuple):
    stream: str
    card: list[int] | None
    words: Tensor  # GeneratorState, in csrc/core/engines/generator_state.h.


def _checksum(values: list[int]) -> int:
    return zlib.crc32(struct.pack(f"<{len(values)}q", *values))


def encode(state: State, saver: int | None = None) -> Tensor:
    header = [_MAGIC, _VERSION, _STREAMS.index(state.stream), *(state.card or (0, 0))]
    values = header + state.words.tolist()
    values[_SAVER] = 0 if saver is None else saver + 1
    return torch.tensor([*values, _checksum(values)], dtype=torch.int64, device="cpu")


def is_encoded(value: object) -> bool:
    if type(value) is not Tensor or value.shape != (_LENGTH,) or value.is_meta:
        return False
    return value.dtype == torch.int64 and int(value[0]) == _MAGIC


def saver_of(stored: Tensor) -> int | None:
    """The rank from whose state_dict it comes, if that was one of several."""
    return int(stored[_SAVER]) - 1 if stored[_SAVER] else None


def decode(stored: object) -> State:
    if not isinstance(stored, Tensor):
        raise TypeError(f"state must be a tensor from get_state, got {type(stored).__name__}")
    if stored.is_meta:
        raise ValueError(
            "state is on meta, and has no words: keep a Generator off the disk and meta"
        )
    malformed = f"state is malformed (a {stored.dtype} tensor of shape {tuple(stored.shape)})"
    values = stored.tolist() if stored.dtype == torch.int64 and stored.dim() == 1 else []
    if len(values) < 2 or values[0] != _MAGIC:
        raise ValueError(f"{malformed}: it does not come from get_state")
    if values[1] != _VERSION:
        raise ValueError(f"state has format {values[1]}, which needs a newer paddle_rng")
    if len(values) != _LENGTH or values[-1] != _checksum(values[:-1]):
        raise ValueError(f"{malformed}: it is truncated or corrupt")
    values[_SAVER] = 0
    stream, card = values[2], values[3:5] if any(values[3:5]) else None
    words = torch.tensor(values[5:-1], dtype=torch.int64, device="cpu")
    if not 0 <= stream < len(_STREAMS) or not control.is_valid_state(words):
        raise ValueError(f"{malformed}: no seed leads to it")
    control.check_stream(_STREAMS[stream], card)
    return State(_STREAMS[stream], card, words)
