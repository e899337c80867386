"""Which kinds of card the CUDA kernels are compiled for.

An *entry* is written as in TORCH_CUDA_ARCH_LIST. "9.0" asks for machine code for sm_90. "9.0+PTX"
adds PTX, which the driver compiles for any later card when a kernel is first used.
"""

import re

# A kind of card is its compute capability: (9, 0) is sm_90.
Card = tuple[int, int]
# For a build that sees no card. 10.0 and 12.0 are Blackwell, and the PTX serves other later cards.
DEFAULT_ARCHITECTURES = "7.5 8.0 9.0+PTX 10.0 12.0"
# The names that TORCH_CUDA_ARCH_LIST may hold, with the meanings that torch gives them.
FAMILIES = {
    "Kepler": "3.5+PTX",
    "Kepler+Tesla": "3.7",
    "Maxwell": "5.0 5.2+PTX",
    "Maxwell+Tegra": "5.3",
    "Pascal": "6.0 6.1+PTX",
    "Volta": "7.0+PTX",
    "Volta+Tegra": "7.2",
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ampere+Tegra": "8.7",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 10.3 12.0 12.1+PTX",
    "Blackwell+Tegra": "11.0",
    "Rubin": "10.7+PTX",
}
OLDEST = (7, 0)
KNOWN_TO_EVERY_NVCC = frozenset({(7, 5), (8, 0), (8, 6), (8, 7), (8, 9), (9, 0)})


def _card_of(entry: str) -> Card:
    if not (parts := re.fullmatch(r"(\d+)\.(\d)[af]?(\+PTX)?", entry)):
        raise ValueError(f"there is no kind of card called {entry!r}")
    return int(parts[1]), int(parts[2])


def _entry_of(card: Card) -> str:
    return "{}.{}".format(*card)


def choose(asked: str, visible: list[Card], known: frozenset[Card]) -> str:
    """The entries for a build. ``known`` are the cards that its nvcc can compile for."""
    oldest = min(card for card in known if card >= OLDEST)
    floor = f"the kernels need a card of {_entry_of(oldest)} or later"
    words = asked.replace(";", " ").split()
    if words not in ([], ["native"]):
        named = " ".join(FAMILIES.get(word, word) for word in words).split()
        # Container images and conda set long lists, which begin with old cards.
        if not (entries := [entry for entry in named if _card_of(entry) >= oldest]):
            raise ValueError(f"{floor}, but the list is {' '.join(words)}")
    elif visible:
        if min(visible) < oldest:
            raise ValueError(f"{floor}, but this machine has one of {_entry_of(min(visible))}")
        entries = [*map(_entry_of, sorted(visible)), f"{_entry_of(max(visible))}+PTX"]
    else:
        entries = [entry for entry in DEFAULT_ARCHITECTURES.split() if _card_of(entry) in known]

    def served(entry: str) -> str:
        nearest = max(card for card in known if card <= _card_of(entry))
        return entry if nearest == _card_of(entry) else f"{_entry_of(nearest)}+PTX"

    chosen = dict.fromkeys(map(served, entries))
    return " ".join(entry for entry in chosen if f"{entry}+PTX" not in chosen)


def gencode_flags(entries: str) -> list[str]:
    flags = []
    for entry in entries.split():
        number = entry.removesuffix("+PTX").replace(".", "")
        flags.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if entry.endswith("+PTX"):
            flags.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    return flags
