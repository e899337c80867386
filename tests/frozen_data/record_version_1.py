"""Wrote version_1/, under commit 9ba5514 and torch 2.11. It shows what those files hold.

Each stored model comes with what it gave next, twice over, after pr.seed(5) and with the generator
"stored" seeded with 6.
"""

import inspect
import json
import re
import sys
from pathlib import Path

import torch
from torch import nn

import paddle_rng as pr

X = torch.linspace(1, 9, 24).view(2, 3, 4)


class EveryOperator(nn.Module):
    def __init__(self):
        super().__init__()
        self.paddle, self.portable = pr.Generator(1), pr.Generator(2, "portable")
        self.register_buffer("key", pr.key(3))

    def forward(self, x):
        key = pr.fold_in(pr.split(self.key, 3)[1], 7)
        seed = pr.seed_tensor(0, True, "stored")
        return torch.stack(
            [
                pr.gaussian(x.shape, 0.5, 2.0),
                pr.dropout(x, 0.3),
                pr.dropout(x, 0.3, [0, 2], generator=self.portable),
                pr.dropout(x, 0.3, seed=seed),
                pr.uniform(x.shape, -1.0, 3.0, generator=self.paddle),
                pr.randint(-5, 99, x.shape, generator=self.portable),
                pr.randperm(4, batch=(2, 3), key=key),
                pr.poisson(x, key=pr.key(4)),
                pr.poisson(x, "straight_through", generator=self.paddle),
                pr.bernoulli(x / 9, key=pr.next_key(generator=self.portable)),
                pr.exponential((2, 3, 9), 0.7, key=key, region=(..., slice(1, 9, 2))),
                pr.truncated_normal(x.shape, 0.0, 1.0, -1.0, 1.5, seed=8),
                pr.bernoulli_(x.clone(), 0.4, key=key),
                pr.normal_(x.clone(), seed=9, stream="portable"),
            ]
        )


def layers():
    shared = pr.Generator(4, "paddle_gpu", "A100")
    return nn.Sequential(
        pr.nn.GaussianNoise(0.1, generator=pr.Generator(1, "portable")),
        pr.nn.PoissonNoise(9.0, generator=pr.Generator(2)),
        pr.nn.Dropout(0.2, 2, "downscale_in_infer"),
        pr.nn.replace_dropout(nn.Sequential(nn.Dropout(0.2), nn.Dropout1d(0.2)), generator=shared),
    )


def next_outputs(model):
    pr.seed(5)
    pr.get_random_seed_generator("stored").manual_seed(6)
    return torch.stack([model(X), model(X)])


def public_callables():
    for module in pr, pr.init, pr.nn, pr.data:
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value
            for member, method in vars(value).items() if inspect.isclass(value) else ():
                if inspect.isfunction(method) and not member.startswith("_"):
                    yield f"{module.__name__}.{name}.{member}", method


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, repr(each.default)] for each in found]


def save_program(program, path):
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It names local files.
    torch.export.save(program, path)
    assert not re.search(rb"(?:/[\w.-]+){2,}\.py", path.read_bytes()), f"{path} names a local file"


def our_schemas():
    return [s for s in torch._C._jit_get_all_schemas() if s.name.startswith("paddle_rng::")]


def record(folder, schemas, callables, make_operators, make_layers):
    """Writes the interface and the models, and gives their next outputs."""
    pr.set_random_seed_generator("stored", 0)
    functions = {name: parameters(function) for name, function in callables}
    interface = {"schemas": sorted(map(str, schemas)), "functions": functions}
    (folder / "interface.json").write_text(json.dumps(interface, separators=(",", ":")) + "\n")

    program = torch.export.export(make_operators(), (X,))
    save_program(program, folder / "plain.pt2")
    save_program(program.run_decompositions(), folder / "decomposed.pt2")

    model = make_layers()
    model(X)
    torch.save(model, folder / "layers.pickle")
    torch.save(model.state_dict(), folder / "layers_state_dict.pt")
    return {"program": next_outputs(make_operators()), "layers": next_outputs(model)}


def main(folder):
    outputs = record(folder, our_schemas(), public_callables(), EveryOperator, layers)
    torch.save(outputs, folder / "outputs.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
