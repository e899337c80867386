"""Layers that draw. Each takes a ``generator``; without one it uses the global source."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx import Proxy

from ._arguments import dropout_axes, plain_number
from ._generator import Generator
from ._in_place import normal_
from ._samplers import dropout, gaussian, poisson
from ._torch_draws import warn_of_draws_left_to_torch
from ._torch_private.slots import EXTRA_STATE
from ._torch_private.torchscript import is_tracing

__all__ = ["Dropout", "GaussianNoise", "PoissonNoise", "replace_dropout"]

_Model = TypeVar("_Model", bound=torch.nn.Module)


class _Leaf(torch.nn.Module):
    """torch.fx records a call of this, as of torch's own layers. Tracing it would fix its mode."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        x = args[0] if args else kwargs.get("x")
        if type(x) is not Tensor and isinstance(x, Proxy):
            path = x.tracer.path_of_module(self)  # type: ignore[attr-defined]
            return x.tracer.create_proxy("call_module", path, args, kwargs)
        return super().__call__(*args, **kwargs)


class Dropout(_Leaf, torch.nn.Dropout):
    """``paddle.nn.Dropout``. See ``paddle_rng.dropout`` for the arguments.

    It is a ``torch.nn.Dropout`` too, for code that looks for those to change their ``p``.
    """

    __constants__: list[str] = []  # noqa: RUF012
    inplace = False

    def __init__(
        self,
        p: float = 0.5,
        axis: int | Sequence[int] | None = None,
        mode: str = "upscale_in_train",
        *,
        generator: Generator | None = None,
    ) -> None:
        super().__init__()
        dropout(torch.empty(0, device="cpu"), p, training=False, mode=mode)  # Checks them.
        self.p = float(p)
        self.axis = None if axis is None else plain_number(dropout_axes(axis))
        self.mode = mode
        self.generator = generator

    def forward(self, x: Tensor) -> Tensor:
        if not self.training and self.mode == "upscale_in_train":
            return x  # Even a nested tensor, as torch's Transformer passes.
        return dropout(x, self.p, self.axis, self.training, self.mode, generator=self.generator)

    def extra_repr(self) -> str:
        return f"p={self.p}, axis={self.axis}, mode={self.mode!r}"

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        # Weights may come from a model with torch's layer in this place, which has no state.
        if self.generator is not None:
            state_dict.setdefault(f"{prefix}generator.{EXTRA_STATE}", self.generator.get_state())
        super()._load_from_state_dict(state_dict, prefix, *args)


class GaussianNoise(_Leaf):
    """Adds normal noise in training."""

    def __init__(
        self, std: float = 1.0, mean: float = 0.0, *, generator: Generator | None = None
    ) -> None:
        super().__init__()
        gaussian(0, mean, std, seed=1, dtype=torch.float64, device="cpu")  # Checks them.
        self.std = float(std)
        self.mean = float(mean)
        self.generator = generator

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        if is_tracing():
            return x + normal_(torch.empty_like(x), self.mean, self.std, generator=self.generator)
        return x + gaussian(
            x.shape, self.mean, self.std, dtype=x.dtype, device=x.device, generator=self.generator
        )

    def extra_repr(self) -> str:
        return f"std={self.std}, mean={self.mean}"


class PoissonNoise(_Leaf):
    """In training, shot noise: ``poisson(x * scale) / scale``, whose mean is ``x``.

    The gradient is zero, as in ``paddle_rng.poisson``, so the layers before this one learn only
    with ``grad="straight_through"``.
    """

    def __init__(
        self, scale: float = 1.0, grad: str = "zero", *, generator: Generator | None = None
    ) -> None:
        super().__init__()
        if not 0 < scale < float("inf"):
            raise ValueError(f"scale must be positive and finite, got {scale}")
        self.scale = float(scale)
        self.grad = grad
        self.generator = generator

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return poisson(x * self.scale, self.grad, generator=self.generator) / self.scale

    def extra_repr(self) -> str:
        return f"scale={self.scale}, grad={self.grad!r}"


class _ChannelDropout(Dropout):
    """Drops whole channels, with or without a batch axis, as torch's Dropout1d to 3d do."""

    def __init__(self, p: float, spatial_axes: int, generator: Generator | None) -> None:
        super().__init__(p, generator=generator)
        self.spatial_axes = spatial_axes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(attributes)
        self.__class__ = _CHANNEL_DROPOUTS[self.spatial_axes]  # Version 1 had only this class.

    def forward(self, x: Tensor) -> Tensor:
        # Dropout2d alone reads an input that is one axis short as a batch.
        unbatched = x.dim() == self.spatial_axes + 1 and self.spatial_axes != 2
        axis = [0] if unbatched else [0, 1]
        return dropout(x, self.p, axis, self.training, self.mode, generator=self.generator)


class _Dropout1d(_ChannelDropout, torch.nn.Dropout1d):
    pass


class _Dropout2d(_ChannelDropout, torch.nn.Dropout2d):
    pass


class _Dropout3d(_ChannelDropout, torch.nn.Dropout3d):
    pass


_CHANNEL_DROPOUTS = {1: _Dropout1d, 2: _Dropout2d, 3: _Dropout3d}


def _replacement(module: torch.nn.Module, generator: Generator | None) -> Dropout | None:
    if type(module) is torch.nn.Dropout:
        return Dropout(module.p, generator=generator).train(module.training)
    for axes, kind in enumerate((torch.nn.Dropout1d, torch.nn.Dropout2d, torch.nn.Dropout3d), 1):
        if type(module) is kind:
            return _CHANNEL_DROPOUTS[axes](module.p, axes, generator).train(module.training)
    return None


def replace_dropout(model: _Model, *, generator: Generator | None = None) -> _Model:
    """Swap the ``Dropout`` and ``Dropout1d`` to ``3d`` modules inside ``model`` for ours.

    It returns ``model``. Functional dropout, and that inside attention, RNNs and DropPath, stays
    torch's. A warning names the layers that seem to have some.
    """
    if _replacement(model, None):
        raise ValueError(f"model is itself {model}: use paddle_rng.torch.nn.Dropout in its place")
    for path, module in list(model.named_modules(remove_duplicate=False)):
        if replacement := _replacement(module, generator):
            model.set_submodule(path, replacement)
    warn_of_draws_left_to_torch(model, Dropout)
    return model
