"""The inputs with which torch tests its own random operators and layers: OpInfo and ModuleInfo."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import hypothesis
import torch

_FUNCTIONALS = [
    *("dropout", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout", "rrelu"),
    *("fractional_max_pool2d", "fractional_max_pool3d"),
    *("scaled_dot_product_attention", "multi_head_attention_forward"),
]
OPERATORS = [
    *("cauchy", "exponential", "geometric", "log_normal", "normal", "uniform", "multinomial"),
    *("bernoulli", "randn", "randn_like", "rand_like", "randint", "randint_like"),
    *("svd_lowrank", "pca_lowrank", *(f"nn.functional.{name}" for name in _FUNCTIONALS)),
]
MODULES = [
    *("nn.RNN", "nn.GRU", "nn.LSTM", "nn.FractionalMaxPool2d", "nn.FractionalMaxPool3d"),
    *("nn.MultiheadAttention", "nn.Transformer", "nn.TransformerEncoder"),
    *("nn.TransformerEncoderLayer", "nn.TransformerDecoderLayer"),
]
# Routed operators of which torch has no samples. Each takes a tensor of positive numbers.
UNLISTED = {
    "poisson": torch.poisson,
    "_standard_gamma": torch._standard_gamma,
    "_sample_dirichlet": torch._sample_dirichlet,
    "binomial": lambda x: torch.binomial((x * 30).to(x.dtype), x),
    "native_dropout": lambda x: torch.native_dropout(x, 0.3, True),
}


@dataclass
class Sample:
    function: Callable
    args: tuple
    kwargs: dict = field(default_factory=dict)
    takes_out: bool = False


@functools.cache
def _catalogue():
    """The import takes seconds, and would lock torch's flags and choose Hypothesis's profile."""
    profile = hypothesis.settings.get_current_profile_name()
    with patch("torch.backends.disable_global_flags"):
        from torch.testing._internal.common_methods_invocations import op_db
        from torch.testing._internal.common_modules import module_db
    hypothesis.settings.load_profile(profile)
    return [*op_db, *module_db]


def _entries(name):
    entries = [each for each in _catalogue() if each.name == name]
    assert entries, f"torch has no samples of {name}"
    return entries


def spread(items, most):
    """At most that many, at even steps."""
    items = list(items)
    return items[:: max(1, -(-len(items) // most))]


def _of_operator(function, given, takes_out=False):
    return Sample(function, (given.input, *given.args), given.kwargs, takes_out)


def _operator_samples(info, dtype, device, most):
    try:
        given = spread(info.sample_inputs(device, dtype), most)
    except Exception:
        if info.supports_dtype(dtype, device):
            raise
        return
    for each in given:
        yield _of_operator(info.op, each, info.supports_out)
        if info.inplace_variant:
            yield _of_operator(info.inplace_variant, each)


def _module_samples(info, dtype, device, most):
    if not dtype.is_floating_point:
        return
    given = info.module_inputs_func(info, device, dtype, requires_grad=False, training=True)
    for each in spread(given, most):
        made, called = each.constructor_input, each.forward_input
        if issubclass(info.module_cls, torch.nn.RNNBase):
            # Dropout comes between layers, and the samples' first states fit only one.
            module = info.module_cls(*made.args[:2], **{**made.kwargs, "num_layers": 2})
            sample = Sample(module, called.args[:1])
        else:
            sample = Sample(info.module_cls(*made.args, **made.kwargs), called.args, called.kwargs)
        sample.function.to(device, dtype).train()
        yield at_rate(sample, 0.3) or sample


def samples(name, dtype, device, most):
    """At most `most` inputs for each variant that torch lists."""
    if name in UNLISTED:
        # torch's native_dropout breaks its own schema for an empty CPU tensor: it returns that
        # tensor, with a mask that is not boolean.
        empty = [] if (name, device) == ("native_dropout", "cpu") else [(0, 3)]
        shapes = spread([(2, 3, 4), *empty, (5,), ()], most)
        inputs = [torch.full(shape, 0.5, device=device).to(dtype) for shape in shapes]
        return [Sample(UNLISTED[name], (x,)) for x in inputs]
    make = _module_samples if name in MODULES else _operator_samples
    return [sample for info in _entries(name) for sample in make(info, dtype, device, most)]


def refused_samples(name, device):
    with_errors = [info for info in _entries(name) if getattr(info, "error_inputs_func", None)]
    return [
        _of_operator(info.op, each.sample_input)
        for info in with_errors
        for each in info.error_inputs(device)
    ]


def at_rate(sample, rate, name=""):
    """The same call with that rate of dropout, or None if it has no dropout."""
    if isinstance(sample.function, torch.nn.Module):
        module, has_dropout = copy.deepcopy(sample.function), False
        for part in module.modules():
            attribute = "p" if isinstance(part, torch.nn.Dropout) else "dropout"
            if isinstance(getattr(part, attribute, None), int | float):
                setattr(part, attribute, rate)
                has_dropout = True
            if isinstance(part, torch.nn.RNNBase):
                part.flatten_parameters()
        return replace(sample, function=module) if has_dropout else None
    if "multi_head_attention" in name:
        return replace(sample, args=(*sample.args[:10], rate, *sample.args[11:]))
    keyword = "dropout_p" if "attention" in name else "p" if "dropout" in name else None
    return keyword and replace(sample, kwargs={**sample.kwargs, keyword: rate})
