"""torch's random operators on DTensors while it is taken over. Each gives the one-device result.

They run below autograd, where torch 2.11 cannot redistribute a DTensor that requires grad. So they
detach their inputs, and the gradients come from torch's own formulas.
"""

from typing import Any

import torch
from torch import Tensor

from .._extension.library import ops
from .._samplers import sharded
from .._samplers.call import is_dtensor, is_portable

aten: Any = torch.ops.aten

# These draw shard by shard: our operator, and torch's names for its parameters.
_FILLS = {
    aten.normal_.default: (ops.normal_, ("mean", "std")),
    aten.uniform_.default: (ops.uniform_, ("from", "to")),
    aten.exponential_.default: (ops.exponential_, ("lambd",)),
    aten.bernoulli_.float: (ops.bernoulli_, ("p",)),
}


def _gathered(op: Any, given: dict[str, Any]) -> Any:
    """Each rank draws the whole, so that every source advances, and rank 0's draw is kept."""
    from torch.distributed.tensor import distribute_tensor

    like = next(filter(is_dtensor, given.values()))
    whole = {
        name: x.detach().full_tensor().clone() if is_dtensor(x) else x for name, x in given.items()
    }
    results = op(**whole)

    def spread(tensor: Tensor, model: Any) -> Any:
        placements = sharded.without_partial(model) if tensor.shape == model.shape else None
        return distribute_tensor(tensor, model.device_mesh, placements)

    def returned(tensor: Tensor) -> Any:
        written = [given[name] for name in given if whole[name] is tensor]
        return written[0] if written else spread(tensor, like)

    for name in "out", "noise", "self" if op.overloadpacket.__name__.endswith("_") else "":
        if is_dtensor(given.get(name)):
            given[name].copy_(spread(whole[name], given[name]))
    return returned(results) if isinstance(results, Tensor) else tuple(map(returned, results))


def leaf(op: Any, given: dict[str, Any]) -> Any:
    """``given`` has every argument, by name."""
    options = {"generator": given.get("generator")}
    x: Any = given.get("self", given.get("input"))
    if op in _FILLS and given.get("from", 0) != given.get("to", 1):
        ours, names = _FILLS[op]
        return sharded.fill(ours, x, tuple(given[name] for name in names), options)
    if op is aten.poisson.default:
        return sharded.apply(ops.poisson, x.detach(), (), options)
    is_dropout = op is aten.native_dropout.default and given["train"] is not False
    if is_dropout and 0 < given["p"] < 1 and is_portable(options):
        return sharded.dropout_with_mask(x.detach(), given["p"])
    return _gathered(op, given)
