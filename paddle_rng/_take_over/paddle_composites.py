"""Functions that torch and Paddle make from different draws, as Paddle makes them.

They stand in for torch's under Paddle's streams. Each takes torch's own function, and then its
arguments.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, distributions

from .._compiler.guards import fact_of_source
from .._extension.library import ops
from .._samplers.call import is_dtensor
from .._samplers.every_stream import uniform
from .._torch_private.functions import standing_in
from .._torch_private.names import TAKE_OVER

_WIDE = torch.float32, torch.float64  # Paddle's distributions have no half types.


def _gumbel_softmax(
    original: Any,
    logits: Any,
    tau: Any = 1,
    hard: bool = False,
    eps: float = 1e-10,
    dim: int = -1,
) -> Any:
    if torch.overrides.has_torch_function_unary(logits) or not logits.is_floating_point():
        return original(logits, tau, hard, eps, dim)  # It dispatches to the subclass, or raises.
    if logits.dim() == 0:
        return logits.softmax(dim)
    like = torch.empty(
        0, dtype=torch.promote_types(logits.dtype, torch.float32), device=logits.device
    )
    request = "paddle_gumbel_units", logits.shape, None, [1e-5, 1.0, 0.0, 0.0], 0, 0
    noise = -(-ops._draw_global(like, *request, None, None, None, None).log()).log()
    if is_dtensor(logits):
        noise = type(logits).from_local(noise, logits.device_mesh)
    if logits.dtype == torch.float64 and not isinstance(tau, Tensor):
        tau = torch.tensor(tau, dtype=torch.float32, device="cpu")  # As Paddle rounds it.
    soft = ((logits + noise) / tau).to(logits.dtype).softmax(dim)
    if not hard:
        return soft
    return torch.zeros_like(soft).scatter(dim, soft.argmax(dim, True), 1) + (soft - soft.detach())


def _shape_of(law: Any, sample_shape: Any) -> torch.Size:
    return torch.Size([*sample_shape, *law.batch_shape, *law.event_shape])


def _exponential(original: Any, law: Any, sample_shape: Any = ()) -> Any:
    if law.rate.dtype not in _WIDE:
        return original(law, sample_shape)
    least = torch.finfo(torch.float32).tiny
    return -law.rate.new_empty(_shape_of(law, sample_shape)).uniform_(least, 1).log() / law.rate


def _cauchy(original: Any, law: Any, sample_shape: Any = ()) -> Any:
    if law.loc.dtype not in _WIDE:
        return original(law, sample_shape)
    units = law.loc.new_empty(_shape_of(law, sample_shape)).uniform_()
    return law.loc + law.scale * (math.pi * (units - 0.5)).tan()


def _standard_normal(original: Any, shape: Any, dtype: Any, device: Any) -> Any:
    """Paddle's normal distributions reparameterise with noise of the default dtype."""
    return original(shape, torch.get_default_dtype() if dtype in _WIDE else dtype, device).to(dtype)


def _fractional_pooling(axes: int, original: Any, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Paddle places the windows of all samples, channels and axes by one number."""
    if kwargs.get("_random_samples", args[4] if len(args) > 4 else None) is not None:
        return original(input, *args, **kwargs)
    stream = fact_of_source("stream")
    if stream in ("paddle_gpu", "paddle_hip") or (stream == "paddle" and input.is_cuda):
        raise ValueError(
            "how Paddle draws for fractional pooling on a GPU is not known. Pass _random_samples, "
            "or use the portable stream"
        )
    unit = uniform((), dtype=torch.float32, device=input.device).to(input.dtype)
    samples = unit.expand(math.prod(input.shape[: -axes - 1]), input.size(-axes - 1), axes)
    return original(input, *args[:4], **{**kwargs, "_random_samples": samples.contiguous()})


def _orthogonal_(original: Any, tensor: Tensor, gain: float = 1, generator: Any = None) -> Any:
    """Paddle always draws the tall matrix."""
    if generator is not None or tensor.dim() < 2 or len(tensor) ** 2 >= tensor.numel():
        return original(tensor, gain, generator)
    tall = original(tensor.new_empty(tensor[0].numel(), len(tensor)), gain)
    with torch.no_grad():
        return tensor.copy_(tall.T.reshape(tensor.shape))


def _svd_lowrank(original: Any, A: Tensor, q: Any = 6, niter: Any = 2, M: Any = None) -> Any:
    """Paddle finds a basis of the rows, unless that would not make the problem smaller."""
    q = 6 if q is None else q
    if A.size(-1) <= min(q, A.size(-2)):
        return original(A, q, niter, M)
    shift = None if M is None else M.broadcast_to(A.shape)
    basis = TAKE_OVER.approximate_basis(A.mH, q, niter, None if shift is None else shift.mH)
    projected = A @ basis if shift is None else A @ basis - shift @ basis
    left, values, right = torch.linalg.svd(projected, full_matrices=False)
    return left, values, basis @ right.mH


def _weighted_indices(original: Any, sampler: Any) -> Any:
    """Paddle takes them from NumPy's global generator."""
    if sampler.generator is not None:
        yield from original(sampler)
        return
    import numpy

    shares = (sampler.weights / sampler.weights.sum()).numpy(force=True)
    indices = numpy.random.choice(len(shares), sampler.num_samples, sampler.replacement, shares)
    yield from indices.tolist()


def _by_stream(paddles: Callable[..., Any], original: Any, *args: Any, **kwargs: Any) -> Any:
    if fact_of_source("stream") == "portable":
        return original(*args, **kwargs)
    return paddles(original, *args, **kwargs)


@contextmanager
def as_paddle_makes_them() -> Iterator[None]:
    stand_ins: dict[tuple[Any, str], Callable[..., Any]] = {
        (F, "gumbel_softmax"): _gumbel_softmax,
        (F, "fractional_max_pool2d_with_indices"): partial(_fractional_pooling, 2),
        (F, "fractional_max_pool3d_with_indices"): partial(_fractional_pooling, 3),
        (distributions.Exponential, "rsample"): _exponential,
        (distributions.Cauchy, "rsample"): _cauchy,
        TAKE_OVER.place("standard_normal"): _standard_normal,
        (torch.nn.init, "orthogonal_"): _orthogonal_,
        TAKE_OVER.place("svd_lowrank"): _svd_lowrank,
        (torch.utils.data.WeightedRandomSampler, "__iter__"): _weighted_indices,
    }
    with ExitStack() as undo:
        for place, paddles in stand_ins.items():
            undo.enter_context(standing_in(*place, partial(_by_stream, paddles)))
        yield
