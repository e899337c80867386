"""The cards on which Paddle's GPU numbers depend, each as [multiprocessors, threads of each]."""

from collections.abc import Sequence

import torch

from .arguments import word

Card = str | Sequence[int]

# From NVIDIA's data sheets. A bare name is the SXM card.
_NVIDIA = {
    "P100": (56, 2048),
    "V100": (80, 2048),
    "T4": (40, 1024),
    "A10": (72, 1536),
    "A30": (56, 2048),
    "A40": (84, 1536),
    "A100": (108, 2048),
    "A800": (108, 2048),
    "L4": (58, 1536),
    "L40": (142, 1536),
    "L40S": (142, 1536),
    "H20": (78, 2048),
    "H100": (132, 2048),
    "H100-PCIE": (114, 2048),
    "H200": (132, 2048),
    "H800": (132, 2048),
    "RTX3090": (82, 1536),
    "RTX4090": (128, 1536),
}
# As ROCm reports them. An MI250 is two such devices, and a Radeon counts pairs of compute units.
_AMD = {"MI250": (104, 2048), "MI300X": (304, 2048), "MI308X": (80, 2048), "W7900": (48, 2048)}
_NAMED = {"paddle_gpu": _NVIDIA, "paddle_hip": _AMD}


def _on_a_card(stream: str | None) -> str | None:
    """What ``stream`` means on the cards of this torch."""
    if stream != "paddle":
        return stream
    return "paddle_hip" if torch.version.hip else "paddle_gpu"


def _sizes_of_name(card: str, stream: str | None) -> list[int] | None:
    name = card.upper().replace(" ", "")
    for own, cards in _NAMED.items():
        if name not in cards:
            continue
        if (meant := _on_a_card(stream)) in _NAMED and meant != own:
            means = "" if meant == stream else f", which here means {meant!r}"
            raise ValueError(
                f"card is {card!r}, where Paddle gives the stream {own!r}, but stream is "
                f"{stream!r}{means}. Choose {own!r}, or another card"
            )
        return list(cards[name])
    return None


def card_sizes(card: Card | None, stream: str | None) -> list[int] | None:
    """A name must be that of a card on which Paddle gives ``stream``."""
    if card is None:
        return None
    if isinstance(card, str):
        if known := _sizes_of_name(card, stream):
            return known
    elif isinstance(card, Sequence) and len(card) == 2:
        return [word("card", size) for size in card]
    raise ValueError(
        f"card must be (sm_count, max_threads_per_sm) or one of {[*_NVIDIA, *_AMD]}, got {card!r}"
    )


def card_at_hand(device: torch.device, stream: str) -> list[int] | None:
    """The device, if it is a card on which Paddle gives ``stream``."""
    if device.type != "cuda" or _on_a_card(stream) != _on_a_card("paddle"):
        return None
    card = torch.cuda.get_device_properties(device)
    return [card.multi_processor_count, card.max_threads_per_multi_processor]
