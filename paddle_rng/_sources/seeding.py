"""The global source, the named generators, and what child processes get of them."""

import warnings
from typing import NamedTuple

import torch
from typing_extensions import Self

from .._extension.arguments import Device
from .._extension.cards import Card
from .._extension.library import control
from .._torch_private.eager import not_compiled
from . import children, tapes
from .generator import Generator, seeded_state
from .state_format import State


def _refuse_capture() -> None:
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            "a CUDA graph cannot capture seeding: it would happen now, and not at a replay. Seed "
            "before each replay, or capture manual_seed of a pr.Generator on that GPU"
        )


class _NamedGenerator(Generator):
    def _seed_for_worker(self) -> None:
        pass  # Each child process has reseeded it.

    def _move(self, device: torch.device) -> None:
        pass  # It never moves, since the seed operator holds its state on the CPU.

    def _load(self, state: State) -> Self:
        _refuse_capture()
        return self if children.is_repeating_parents_imports() else super()._load(state)


class _ChildSeeds(NamedTuple):
    seeding: tuple[int, str, list[int] | None] | None  # pr.seed's arguments. None follows torch.
    named: dict[str, int]
    follows_cpu: bool
    for_generators: int | None  # See children.own_seed.


named: dict[str, Generator] = {}
child_counts = children.ChildCounts()
# torch's seed for as long as the program has chosen none. torch starts with 64 random bits.
_unchosen_seed = torch.initial_seed() if torch.initial_seed() >> 32 else None


def note_seeding_of_torch() -> None:
    global _unchosen_seed
    _unchosen_seed = None


def seed_torch_unless_program_has() -> None:
    """Under Paddle's streams, a taken-over DataLoader seeds its workers from torch's generator."""
    global _unchosen_seed
    seeding = control.seeding() if control.is_taken_over() else None
    if seeding and seeding[1] != "portable" and torch.initial_seed() == _unchosen_seed:
        _unchosen_seed = torch.default_generator.manual_seed(seeding[0]).initial_seed()


def set_global_source(state: State | None, cuda_offsets: list[int], follows_cpu: bool) -> None:
    """If ``state`` is None, the global source follows torch."""
    # A recomputation or a spawned child repeats a call that has had its effect already.
    if control.is_replaying() or children.is_repeating_parents_imports():
        return
    _refuse_capture()
    strands_graphs = control.set_global(*state, cuda_offsets) if state else control.follow_torch()
    control.follow_cpu(follows_cpu)
    child_counts.reset()
    children.pass_seeds_to_spawned()
    if state:
        tapes.tape_from_now_on()
    if strands_graphs:
        torch.compiler.reset()
        warnings.warn(
            "CUDA graphs have captured draws from the previous stream. torch.compile will record "
            "its graphs again; capture any torch.cuda.CUDAGraph anew, or it keeps that stream",
            stacklevel=4,
        )


@not_compiled
def seed(seed: int, stream: str = "paddle", card: Card | None = None) -> None:
    """Seed the global source, as ``paddle.seed`` does. ``manual_seed`` is another name for this.

    Calls that name no source then draw from it, until ``follow_torch``. "paddle" has a sequence for
    each device, and any other stream one for all of them. While torch is taken over, a later
    ``torch.manual_seed`` seeds this source anew, and keeps its stream.

    Args:
        seed: An integer in [-2**63, 2**64).
        stream: Which numbers to give. "paddle_cpu", "paddle_gpu" and "paddle_hip" are Paddle's on a
            CPU, an NVIDIA card and an AMD card, and "paddle" is whichever suits the device of each
            draw. "portable" is the same on every device.
        card: The card whose numbers "paddle_gpu" or "paddle_hip" gives: a name such as "A100" or
            "MI300X", or (multiprocessors, threads of each). The default is the card at hand, if it
            is of that stream's maker.

    Raises:
        TypeError, ValueError: If an argument is none of those.
        RuntimeError: While a CUDA graph is being captured.

    >>> pr.seed(0, "portable")
    >>> first = pr.gaussian(3)
    >>> pr.seed(0, "portable")
    >>> torch.equal(pr.gaussian(3), first)
    True
    """
    set_global_source(seeded_state(seed, stream, card), [], control.follows_cpu())
    seed_torch_unless_program_has()


@not_compiled
def follow_torch(device: Device | None = None) -> None:
    """Make the global source give the portable stream, with keys from torch's own generators.

    That is how it starts, so this undoes ``seed``.

    Args:
        device: With None, as at the start, each draw takes its key from its own device's
            generator. With ``"cpu"`` all take them from the CPU's, so that ``torch.manual_seed``
            gives the same numbers on every device.

    Raises:
        ValueError: For any other device.

    >>> pr.follow_torch("cpu")
    >>> _ = torch.manual_seed(0)
    >>> first = pr.gaussian(3)
    >>> _ = torch.manual_seed(0)
    >>> torch.equal(pr.gaussian(3), first)
    True
    """
    if device is not None and str(device) != "cpu":
        raise ValueError(f"device must be 'cpu' or None, got {device!r}")
    set_global_source(None, [], follows_cpu=device is not None)


@not_compiled
def set_random_seed_generator(name: str, seed: int) -> Generator:
    """Make and return a named generator, for ``seed_tensor(deterministic=True)``.

    Args:
        name: Its name, which ``seed_tensor`` takes as ``rng_name``.
        seed: Its seed.

    Raises:
        ValueError: If the name is in use. Call ``manual_seed`` on that generator instead.

    >>> _ = pr.set_random_seed_generator("dropout seeds", 7)
    >>> seed = pr.seed_tensor(deterministic=True, rng_name="dropout seeds")
    >>> pr.dropout(torch.ones(4), seed=seed).shape
    torch.Size([4])
    """
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    if name in named and children.is_repeating_parents_imports():
        return named[name]
    generator = _NamedGenerator(seed, device="cpu")
    control.add_named(name, generator.state)
    named[name] = generator
    return generator


def get_random_seed_generator(name: str) -> Generator:
    """Return the generator that ``set_random_seed_generator`` made.

    Args:
        name: Its name.

    Raises:
        ValueError: If no generator has that name.

    >>> made = pr.set_random_seed_generator("layer seeds", 7)
    >>> pr.get_random_seed_generator("layer seeds") is made
    True
    """
    if name not in named:
        raise ValueError(f"unknown generator name {name!r}: use pr.set_random_seed_generator")
    return named[name]


def named_or_new(name: str) -> Generator:
    return named[name] if name in named else set_random_seed_generator(name, 0)


def _seeds_of_next_child() -> _ChildSeeds:
    label, seeding = child_counts.count_one(), control.seeding()
    own = children.derived_seed(seeding[0] if seeding else 0, label)
    # torch's seed for a worker repeats only if the program has seeded torch.
    is_torchs_in_force = control.is_taken_over() or not seeding
    return _ChildSeeds(
        seeding and (own, *seeding[1:]),
        {name: children.derived_seed(int(each.state[0]), label) for name, each in named.items()},
        control.follows_cpu(),
        None if is_torchs_in_force and torch.initial_seed() != _unchosen_seed else own,
    )


def _seed_child(seeds: _ChildSeeds) -> None:
    if seeds.seeding:
        seed(*seeds.seeding)
    elif control.seeding():  # The child has imported a module that seeds, and the parent went on.
        follow_torch()
    control.follow_cpu(seeds.follows_cpu)
    children.own_seed = seeds.for_generators
    for name, value in seeds.named.items():
        named_or_new(name).manual_seed(value)


children.define_seeds(_seeds_of_next_child, _seed_child)
