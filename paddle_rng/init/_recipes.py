"""Where the models of paddle.vision.models depart from their layers' defaults."""

import glob
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, TypedDict

from torch import Tensor, nn

from ._initializers import uniform_
from ._layers import Rule, Source, is_a

# torchvision's classes, by what the Paddle model of the same family does.
_WITH_DEFAULT_DRAWS = ("ResNet", "VGG", "MobileNetV2", "MobileNetV3", "SqueezeNet", "ShuffleNetV2")
_WITH_OWN_DRAWS = ("AlexNet", "DenseNet", "Inception3")


class Recipe(TypedDict):
    order: list[str]
    rules: dict[str, Rule]


def _family(module: nn.Module) -> str | None:
    families = (*_WITH_DEFAULT_DRAWS, *_WITH_OWN_DRAWS)
    return next((name for name in families if is_a(module, "torchvision", name)), None)


def _other_shapes(network: Any) -> str | None:
    if is_a(network, "torchvision", "GoogLeNet"):
        return "Paddle's GoogLeNet has 5 by 5 kernels where torchvision's has 3 by 3 ones"
    if _family(network) == "ShuffleNetV2" and any(
        getattr(m, "in_channels", 0) == 244 for m in network.modules()
    ):
        return "Paddle's ShuffleNetV2 x2.0 has 224 channels where torchvision's has 244"
    return None


def _has_shortcut(block: nn.Module) -> bool:
    """Whether it is a ResNet block whose ``downsample`` draws, and is not registered first."""
    drawing = [name for name, child in block.named_children() if list(child.parameters())]
    return "conv1" in drawing and "downsample" in drawing[1:]


def _creation_order(module: nn.Module, path: str, is_known: bool) -> Iterator[str]:
    """The paths of all modules, as Paddle creates them: a ResNet block's shortcut comes first.

    That holds only inside a network that ``is_known``. Any other keeps its order of registration.
    """
    yield path
    children, is_known = list(module.named_children()), is_known or bool(_family(module))
    if is_known and _has_shortcut(module):
        children.sort(key=lambda child: child[0] != "downsample")
    for name, child in children:
        yield from _creation_order(child, f"{path}.{name}".lstrip("."), is_known)


def _own_draws(network: Any, generator: Source) -> Iterator[tuple[Tensor, Rule]]:
    def uniform(fan: int, transposed: bool = False) -> Rule:
        bound = 1 / math.sqrt(fan)
        return partial(uniform_, low=-bound, high=bound, transposed=transposed, generator=generator)

    family = _family(network)
    if family == "AlexNet":
        linears = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                # Every Linear has the bound of the first.
                fan = linears[0].in_features if layer in linears else layer.weight[0].numel()
                yield layer.weight, uniform(fan, transposed=layer in linears)
                if layer.bias is not None:
                    yield layer.bias, uniform(fan)
    if family in ("DenseNet", "Inception3"):
        head = network.classifier if family == "DenseNet" else network.fc
        if isinstance(head, nn.Linear):
            yield head.weight, uniform(head.in_features, transposed=True)
    if family == "Inception3" and network.AuxLogits is not None:
        for parameter in network.AuxLogits.parameters():
            yield parameter, lambda _: None  # Paddle has no such branch, so it must not draw.


def _rules(model: nn.Module, generator: Source) -> dict[Tensor, Rule]:
    return dict(pair for module in model.modules() for pair in _own_draws(module, generator))


def vision_recipe(model: nn.Module, *, generator: Source = None) -> Recipe:
    """Give the ``order`` and ``rules`` with which ``like_paddle`` starts a torchvision model.

    Args:
        model: It is, or holds, one of the networks that ``paddle.vision.models`` has too: ResNet,
            ResNeXt, Wide ResNet, AlexNet, DenseNet, VGG, MobileNetV2, MobileNetV3, SqueezeNet,
            ShuffleNetV2 or InceptionV3. Blocks that are laid out as ResNet's count too, whatever
            their class.
        generator: The one that ``like_paddle`` gets, if it gets any.

    Raises:
        ValueError: For any other model, and for GoogLeNet and ShuffleNetV2 x2.0, which have other
            shapes in Paddle.

    >>> import torchvision
    >>> model = torchvision.models.resnet18()
    >>> pr.seed(2021)
    >>> pr.init.like_paddle(model, **pr.init.vision_recipe(model)) is model
    True
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    for module in model.modules():
        if difference := _other_shapes(module):
            raise ValueError(f"model has no recipe, because {difference}")
    if not any(_family(module) or _has_shortcut(module) for module in model.modules()):
        raise ValueError(
            f"model is a {type(model).__name__}, and holds no network that torchvision shares with "
            "paddle.vision.models: write order= and rules= from the Paddle model's source"
        )
    patterns: dict[Tensor, str] = {
        parameter: glob.escape(name) for name, parameter in model.named_parameters()
    }
    rules = {patterns[parameter]: rule for parameter, rule in _rules(model, generator).items()}
    return {"order": list(_creation_order(model, "", is_known=True)), "rules": rules}


def known_recipe(model: nn.Module, generator: Source) -> tuple[list[str], dict[Tensor, Rule]]:
    """The order and the rules for the torchvision networks in a model, if it has any."""
    if not any(map(_family, model.modules())):
        return [], {}
    return list(_creation_order(model, "", is_known=False)), _rules(model, generator)


def why_defaults_may_differ(module: nn.Module, path: str, has_rules: bool) -> str | None:
    """A guess from names and structure, with the cure, for what has no known recipe.

    If the caller has passed rules, only the order is in doubt, and not the initialisers.
    """
    kinds = set() if has_rules else {kind.__name__ for kind in type(module).__mro__}
    if (difference := _other_shapes(module)) or _family(module):
        return difference
    if kinds & {*_WITH_OWN_DRAWS, "InceptionV3", "GoogLeNet"}:
        return f"Paddle's {type(module).__name__} has initialisers of its own. Pass rules="
    if _has_shortcut(module):
        return (
            f"Paddle's ResNet creates downsample before the rest of {path or 'the model'}. For "
            "that order, pass **init.vision_recipe(model)"
        )
    if kinds & {"PreTrainedModel", "VisionTransformer"}:
        return (
            f"PaddleNLP and PaddleClas draw the weights of a {type(module).__name__} a second "
            "time. The manual's page on porting shows that second pass"
        )
    inner = (
        why_defaults_may_differ(child, f"{path}.{name}".lstrip("."), has_rules)
        for name, child in module.named_children()
    )
    return next(filter(None, inner), None)
