"""The samplers that every stream has, and that return a new tensor."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from typing_extensions import Unpack

from .._extension.arguments import (
    INT64_MAX,
    Device,
    Integer,
    Real,
    Shape,
    dropout_axes,
    integer,
    sizes,
    word,
)
from .._extension.library import ops
from . import sharded
from .call import call, is_dtensor
from .options import (
    DropoutOptions,
    FactoryOptions,
    InputOptions,
    LikeOptions,
    MaskOptions,
    with_keywords_described,
)


def _with_seed_tensor(options: Any) -> Any:
    is_tensor = isinstance(options["seed"], Tensor)
    return {**options, "seed": None, "seed_tensor": options["seed"]} if is_tensor else options


@with_keywords_described
def multinomial(
    weights: Tensor, num_samples: int, replacement: bool = False, **options: Unpack[InputOptions]
) -> Tensor:
    """Draw int64 indices along the last axis of ``weights``, in proportion to them.

    Args:
        weights: Finite and not negative. A row need not sum to 1.
        num_samples: How many indices to draw for each row.
        replacement: Whether an index may come again. If not, they come in the order in which they
            were drawn, and a row needs ``num_samples`` positive weights. ``paddle_cpu`` can repeat
            one all the same, as Paddle does.

    >>> weights = torch.tensor([0.0, 5.0, 0.0, 1.0])
    >>> sorted(pr.multinomial(weights, 2).tolist())
    [1, 3]
    """
    return call(ops.multinomial, (weights, num_samples, replacement), options)


def seed_tensor(
    seed: int = 0,
    deterministic: bool = False,
    rng_name: str = "",
    force_cpu: bool = False,
    device: Device | None = None,
) -> Tensor:
    """Paddle's seed operator, which gives an int32 tensor of shape (1,) that is never zero.

    ``dropout`` takes that tensor as its ``seed``. The operator is ``torch.ops.paddle_rng.seed``.

    Args:
        seed: The value to give. With 0 it comes from the operating system's entropy.
        deterministic: Whether to give the next value of the generator ``rng_name`` instead.
        rng_name: A name that was given to ``set_random_seed_generator``.
        force_cpu: Whether the result lies on the CPU, whatever ``device`` is.
        device: The result's device.

    Raises:
        ValueError: If an int32 cannot hold ``seed``, or no generator has that name.

    >>> pr.seed_tensor(42)
    tensor([42], dtype=torch.int32)
    """
    arguments = (word("seed", seed), deterministic, rng_name, force_cpu)
    return call(ops.seed, arguments, {"device": device})


@with_keywords_described
def randint(low: Integer, high: Integer, shape: Shape, **options: Unpack[FactoryOptions]) -> Tensor:
    """Draw integers from [low, high), each as likely as another.

    The dtype is int64, or any other that holds the whole range exactly, even bool or a floating
    one. In the portable stream the bounds may be tensors that broadcast to the result.

    Args:
        low: The least value.
        high: One more than the greatest value. It must exceed ``low``.
        shape: The result's shape, or its length.

    >>> dice = pr.randint(1, 7, 1000, key=pr.key(0))
    >>> dice.unique()
    tensor([1, 2, 3, 4, 5, 6])
    """
    shape = sizes(shape)
    is_number = type(high) is int or not isinstance(high, Tensor)  # The first test is quicker.
    if is_number and integer("high", high) == INT64_MAX + 1:
        return call(ops.randint, (low, INT64_MAX, shape), {**options, "endpoint": True}, shape)
    return call(ops.randint, (low, high, shape), options, shape)


@with_keywords_described
def randperm(n: int, *, batch: Shape | None = None, **options: Unpack[FactoryOptions]) -> Tensor:
    """Draw a permutation of the integers from 0 to n - 1.

    The dtype is int64, or any other but bool that holds n - 1 exactly. In the portable stream a
    ``region`` costs only its own length, however large ``n`` is.

    Args:
        n: The length. It must not be negative.
        batch: With this shape the result is (*batch, n), and each row is a permutation of its own.

    >>> sorted(pr.randperm(4).tolist())
    [0, 1, 2, 3]
    >>> pr.randperm(10**12, key=pr.key(0), region=slice(5)).shape
    torch.Size([5])
    """
    if batch is None:
        keys = options.get("key")
        return call(ops.randperm, (n,), options, (*getattr(keys, "shape", ())[:-1], n))
    batch = sizes(batch)
    return call(ops.randperm, (n,), {**options, "batch": batch}, (*batch, n))


@with_keywords_described
def gaussian(
    shape: Shape, mean: Real = 0.0, std: Real = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Draw from a normal distribution, as ``torch.randn`` and ``paddle.randn`` do.

    The dtype is floating, or in the portable stream complex. In that stream each parameter may be a
    tensor that broadcasts to the result, and the result is differentiable in it.

    Args:
        shape: The result's shape, or its length.
        mean: The mean, which must be finite.
        std: The standard deviation, which must be finite and not negative.

    >>> x = pr.gaussian(100_000, mean=3, std=2, key=pr.key(0))
    >>> round(x.mean().item(), 1), round(x.std().item(), 1)
    (3.0, 2.0)
    """
    shape = sizes(shape)
    return call(ops.gaussian, (shape, mean, std), options, shape)


@with_keywords_described
def gaussian_like(
    x: Tensor, mean: Real = 0.0, std: Real = 1.0, **options: Unpack[LikeOptions]
) -> Tensor:
    """Draw as ``gaussian`` does, with the shape, dtype, device and memory format of a tensor.

    Args:
        x: The tensor to resemble, which may be a DTensor. Its values are not read.
        mean: The mean.
        std: The standard deviation.

    >>> x, key = torch.empty(2, 3), pr.key(0)
    >>> torch.equal(pr.gaussian_like(x, key=key), pr.gaussian((2, 3), key=key))
    True
    """
    return sharded.of_tensor(ops.gaussian_like, x, (mean, std), options)


@with_keywords_described
def log_normal(
    shape: Shape, mean: Real = 0.0, std: Real = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Draw floating values whose logarithm is normal.

    In the portable stream each parameter may be a tensor that broadcasts to the result, and the
    result is differentiable in it. The defaults of ``paddle.log_normal`` are 1 and 2.

    Args:
        shape: The result's shape, or its length.
        mean: The mean of the logarithm.
        std: The standard deviation of the logarithm. It must not be negative.

    >>> round(pr.log_normal(100_000, mean=2, key=pr.key(0)).log().mean().item(), 1)
    2.0
    """
    shape = sizes(shape)
    return call(ops.log_normal, (shape, mean, std), options, shape)


@with_keywords_described
def uniform(
    shape: Shape, min: Real = 0.0, max: Real = 1.0, **options: Unpack[FactoryOptions]
) -> Tensor:
    """Draw evenly from [min, max), as ``torch.rand`` and ``paddle.uniform`` do.

    Paddle's streams can round up to ``max``. The dtype is floating, or in the portable stream
    complex. In that stream each parameter may be a tensor that broadcasts to the result, and the
    result is differentiable in it.

    Args:
        shape: The result's shape, or its length.
        min: The least value.
        max: The bound above, which must not be less than ``min``. If it is equal, so are all
            values.

    >>> x = pr.uniform(1000, -1, 1, key=pr.key(0))
    >>> bool(-1 <= x.min() < -0.9 and 0.9 < x.max() < 1)
    True
    """
    shape = sizes(shape)
    return call(ops.uniform, (shape, min, max), options, shape)


@with_keywords_described
def uniform_like(
    x: Tensor, min: Real = 0.0, max: Real = 1.0, **options: Unpack[LikeOptions]
) -> Tensor:
    """Draw as ``uniform`` does, with the shape, dtype, device and memory format of a tensor.

    Args:
        x: The tensor to resemble, which may be a DTensor. Its values are not read.
        min: The least value.
        max: The bound above.

    >>> x, key = torch.empty(2, 3), pr.key(0)
    >>> torch.equal(pr.uniform_like(x, key=key), pr.uniform((2, 3), key=key))
    True
    """
    return sharded.of_tensor(ops.uniform_like, x, (min, max), options)


@with_keywords_described
def truncated_normal(
    shape: Shape,
    mean: Real = 0.0,
    std: Real = 1.0,
    a: Real = -2.0,
    b: Real = 2.0,
    **options: Unpack[FactoryOptions],
) -> Tensor:
    """Draw floating values from the part of a normal distribution that lies in [a, b].

    In the portable stream each parameter may be a tensor that broadcasts to the result and needs no
    gradient.

    Args:
        shape: The result's shape, or its length.
        mean: The mean before truncation.
        std: The standard deviation before truncation, which must be positive.
        a: The least value. The bounds are absolute, and not multiples of ``std``.
        b: The greatest value, which must exceed ``a``.

    >>> x = pr.truncated_normal(1000, a=5, b=6, key=pr.key(0))
    >>> bool(x.min() >= 5 and x.max() <= 6)
    True
    """
    shape = sizes(shape)
    return call(ops.truncated_normal, (shape, mean, std, a, b), options, shape)


@with_keywords_described
def exponential(shape: Shape, lam: Real = 1.0, **options: Unpack[FactoryOptions]) -> Tensor:
    """Draw floating values from an exponential distribution, whose mean is 1 / lam.

    In the portable stream the parameter may be a tensor that broadcasts to the result, and the
    result is differentiable in it.

    Args:
        shape: The result's shape, or its length.
        lam: The rate, which must be positive and finite.

    >>> round(pr.exponential(100_000, lam=4, key=pr.key(0)).mean().item(), 2)
    0.25
    """
    shape = sizes(shape)
    return call(ops.exponential, (shape, lam), options, shape)


@with_keywords_described
def poisson(x: Tensor, grad: str = "zero", **options: Unpack[InputOptions]) -> Tensor:
    """Draw a Poisson count for each rate. The result has the shape and dtype of the rates.

    Args:
        x: The floating rates, which must be finite and not negative.
        grad: With "zero" the gradient is zero, as in torch and Paddle. With "straight_through" it
            is one, which is the gradient of the mean.

    >>> rates = torch.tensor([0.0, 4.0], requires_grad=True)
    >>> pr.poisson(rates, grad="straight_through").sum().backward()
    >>> rates.grad
    tensor([1., 1.])
    """
    if type(x) is Tensor:
        return call(ops.poisson, (x, grad), options)
    return sharded.of_tensor(ops.poisson, x, (grad,), options)


@with_keywords_described
def bernoulli(x: Tensor, **options: Unpack[InputOptions]) -> Tensor:
    """Draw 1 or 0 for each probability. The result has their shape and dtype, and no gradient.

    Args:
        x: The floating probabilities of a 1, in [0, 1].

    >>> pr.bernoulli(torch.tensor([0.0, 1.0]))
    tensor([0., 1.])
    """
    if type(x) is Tensor:
        return call(ops.bernoulli, (x,), options)
    return sharded.of_tensor(ops.bernoulli, x, (), options)


@with_keywords_described
def dropout(
    x: Tensor,
    p: Real = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    mode: str = "upscale_in_train",
    **options: Unpack[DropoutOptions],
) -> Tensor:
    """Set elements to zero at random, as ``paddle.nn.functional.dropout`` does.

    The third argument is not torch's ``training``, so a bool there is a TypeError. ``seed`` may be
    the tensor that ``seed_tensor`` gives.

    Args:
        x: The floating input.
        p: The probability of a zero, in [0, 1]. In the portable stream, and without ``axis``, it
            may be a tensor that broadcasts to ``x``.
        axis: The axes along which the mask varies. By default that is all of them.
        training: Outside training nothing is dropped.
        mode: "upscale_in_train" divides what it keeps by 1 - p. "downscale_in_infer" does not, and
            multiplies by 1 - p outside training.

    >>> pr.dropout(torch.ones(1000), 0.75).unique()
    tensor([0., 4.])
    >>> rows = pr.dropout(torch.ones(8, 3), axis=0)  # Each row is kept or dropped whole.
    >>> torch.equal(rows[:, 0], rows[:, 2])
    True
    """
    arguments = (x, p, None if axis is None else dropout_axes(axis), training, mode)
    given = _with_seed_tensor(options) if "seed" in options else options
    if type(x) is not Tensor and is_dtensor(x):
        draws = bool(training) and ((isinstance(p, Tensor) and p.numel() != 1) or 0 < float(p) < 1)
        return sharded.apply(ops.dropout, x, arguments[1:], given, draws)
    return call(ops.dropout, arguments, given)


@with_keywords_described
def dropout_mask(shape: Shape, p: Real = 0.5, **options: Unpack[MaskOptions]) -> Tensor:
    """Draw the bool mask of ``dropout``, which is True for the elements that it would keep.

    The source moves as it would in that call.

    Args:
        shape: The shape of dropout's input.
        p: The probability of False, in [0, 1].

    >>> key = pr.key(0)
    >>> torch.equal(pr.dropout_mask(9, key=key), pr.dropout(torch.ones(9), key=key) != 0)
    True
    """
    shape = sizes(shape)
    given = _with_seed_tensor(options) if "seed" in options else options
    return call(ops.dropout_mask, (shape, p), given, shape)
