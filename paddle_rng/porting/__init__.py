"""Finds where a PyTorch port parts from its Paddle original."""

from typing import Any

from torch import nn

from .._extension.cards import Card
from ._draws import difference_in_running
from ._weights import difference_in_weights

__all__ = ["first_difference"]


def first_difference(
    layer: Any, port: nn.Module, layer_input: Any, port_input: Any, *, card: Card | None = None
) -> str | None:
    """Name the first weight, draw or output in which a port differs, and its likely cause.

    Build both models from the same seed first. If their weights agree, each is called once, from
    the present state of Paddle's generator. All generators are then put back, but the call updates
    the running statistics of norms, as any call in training does.

    Args:
        layer: The ``paddle.nn.Layer``.
        port: Its port, which draws from the global source.
        layer_input: What to call ``layer`` with. A tuple holds several arguments, and a dict holds
            keywords.
        port_input: The same for ``port``.
        card: The card that Paddle is on, if it is on one and ``port`` is not on the same kind.

    Returns:
        A description, or None if all agrees. Outputs agree within 1e-4 of their largest value.

    Raises:
        TypeError: If the two models are not a Paddle layer and a torch module.

    >>> import paddle
    >>> _ = paddle.seed(1)
    >>> layer, port = paddle.nn.Linear(4, 2), torch.nn.Linear(4, 2)
    >>> pr.seed(1)
    >>> port = pr.init.like_paddle(port)
    >>> print(pr.porting.first_difference(layer, port, paddle.ones([1, 4]), torch.ones(1, 4)))
    None
    """
    if not hasattr(layer, "named_sublayers"):
        raise TypeError(f"layer must be a paddle.nn.Layer, got a {type(layer).__name__}")
    if not isinstance(port, nn.Module):
        raise TypeError(f"port must be a torch.nn.Module, got a {type(port).__name__}")
    return difference_in_weights(layer, port) or difference_in_running(
        layer, port, layer_input, port_input, card
    )
