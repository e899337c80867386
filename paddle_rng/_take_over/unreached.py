"""Names the layers of a model that still draw from torch after replace_dropout."""

import re
import warnings

from torch import nn

from .._extension.library import control

_DRAWING_LAYER = re.compile("Dropout|DropPath|DropBlock|StochasticDepth|RReLU|FractionalMaxPool")


def _may_draw_from_torch(module: nn.Module, ours: type[nn.Module]) -> bool:
    """A guess from the names of a layer and its attributes, since a functional draw is hidden."""
    kind = type(module).__name__
    if isinstance(module, ours) or (isinstance(module, nn.RNNBase) and module.num_layers == 1):
        return False
    dropouts = [c for c in module.children() if isinstance(c, ours) and isinstance(c, nn.Dropout)]
    if "Attention" in kind and any(dropout.p for dropout in dropouts):
        return True  # Fused attention reads the layer's p, and never calls it.
    numbers = {name: value for name, value in vars(module).items() if type(value) in (int, float)}
    rates = [value for name, value in numbers.items() if "drop" in name]
    if isinstance(module, nn.Dropout) or _DRAWING_LAYER.search(kind):
        return any(rates or [numbers.get("p", True)])
    return any(0 < rate < 1 for rate in rates)


def warn_of_draws_left_to_torch(model: nn.Module, ours: type[nn.Module]) -> None:
    if control.is_taken_over():
        return
    first_paths: dict[str, str] = {}
    for path, module in model.named_modules():
        if _may_draw_from_torch(module, ours):
            first_paths.setdefault(type(module).__name__, path or "the model")
    if first_paths:
        kinds = ", ".join(f"{kind} (as at {path})" for kind, path in first_paths.items())
        problem = f"replace_dropout cannot reach inside {kinds}, which may still draw from torch"
    elif not any(isinstance(module, ours) for module in model.modules()):
        problem = "replace_dropout found no torch.nn.Dropout, or Dropout1d to 3d, to replace"
    else:
        return
    cure = "call paddle_rng.take_over_torch() first"
    if any(re.search("DropPath|StochasticDepth", kind) for kind in first_paths):
        cure += ". drop_path=True swaps the DropPath layers of timm, transformers and torchvision"
    warnings.warn(
        f"{problem}. Such draws follow torch.manual_seed and differ by device: {cure}", stacklevel=3
    )
