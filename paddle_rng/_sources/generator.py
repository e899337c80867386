"""A source of randomness that a model can own."""

import copy
import os
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils.data import get_worker_info
from typing_extensions import Self

from .._extension import cards
from .._extension.arguments import Device, word
from .._extension.cards import Card
from .._extension.library import control
from .._torch_private.eager import not_compiled
from .._torch_private.slots import EXTRA_STATE, add_extra_state_slot, without_slot
from .._torch_private.torchscript import not_scripted
from . import children, clones, stack, tapes
from .distributed_checkpoint import OF_RANK, keep_each_ranks_state, own_suffix
from .ranks import rank_and_world_size
from .state_format import State, decode, encode, saver_of


def seeded_state(seed: int, stream: str, card: Card | None) -> State:
    if not isinstance(stream, str):
        raise TypeError(f"stream must be a string, got {stream!r}")
    sizes = cards.card_sizes(card, stream)
    control.check_stream(stream, sizes)
    return State(stream, sizes, control.seeded_state(word("seed", seed)))


def _worker() -> int | None:
    """This DataLoader worker's process id. None elsewhere, and while a spawned worker starts."""
    return os.getpid() if get_worker_info() else None


def _with_seed(state: State, seed: int) -> State:
    """Where a generator with that seed would stand after the same draws.

    mt19937_64 does not count its words, so that engine starts anew, from an unused seed.
    """
    words = control.seeded_state(children.derived_seed(seed, state.words.tolist()))
    words[0], words[1] = seed, state.words[1]
    return state._replace(words=words)


class Generator(torch.nn.Module):
    """A source with its own state. It gives the numbers of ``pr.seed`` with the same arguments.

    Pass it to a sampler as ``generator=``. It is a module: it moves with ``.to()``, its sequence
    unbroken, and is saved in ``state_dict()``. Threads, CUDA streams and CUDA graphs can share one.
    Change it only through ``manual_seed`` and ``set_state``: assigning a tensor to its buffer,
    ``state``, only moves it to that tensor's device, and a draw from an overwritten one is an
    error. It gets a seed of its own in each DataLoader worker, and so do deep copies of it that
    meet in one model.

    Args:
        seed: An integer in [-2**63, 2**64).
        stream: Which numbers to give. "paddle_cpu", "paddle_gpu" and "paddle_hip" are Paddle's on a
            CPU, an NVIDIA card and an AMD card, and "paddle" is whichever suits the device of each
            draw. "portable" is the same on every device.
        card: The card whose numbers "paddle_gpu" or "paddle_hip" gives: a name such as "A100" or
            "MI300X", or (multiprocessors, threads of each). The default is the card at hand, if it
            is of that stream's maker. That card is then remembered.
        device: Where the state lies. Keep it where it draws, or a draw may wait for the GPU.

    Raises:
        TypeError, ValueError: If an argument is none of those.

    >>> generator = pr.Generator(1, "portable")
    >>> state = generator.get_state()
    >>> first = pr.gaussian(3, generator=generator)
    >>> torch.equal(pr.gaussian(3, generator=generator.set_state(state)), first)
    True
    """

    state: Tensor
    _is_new_copy = False  # It is a deep copy, or the original of one, and has not drawn since.

    def __init__(
        self,
        seed: int,
        stream: str = "paddle",
        card: Card | None = None,
        device: Device | None = None,
    ) -> None:
        super().__init__()
        with torch.inference_mode(False):
            self.stream, self.card, words = seeded_state(seed, stream, card)
        self._seeded_in = _worker()
        # state_dict() holds get_state() instead, which is checked and names the stream.
        self.register_buffer("state", words, persistent=False)
        self._set_up()
        self._move(torch.empty(0, device=device).device)

    @property
    @not_scripted
    def device(self) -> torch.device:
        return self.state.device

    @not_compiled
    def manual_seed(self, seed: int) -> Self:
        """Start again from ``seed``, in the same stream, and return this generator."""
        return self._load(seeded_state(seed, self.stream, self.card))

    def get_state(self) -> Tensor:
        """A copy of the state, stream and card included, as an int64 tensor on the CPU."""
        return self._stored(None)

    @not_compiled
    def set_state(self, state: Tensor) -> Self:
        """Go on from ``get_state()`` of any generator. The device stays as it is."""
        return self._load(decode(state))

    @not_compiled
    def random64(self) -> int:
        """The next raw word of ``paddle_cpu``, unsigned."""
        if self.stream not in ("paddle", "paddle_cpu"):
            raise ValueError(f"random64 is a word of paddle_cpu, but the stream is {self.stream!r}")
        return int(control.next_word(self.kwargs()["state"]))

    def kwargs(self) -> dict[str, Any]:
        """What makes an operator draw from this: ``ops.gaussian(shape, **generator.kwargs())``."""
        if not is_dynamo_compiling() and (self._is_new_copy or get_worker_info()):
            self._seed_for_worker()
            if vars(self).pop("_is_new_copy", False):
                clones.on_first_draw()
        # self.state would go through Module.__getattr__, which is a fifth of a small call.
        return {"state": self._buffers["state"], "stream": self.stream, "card": self.card}

    def get_extra_state(self) -> Tensor:
        rank, ranks = rank_and_world_size()
        return self._stored(rank if ranks > 1 else None)

    def set_extra_state(self, state: Tensor) -> None:
        loaded, saver, (rank, ranks) = decode(state), saver_of(state), rank_and_world_size()
        if ranks > 1 and saver != rank and (seed := self._seed()) != int(loaded.words[0]):
            if saver is not None:
                # The ranks are seeded apart, and all load one rank's file.
                loaded = _with_seed(loaded, seed)
            else:
                warnings.warn(
                    f"this rank's Generator, seeded with {seed}, is loading a state seeded with "
                    f"{int(loaded.words[0])}, which names no rank. If other ranks load it too and "
                    "should draw other numbers, call generator.manual_seed afterwards",
                    stacklevel=2,
                )
        self._load(loaded)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        # A distributed checkpoint that has been made into one file holds each rank's state.
        start = f"{prefix}{EXTRA_STATE}{OF_RANK}"
        of_ranks = {name: state_dict.pop(name) for name in [*state_dict] if name.startswith(start)}
        if (own := of_ranks.get(prefix + EXTRA_STATE + own_suffix())) is not None:
            state_dict[prefix + EXTRA_STATE] = own
        super()._load_from_state_dict(state_dict, prefix, *args)

    @property
    @not_scripted
    def _extra_state(self) -> Tensor:
        return self.get_state()

    def extra_repr(self) -> str:
        return f"stream={self.stream!r}, card={self.card}, device={self.device}"

    def __getstate__(self) -> dict[str, Any]:
        # The state is stored as a list: torch.multiprocessing would put a tensor in shared memory.
        # The empty tensor carries the device, so that map_location applies.
        stored = self.get_state().tolist()
        return {
            **without_slot(super().__getstate__(), state=self.state.new_empty(0)),
            "stored": stored,
        }

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self)] = clone = type(self).__new__(type(self))
        clone.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        self._is_new_copy = clone._is_new_copy = True
        clones.note_copy(self, clone, self._seed())
        return clone

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        words = decode(torch.tensor(attributes.pop("stored"), device="cpu")).words
        super().__setstate__(attributes)
        self._set_up()
        self._place(words, self.device)

    def __setattr__(self, name: str, value: Any) -> None:
        # Loaders assign uninitialised memory to a buffer that their file lacks. That memory may
        # hold a freed state, which looks valid. So an assignment gives only its device.
        if name in ("state", EXTRA_STATE) and isinstance(value, Tensor):
            self._move(value.device)
        else:
            changes_stream = name in ("stream", "card") and value != vars(self).get(name, value)
            super().__setattr__(name, value)
            if changes_stream:
                stack.follow(self)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Only the device is taken from `fn`: to_empty() and type() would destroy the state.
        self._move(fn(self.state.new_empty(0)).device)
        return self

    def _set_up(self) -> None:
        add_extra_state_slot(self)
        children.pass_seeds_to_spawned()
        tapes.tape_from_now_on()

    def _seed(self) -> int:
        return int(control.read_state(self.state)[0])

    @not_compiled
    def _stored(self, saver: int | None) -> Tensor:
        self._seed_for_worker()
        keep_each_ranks_state()
        return encode(State(self.stream, self.card, control.read_state(self.state)), saver)

    def _seed_for_worker(self) -> None:
        """A worker's copy would give the same numbers in every worker and epoch."""
        if (worker := get_worker_info()) and self._seeded_in != _worker():
            of_worker = worker.seed if children.own_seed is None else children.own_seed
            self.manual_seed(children.derived_seed(self._seed(), f"worker {of_worker}"))

    def _place(self, words: Tensor, device: torch.device) -> None:
        self._buffers["state"] = words.to(device)
        stack.follow(self)
        if self.state.is_cuda:
            control.write_state(self.state, words)  # So that the first draw need not check them.

    def _load(self, state: State) -> Self:
        if control.is_replaying():
            return self  # A checkpoint's forward pass has set this state, and drawn from it since.
        # In place, because compiled code and CUDA graphs hold the buffer.
        control.write_state(self.state, state.words)
        self.stream, self.card, self._seeded_in = state.stream, state.card, _worker()
        self._remember_card()
        clones.forget(self)
        return self

    def _move(self, device: torch.device) -> None:
        # A state on meta would be lost, so a model that is built there keeps it where it is.
        if device.type != "meta" and device != self.device:
            with torch.inference_mode(False):
                self._place(control.read_state(self.state), device)
            self._remember_card()

    def _remember_card(self) -> None:
        """Notes which card the generator is on, so that it keeps those numbers if it moves."""
        if self.card is None:
            self.card = cards.card_at_hand(self.device, self.stream)
