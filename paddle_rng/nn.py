"""Layers that draw. Each takes a ``generator``; without one it uses the global source."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx import Proxy

from ._extension.arguments import dropout_axes, plain_number
from ._samplers.every_stream import dropout, gaussian, gaussian_like, poisson
from ._samplers.in_place import uniform_
from ._samplers.keys import key
from ._sources.generator import Generator
from ._take_over.unreached import warn_of_draws_left_to_torch
from ._torch_private.slots import EXTRA_STATE
from ._torch_private.torchscript import not_scripted

__all__ = ["DropPath", "Dropout", "GaussianNoise", "PoissonNoise", "replace_dropout"]

_Model = TypeVar("_Model", bound=torch.nn.Module)


class _Leaf(torch.nn.Module):
    """torch.fx records a call of this, as of torch's own layers. Tracing it would fix its mode."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        x = args[0] if args else kwargs.get("x")
        if type(x) is not Tensor and isinstance(x, Proxy):
            path = x.tracer.path_of_module(self)  # type: ignore[attr-defined]
            return x.tracer.create_proxy("call_module", path, args, kwargs)
        return super().__call__(*args, **kwargs)


class _StandIn(_Leaf):
    """A layer that ``replace_dropout`` may have put in the place of another."""

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        # Weights may come from a model with the other layer in this place, which has no state.
        if isinstance(self.generator, Generator):
            state_dict.setdefault(f"{prefix}generator.{EXTRA_STATE}", self.generator.get_state())
        super()._load_from_state_dict(state_dict, prefix, *args)


class Dropout(_StandIn, torch.nn.Dropout):
    """A layer that calls ``paddle_rng.dropout``, as ``paddle.nn.Dropout`` does.

    It is a ``torch.nn.Dropout`` too, for code that looks for those to change their ``p``.

    Args:
        p: The probability of a zero.
        axis: The axes along which the mask varies. By default that is all of them.
        mode: "upscale_in_train" divides what it keeps by 1 - p. "downscale_in_infer" does not, and
            multiplies by 1 - p outside training.
        generator: The source to draw from. By default that is the global one.

    Raises:
        ValueError: If ``p`` is outside [0, 1], or ``mode`` is anything else.

    >>> pr.nn.Dropout(0.5)(torch.ones(100)).unique()
    tensor([0., 2.])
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


class DropPath(_StandIn):
    """A layer that in training sets whole samples to zero, and divides the others by 1 - p.

    A sample is an entry of the first axis. It is kept where ``(1 - p) + u`` reaches 1 for a
    uniform ``u``, as in PaddleClas. timm keeps the small ``u`` instead, so it drops other samples.

    Args:
        p: The probability that a sample is dropped.
        generator: The source to draw from. By default that is the global one.

    Raises:
        TypeError, ValueError: If ``p`` is not a number in [0, 1].

    >>> pr.nn.DropPath(0.5)(torch.ones(100, 3)).sum(1).unique()
    tensor([0., 6.])
    """

    def __init__(self, p: float = 0.0, *, generator: Generator | None = None) -> None:
        super().__init__()
        self.drop_prob = p
        self.generator = generator

    @property
    @not_scripted
    def drop_prob(self) -> float:
        """``p``, for code that reads or sets it under the name that timm and transformers use."""
        return self.p

    @drop_prob.setter
    def drop_prob(self, p: float) -> None:
        if not isinstance(p := plain_number(p), int | float):
            raise TypeError(f"p must be a number, got {p!r}")
        if not 0 <= p <= 1:
            raise ValueError(f"p must be in [0, 1], got {p}")
        self.p = float(p)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if not x.is_floating_point():
            raise TypeError(f"x must be floating, got {x.dtype}")
        if x.dim() == 0:
            raise ValueError("x must have an axis of samples, got shape ()")
        u = x.new_empty([x.size(0)] + [1] * (x.dim() - 1), dtype=torch.float32)
        u = uniform_(u, generator=self.generator)
        keep = 1 - self.p
        # A sum in half precision would shift the rate.
        is_kept = u.to(torch.promote_types(x.dtype, torch.float32)) + keep >= 1
        return x / keep * is_kept if keep > 0 else x * 0

    def extra_repr(self) -> str:
        return f"p={self.p}"


class GaussianNoise(_Leaf):
    """A layer that adds normal noise in training, and does nothing outside it.

    Args:
        std: The noise's standard deviation.
        mean: Its mean.
        generator: The source to draw from. By default that is the global one.

    Raises:
        ValueError: If ``std`` is negative, or either number is not finite.

    >>> round(pr.nn.GaussianNoise(0.1)(torch.ones(100_000)).std().item(), 2)
    0.1
    """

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
        return x + gaussian_like(x, self.mean, self.std, generator=self.generator)

    def extra_repr(self) -> str:
        return f"std={self.std}, mean={self.mean}"


class PoissonNoise(_Leaf):
    """A layer of shot noise. In training it gives ``poisson(x * scale) / scale``, of mean ``x``.

    Args:
        scale: The count that an input of 1 stands for. A larger one gives less noise.
        grad: With "zero" the gradient is zero, so the layers before this one learn only with
            "straight_through".
        generator: The source to draw from. By default that is the global one.

    Raises:
        ValueError: If ``scale`` is not positive and finite, or ``grad`` is anything else.

    >>> round(pr.nn.PoissonNoise(scale=100)(torch.ones(100_000)).std().item(), 2)
    0.1
    """

    def __init__(
        self, scale: float = 1.0, grad: str = "zero", *, generator: Generator | None = None
    ) -> None:
        super().__init__()
        if not 0 < scale < float("inf"):
            raise ValueError(f"scale must be positive and finite, got {scale}")
        poisson(torch.empty(0, device="cpu"), grad, key=key(0, "cpu"))  # Checks it.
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
        self.__class__ = _CHANNEL_DROPOUTS[self.spatial_axes]  # Release 0.1 pickled this base.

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


def _drop_path_rate(module: Any) -> float | None:
    """None unless ``module`` is a library's layer that drops samples and scales the others."""
    library, kind = type(module).__module__.partition(".")[0], type(module).__name__
    if library == "torchvision" and kind == "StochasticDepth" and module.mode == "row":
        return float(module.p)
    is_drop_path = library in ("timm", "transformers") and kind.endswith("DropPath")
    if is_drop_path and hasattr(module, "drop_prob") and getattr(module, "scale_by_keep", True):
        return float(module.drop_prob or 0)  # Some of transformers' layers hold None.
    return None


def _replacement(
    module: torch.nn.Module, generator: Generator | None, drop_path: bool
) -> _StandIn | None:
    if type(module) is torch.nn.Dropout:
        return Dropout(module.p, generator=generator)
    for axes, kind in enumerate((torch.nn.Dropout1d, torch.nn.Dropout2d, torch.nn.Dropout3d), 1):
        if type(module) is kind:
            return _CHANNEL_DROPOUTS[axes](module.p, axes, generator)
    if drop_path and (rate := _drop_path_rate(module)) is not None:
        return DropPath(rate, generator=generator)
    return None


def replace_dropout(
    model: _Model, *, generator: Generator | None = None, drop_path: bool = False
) -> _Model:
    """Swap torch's ``Dropout`` and ``Dropout1d`` to ``3d`` inside a model for ours, and return it.

    Only ``take_over_torch`` reaches functional dropout, and that inside attention and RNNs. Without
    it, a warning names the layers that seem to have some.

    Args:
        model: The module to change.
        generator: The source that the new layers draw from. By default that is the global one.
        drop_path: Whether our ``DropPath`` also takes the place of timm's and transformers', and of
            torchvision's ``StochasticDepth`` in row mode.

    Raises:
        ValueError: If ``model`` is itself a layer to swap.

    >>> model = pr.nn.replace_dropout(torch.nn.Sequential(torch.nn.Dropout(0.1)))
    >>> isinstance(model[0], pr.nn.Dropout)
    True
    """
    if not isinstance(drop_path, bool):
        raise TypeError(f"drop_path must be True or False, got {drop_path!r}")
    # All are made before any is swapped in, so that a bad rate changes nothing.
    replacements = {
        path: replacement.train(module.training)
        for path, module in model.named_modules(remove_duplicate=False)
        if (replacement := _replacement(module, generator, drop_path))
    }
    if "" in replacements:
        raise ValueError(f"model is itself {model}: use a layer of paddle_rng.nn in its place")
    for path, replacement in replacements.items():
        model.set_submodule(path, replacement)
    warn_of_draws_left_to_torch(model, _StandIn)
    return model
