"""Compares the weights of a Paddle layer with those of its port."""

import math
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn


def as_torch(tensor: Any) -> Tensor:
    """NumPy has no bfloat16, and float64 holds every floating type."""
    return torch.from_numpy(tensor.detach().astype("float64").numpy())


def _in_paddle_layout(port: nn.Module) -> Iterator[tuple[str, Tensor]]:
    for name, parameter in port.named_parameters():
        path, _, own = name.rpartition(".")
        module, values = port.get_submodule(path), parameter.detach().cpu().double()
        if isinstance(module, nn.MultiheadAttention) and own.startswith("in_proj"):
            parts = zip("qkv", values.chunk(3), strict=True)
            yield from ((f"{name} ({letter})", part.t().squeeze()) for letter, part in parts)
        else:
            is_linear = isinstance(module, nn.Linear | nn.MultiheadAttention) and values.dim() == 2
            is_transposed = is_linear or own.startswith("weight_hr")
            yield name, (values.t() if is_transposed else values).squeeze()


def is_close(first: Tensor, second: Tensor, tolerance: float = 1e-5) -> bool:
    """Within that share of the largest finite value of ``first``. Infinities must be equal.

    Even weights need a tolerance: an orthogonal matrix, and paddle_gpu's numbers on a CPU, round
    differently.
    """
    if first.shape != second.shape or first.numel() == 0:
        return first.shape == second.shape
    largest = first.nan_to_num(0, 0, 0).abs().max().item()
    return torch.allclose(first, second, rtol=0, atol=tolerance * largest)


def _have_one_law(first: Tensor, second: Tensor) -> bool:
    """Kolmogorov and Smirnov's test, at a level of 0.001, on sorted values of one length."""
    if first[0] == first[-1] or second[0] == second[-1]:
        return False
    both = torch.cat([first, second])
    gap = (torch.searchsorted(first, both) - torch.searchsorted(second, both)).abs().max()
    return bool(gap < 1.95 * math.sqrt(2 * len(first)))


def _creation(parameter: Any) -> tuple[str, int]:
    """Paddle numbers the layers of each kind as it creates them, as in conv2d_3.w_0."""
    found = re.match(r"(.*)_(\d+)\.", parameter.name)
    return (found[1], int(found[2])) if found else (parameter.name, 0)


def _cause(name: str, differing: dict[str, Any], ours: Tensor) -> str:
    """``differing`` has all of Paddle's parameters that the port has no equal of."""
    values = as_torch(differing[name]).flatten().sort().values, ours.flatten().sort().values
    if is_close(*values):
        return "the values are in another order. A rule for a Linear weight needs transposed=True"
    if not _have_one_law(*values):
        spreads = " and ".join(f"{each.std(correction=0):.3g}" for each in values)
        return (
            f"they have different initialisers, with deviations {spreads}. Call like_paddle, with "
            "rules= if Paddle's has a ParamAttr, or make the second pass that Paddle's makes"
        )
    kind, number = _creation(differing[name])
    for other, parameter in differing.items():
        if _creation(parameter)[0] == kind and _creation(parameter)[1] < number:
            return f"Paddle creates {other} before it. Give like_paddle that order, with order="
    return (
        "the two sequences are at different places. The seeds or the streams differ, or one side "
        "has made a draw that the other has not"
    )


def difference_in_weights(layer: Any, port: nn.Module) -> str | None:
    """Parameters are paired by name, or else by value, since ports often rename them."""
    unpaired, differing = dict(_in_paddle_layout(port)), {}
    learnt = {
        name: parameter
        for name, parameter in layer.named_parameters()
        if name.rpartition(".")[2] not in ("_mean", "_variance")  # A norm's running statistics.
    }
    for name, parameter in learnt.items():
        values = as_torch(parameter).squeeze()
        candidates = [name] if name in unpaired else [n for n in unpaired if n not in learnt]
        if equal := next((n for n in candidates if is_close(values, unpaired[n])), None):
            del unpaired[equal]
        else:
            differing[name] = parameter
    if not differing:
        return None
    name, parameter = next(iter(differing.items()))
    alike = [n for n in unpaired if unpaired[n].numel() == math.prod(parameter.shape)]
    if not alike:
        return (
            f"Paddle's weight {name}, of shape {list(parameter.shape)}, is missing from the port."
        )
    ours = name if name in alike else alike[0]
    return (
        f"Paddle's weight {name} differs from the port's {ours}.\n"
        f"Likely cause: {_cause(name, differing, unpaired[ours])}."
    )
