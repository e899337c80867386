"""Ways to make a sample's call. Each takes the sample, and gives a tree of tensors."""

import itertools
from dataclasses import replace
from functools import partial

import torch
from support import ramp
from torch._decomp import core_aten_decompositions
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only


def tensors_in(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


def inputs_of(sample):
    return tensors_in((sample.args, sample.kwargs))


def with_each_input(change, sample):
    args, kwargs = tree_map_only(torch.Tensor, change, (sample.args, sample.kwargs))
    return replace(sample, args=args, kwargs=kwargs)


def plain(sample):
    return sample.function(*sample.args, **sample.kwargs)


def _after(change, way=plain):
    return lambda sample: way(with_each_input(change, sample))


def _with_gaps(x):
    return torch.stack([x, x], -1)[..., 0]


def _axes_reversed(x):
    order = list(range(x.dim()))[::-1]
    return x.permute(order).contiguous().permute(order)


def _channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 2 else x


def _expanded(x):
    return x[:1].expand(x.shape) if x.dim() > 0 and len(x) > 0 else x


def _is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def backward(sample, orders=1):
    """The results, and their gradients of each order, for the inputs and a module's parameters."""
    sample = with_each_input(lambda x: x.requires_grad_(_is_inexact(x)), sample)
    leaves = [x for x in inputs_of(sample) if x.requires_grad]
    if isinstance(sample.function, torch.nn.Module):
        leaves += sample.function.parameters()
    found = [tensors_in(plain(with_each_input(torch.clone, sample)))]
    for _ in range(orders):
        if ends := [y for y in found[-1] if y.requires_grad]:
            # Equal slopes would cancel in a normalisation.
            slopes = [ramp(y.numel(), 1, y.dtype, y.device).view(y.shape) for y in ends]
            slopes = [each.requires_grad_(orders > 1) for each in slopes]
            gradients = torch.autograd.grad(
                ends, leaves, slopes, allow_unused=True, create_graph=orders > 1
            )
            found.append(tensors_in(gradients))
    return found


def _forward_mode(sample):
    def dual(x):
        return forward_ad.make_dual(x, torch.ones_like(x)) if _is_inexact(x) else x

    with forward_ad.dual_level():
        return [tuple(forward_ad.unpack_dual(y)) for y in tensors_in(_after(dual)(sample))]


def _in_inference_mode(sample):
    with torch.inference_mode():
        return plain(sample)


def _under_autocast(sample):
    with torch.autocast("cuda" if any(x.is_cuda for x in inputs_of(sample)) else "cpu"):
        return plain(sample)


def _as_function_of_inputs(sample):
    def function(*inputs):
        rest = iter(inputs)
        return tensors_in(_after(lambda _: next(rest))(sample))

    return function


def _vmapped(randomness, axis, sample):
    inputs = [x if axis is None else torch.stack([x, x], axis) for x in inputs_of(sample)]
    function = _as_function_of_inputs(sample)
    in_dims = (0, *[axis] * len(inputs))
    mapped = torch.vmap(lambda _, *rest: function(*rest), in_dims, randomness=randomness)
    return mapped(torch.zeros(2), *inputs)


def _on_fake_tensors(sample):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        return _after(mode.from_tensor)(sample)


def _functionalized(sample):
    return torch.func.functionalize(_as_function_of_inputs(sample))(*inputs_of(sample))


def _decomposed(sample):
    function = torch.func.functionalize(_as_function_of_inputs(sample))
    return make_fx(function, core_aten_decompositions())(*inputs_of(sample))(*inputs_of(sample))


def _into(make_out):
    def way(sample):
        out = make_out(plain(sample))
        result = plain(replace(sample, kwargs={**sample.kwargs, "out": out}))
        assert result is out
        return result

    return way


BASIC = {"plain": plain, "backward": backward}
EAGER = {
    "with gaps": _after(_with_gaps),
    "axes reversed": _after(_axes_reversed),
    "channels last": _after(_channels_last),
    "expanded": _after(_expanded),
    "backward, axes reversed": _after(_axes_reversed, backward),
    "double backward": partial(backward, orders=2),
    "forward mode": _forward_mode,
    "inference mode": _in_inference_mode,
    "autocast": _under_autocast,
}
TRANSFORMED = {
    **{
        f"vmap, {randomness}, axis {axis}": partial(_vmapped, randomness, axis)
        for randomness, axis in itertools.product(["error", "same", "different"], [0, -1, None])
    },
    "meta": _after(lambda x: x.to("meta")),
    "fake": _on_fake_tensors,
    "functionalized": _functionalized,
    "decomposed": _decomposed,
}
INTO_OUT = {
    "out": _into(torch.empty_like),
    "empty out": _into(lambda y: y.new_empty(0)),
    "out of another size": _into(lambda y: y.new_empty(y.numel() + 1)),
    "out with gaps": _into(_with_gaps),
    "out with axes reversed": _into(_axes_reversed),
    "expanded out": _into(_expanded),
    "float64 out": _into(partial(torch.empty_like, dtype=torch.float64)),
    "int64 out": _into(partial(torch.empty_like, dtype=torch.int64)),
    "out that requires grad": _into(lambda y: torch.empty_like(y).requires_grad_()),
}
