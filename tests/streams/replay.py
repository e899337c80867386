"""Makes a call that a file of tests/vectors describes, and checks its result."""

import torch
from support import digest, new_name
from vectors.recording import make_input

import paddle_rng as pr

_INITIALIZERS = {name.replace("_", ""): getattr(pr.init, name) for name in pr.init.__all__}
_LAYERS = {"Conv2D": "Conv2d", "Conv2DTranspose": "ConvTranspose2d"}


def _random64():
    state = pr.get_rng_state()
    generator = pr.Generator(0).set_state(state["generator"])
    word = generator.random64()
    pr.set_rng_state({**state, "generator": generator.get_state()})
    return torch.tensor([word], dtype=torch.uint64)


def _input(a, dtype, device):
    x = torch.from_numpy(make_input(a["x"]))
    if dtype == torch.float16:  # NumPy rounds to it directly, and torch through float32.
        x = torch.from_numpy(x.numpy().astype("float16"))
    return x.to(dtype).reshape(a.get("shape", -1)).to(device)


def replay(call, device, stream, card=None, x=None):
    """A tensor x takes the place of the input that the call describes."""
    op, dtype, a = call["op"], getattr(torch, call["dtype"]), call["args"]
    seeded = {"seed": a["seed"], "stream": stream, "card": card} if a.get("seed") else {}
    factory = {"dtype": dtype, "device": device, **seeded}
    if x is None and "x" in a:
        x = _input(a, dtype, device)
    elif op.endswith("_") or op == "initializer":
        x = torch.empty(a["shape"], dtype=dtype, device=device)

    match op:
        case "random64":
            return _random64()
        case "seed_op":
            pr.set_random_seed_generator(name := new_name(), a["generator_seed"])
            seeds = [pr.seed_tensor(0, True, name, device=device) for _ in range(a["count"])]
            return torch.cat(seeds)
        case "randint":
            return pr.randint(a["low"], a["high"], a["shape"], **factory)
        case "randperm":
            return pr.randperm(a["n"], **factory)
        case "gaussian":
            return pr.gaussian(a["shape"], a["mean"], a["std"], **factory)
        case "uniform":
            return pr.uniform(a["shape"], a["min"], a["max"], **factory)
        case "truncated_gaussian_random":
            return pr.truncated_normal(a["shape"], a["mean"], a["std"], a["a"], a["b"], **factory)
        case "poisson" | "bernoulli":
            return getattr(pr, op)(x)
        case "multinomial":
            return pr.multinomial(x, a["num_samples"], a["replacement"])
        case "dropout":
            return pr.dropout(x, a["p"], a.get("axis"), mode=a["mode"], **seeded)
        case "uniform_" | "normal_" | "exponential_" | "bernoulli_":
            parameters = {name: value for name, value in a.items() if name not in ("shape", "seed")}
            return getattr(pr, op)(x, **parameters, **seeded)
        case "initializer":
            return _INITIALIZERS[a["name"].lower()](x, **a["kwargs"])
        case "layer":
            kind = getattr(torch.nn, _LAYERS.get(a["name"], a["name"]))
            weight = pr.init.like_paddle(kind(*a["args"], **a["kwargs"]).to(device)).weight.detach()
            return weight.t() if a["name"] == "Linear" else weight
    raise ValueError(op)


def tolerance(call):
    """Of a call that depends on a card's elementary functions, by docs/streams.md."""
    is_precise = (call["op"], call["dtype"]) == ("gaussian", "float64")
    scale = call["args"].get("std") or 1 / call["args"]["lam"]
    return (1e-14 if is_precise else 4e-6) * scale


def check_call(call, result):
    values = result.cpu().flatten()
    if "sha256" in call:
        assert digest(values) == call["sha256"], (call, values[:8])
        return
    actual = torch.cat([values[:8], values[-8:], torch.stack(values.aminmax())])
    expected = [*call["first"], *call["last"], call["least"], call["greatest"]]
    torch.testing.assert_close(actual, values.new_tensor(expected), rtol=0, atol=tolerance(call))
