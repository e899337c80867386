"""Wrote version_2/, under release 0.2.0 and torch 2.11. It shows what those files hold.

It is laid out as version_1/ is, with what that release added, and has states.pt besides.
"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from frozen_data.record_version_1 import our_schemas, public_callables, record
from torch import nn

import paddle_rng as pr

# Only torch.compile makes these, apart from _row_keys, whose schema record_objects.py records.
UNSTORED = (
    "attention",
    "draw_by_key",
    "global_keys",
    "host_keys",
    "row_keys",
    "state_keys",
    "trip",
)


class EveryOperator(nn.Module):
    def __init__(self):
        super().__init__()
        self.paddle, self.portable = pr.Generator(1, "paddle_cpu"), pr.Generator(2, "portable")
        self.register_buffer("key", pr.key(3))
        self.register_buffer("ids", torch.tensor([7, 11]))

    def forward(self, x):
        keys, own = pr.fold_in(self.key, self.ids), {"generator": self.portable}
        draws = [
            pr.gaussian(x.shape, x, x[0], key=keys),
            pr.gaussian_like(x.mT, key=pr.fold_in(self.key, "name")).mT,
            pr.uniform_like(x),
            pr.randint(0, x.long(), x.shape, dtype=torch.int8, **own),
            pr.dropout(x, x / 16, **own),
            pr.dropout(x, 0.3, 1, key=keys),
            pr.dropout_mask(x.shape, 0.3),
            pr.gumbel(x.shape, **own),
            pr.cauchy(x.shape, 1.0, 2.0, key=keys),
            pr.log_normal(x.shape, key=self.key),
            pr.geometric(x.shape, 0.2, **own),
            pr.gamma(x, key=keys),
            pr.beta(x, x[0], **own),
            pr.dirichlet(x, key=keys),
            pr.binomial((x * 9).floor(), x / 16, **own),
            pr.categorical(x, 2.0, 3, 0.9, 0.01, key=keys),
            pr.multinomial(x, 2, key=keys),
            pr.multinomial(x, 9, True, **own),
            pr.multinomial(x[0], 2, generator=self.paddle),
            pr.multinomial(x[0], 9, True, generator=self.paddle),
            pr.stochastic_round(x, torch.bfloat16, **own),
        ]
        return torch.cat([each.flatten().float() for each in draws])


def layers():
    stand_ins = nn.Sequential(nn.Dropout(0.2), nn.Dropout1d(0.2))
    return nn.Sequential(
        pr.nn.replace_dropout(stand_ins, generator=pr.Generator(4, "paddle_gpu", "A100")),
        pr.nn.DropPath(0.2, generator=pr.Generator(1, "portable")),
        pr.nn.GaussianNoise(0.1, generator=pr.Generator(2, "portable")),
    )


def routed_draws():
    """torch's calls that put draws together in a way of their own."""
    ones = torch.ones(2, 3, 4, 4)
    attended = F.scaled_dot_product_attention(0 * ones, ones, torch.eye(4) * ones, dropout_p=0.5)
    return [
        torch.randn(2, 5),
        F.dropout2d(ones, 0.5),
        F.alpha_dropout(ones, 0.5, training=True) > 0,
        F.rrelu(-ones, training=True),
        attended > 0,
        torch.multinomial(ones.flatten(1), 3),
        torch.nn.init.trunc_normal_(ones.clone()),
    ]


def samplers():
    return {
        "portable": pr.data.PortableSampler(20),
        "paddle": pr.data.PaddleRandomSampler(20, 0, 2, validation_workers=1),
    }


def after_loading(states):
    """What comes next, once the stored states are in force. It takes torch over."""
    pr.take_over_torch()
    found = {}
    for name, state in states["global"].items():
        pr.set_rng_state(state)
        found[name] = routed_draws()
    with pr.per_sample(pr.key(1), [5, 2**40]):
        found["per_sample"] = routed_draws()
    for name, sampler in samplers().items():
        sampler.load_state_dict(states["samplers"][name])
        found[f"{name} sampler"] = torch.tensor([*sampler, *sampler])
    return found


def record_states():
    states = {"global": {}, "samplers": {}}
    pr.follow_torch("cpu")
    torch.manual_seed(2**40 + 1)
    pr.gaussian(3)
    states["global"]["following the CPU"] = pr.get_rng_state()
    pr.seed(8, "portable")
    pr.gaussian(3)
    states["global"]["seeded"] = pr.get_rng_state()
    for name, sampler in samplers().items():
        list(zip(range(7), sampler, strict=False))
        states["samplers"][name] = sampler.state_dict()
    return states


def main(folder):
    schemas = [
        s for s in our_schemas() if not s.name.removeprefix("paddle_rng::_").startswith(UNSTORED)
    ]
    porting = "paddle_rng.porting.first_difference", pr.porting.first_difference
    outputs = record(folder, schemas, [*public_callables(), porting], EveryOperator, layers)
    torch.save(states := record_states(), folder / "states.pt")
    torch.save({**outputs, "states": after_loading(states)}, folder / "outputs.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
