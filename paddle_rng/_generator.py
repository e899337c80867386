"""A source of randomness that a model can own."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import get_worker_info
from typing_extensions import Self

from ._arguments import Card, Device, card_sizes, word
from ._library import control
from ._state_format import State, decode, encode
from ._torch_private.torchscript import not_scripted


def seeded_state(seed: int, stream: str, card: Card | None) -> State:
    if not isinstance(stream, str):
        raise TypeError(f"stream must be a string, got {stream!r}")
    sizes = card_sizes(card)
    control.check_numbers(stream, sizes)
    return State(stream, sizes, control.seeded_state(word("seed", seed)))


def _worker() -> int | None:
    """None outside a DataLoader worker, and while a spawned one imports the main module again."""
    return os.getpid() if get_worker_info() else None


class Generator(torch.nn.Module):
    """Gives what the global generators give after ``pr.seed(seed, stream, card)``.

    It is a module: it moves with ``.to()``, its sequence unbroken, and is saved in
    ``state_dict()``. On a CUDA device its draws need nothing from the host.
    """

    state: Tensor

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
        self._move(torch.empty(0, device=device).device)

    @property
    @not_scripted
    def device(self) -> torch.device:
        return self.state.device

    def manual_seed(self, seed: int) -> Self:
        return self._load(seeded_state(seed, self.stream, self.card))

    def get_state(self) -> Tensor:
        """A copy of the state, stream and card included, as an int64 tensor on the CPU."""
        return encode(State(self.stream, self.card, self._words()))

    def set_state(self, state: Tensor) -> Self:
        """Go on from ``get_state()`` of any generator. The device stays as it is."""
        return self._load(decode(state))

    def random64(self) -> int:
        """The next raw word of ``paddle_cpu``, unsigned."""
        if self.stream not in ("paddle", "paddle_cpu"):
            raise ValueError(f"random64 is a word of paddle_cpu, but the stream is {self.stream!r}")
        state = self.kwargs()["state"]
        reachable = state if self._has_kernels() else state.cpu()
        value: int = control.next_word(reachable)
        if reachable is not state:
            state.copy_(reachable)
        return value

    def kwargs(self) -> dict[str, Any]:
        """What makes an operator draw from this: ``ops.gaussian(shape, **generator.kwargs())``."""
        if not is_compiling() and get_worker_info() and self._is_stale_in_worker():
            raise RuntimeError(
                "this Generator was not seeded in this DataLoader worker, so workers and epochs "
                "would repeat its numbers. Call generator.manual_seed(get_worker_info().seed) in "
                "worker_init_fn, or draw from the global source"
            )
        # self.state would go through Module.__getattr__, which is a fifth of a small call.
        return {"state": self._buffers["state"], "stream": self.stream, "card": self.card}

    def get_extra_state(self) -> Tensor:
        return self.get_state()

    def set_extra_state(self, state: Tensor) -> None:
        self.set_state(state)

    def extra_repr(self) -> str:
        return f"stream={self.stream!r}, card={self.card}, device={self.device}"

    def __getstate__(self) -> dict[str, Any]:
        # As a list, or torch.multiprocessing would share one state, unlocked, among processes.
        # The empty tensor carries the device, so that map_location applies.
        buffers = {"state": self.state.new_empty(0)}
        return {**super().__getstate__(), "_buffers": buffers, "stored": self.get_state().tolist()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        words = decode(torch.tensor(attributes.pop("stored"), device="cpu")).words
        super().__setstate__(attributes)
        self.state = words.to(self.device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Only the device is taken from `fn`: to_empty() and type() would destroy the state.
        self._move(fn(self.state.new_empty(0)).device)
        return self

    def _is_stale_in_worker(self) -> bool:
        return self._seeded_in != _worker()

    def _has_kernels(self) -> bool:
        return self.state.is_cpu or (self.state.is_cuda and control.has_cuda)

    def _words(self) -> Tensor:
        words: Tensor = control.read_state(self.state) if self._has_kernels() else self.state.cpu()
        return words

    def _load(self, state: State) -> Self:
        if control.is_replaying():
            return self  # The forward pass has done it, and has drawn since.
        # In place, because compiled code and CUDA graphs hold the buffer.
        if self._has_kernels():
            control.write_state(self.state, state.words)
        else:
            self.state.copy_(state.words)
        self.stream, self.card, self._seeded_in = state.stream, state.card, _worker()
        self._remember_card()
        return self

    def _move(self, device: torch.device) -> None:
        # A state on meta would be lost, so a model that is built there keeps it where it is.
        if device.type != "meta" and device != self.device:
            with torch.inference_mode(False):
                self.state = self._words().to(device)
            self._remember_card()

    def _remember_card(self) -> None:
        """So that the sequence goes on unbroken on the CPU, or on another card."""
        on_nvidia = self.state.is_cuda and not torch.version.hip
        if self.card is None and on_nvidia and self.stream in ("paddle", "paddle_gpu"):
            card = torch.cuda.get_device_properties(self.device)
            self.card = [card.multi_processor_count, card.max_threads_per_multi_processor]


def _keep_states_from_ddp(
    parent: torch.nn.Module, name: str, child: torch.nn.Module | None
) -> None:
    """DistributedDataParallel would broadcast rank 0's state over every other rank's."""
    if isinstance(parent, DistributedDataParallel) and name == "module" and child is not None:
        for path, module in child.named_modules(remove_duplicate=False):
            if isinstance(module, Generator):
                parent.parameters_to_ignore.add(f"{path}.state".lstrip("."))


torch.nn.modules.module.register_module_module_registration_hook(_keep_states_from_ddp)
