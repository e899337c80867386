"""Tries each feature on a torch that seems to lack some names, and prints the outcomes.

The argument is a JSON list of pairs: the paths to hide, and the features to try. Each pair gets a
fork of this process, which has not imported paddle_rng.
"""

import inspect
import json
import multiprocessing
import pkgutil
import sys
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor

import torch
import torch._inductor.lowering
import torch.distributed.tensor
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint


def _refuse_if_ours(name):
    callers = (frame.f_globals["__name__"] for frame, _ in traceback.walk_stack(None))
    caller = next((each for each in callers if each != __name__), "")
    if caller.startswith(("paddle_rng", "unittest.mock")):
        raise AttributeError(name)


def _hide_in_class(kind, name):
    """For an attribute of the class, or of each of its objects."""
    original = inspect.getattr_static(kind, name, None)

    class Hidden:
        def __get__(self, instance, owner):
            _refuse_if_ours(name)
            if original is None:
                return vars(instance)[name] if instance is not None else self
            return original.__get__(instance, owner) if hasattr(original, "__get__") else original

    class HiddenWithValue(Hidden):
        def __set__(self, instance, value):
            vars(instance)[name] = value

    type.__setattr__(kind, name, HiddenWithValue() if original is None else Hidden())


def _hide_in_object(owner, name):
    def guarded(method):
        def get(self, asked):
            if asked == name:
                _refuse_if_ours(name)
            return method(self, asked)

        return get

    kind = type(owner)
    getters = {
        n: guarded(getattr(kind, n))
        for n in ("__getattribute__", "__getattr__")
        if hasattr(kind, n)
    }
    object.__setattr__(owner, "__class__", type(kind)(kind.__name__, (kind,), getters))


def hide(path):
    """As if torch had renamed it: torch itself still finds it, and paddle_rng does not."""
    module, _, names = path.replace("()", "").partition(":")
    owners, _, name = names.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{owners}")
    (_hide_in_class if isinstance(owner, type) else _hide_in_object)(owner, name)


def five_operators(pr):
    ops, rates = torch.ops.paddle_rng, torch.full((3,), 4.0, requires_grad=True)
    pr.seed(1)
    counts = ops.poisson(rates)
    drawn = [ops.seed(7), ops.randint(0, 99, [3]), ops.gaussian([3]), ops.randperm(5), counts]
    drawn += [pr.randint(0, 99, 3), pr.gaussian(3, torch.tensor(2.0)), pr.poisson(rates)]
    return torch.cat([*drawn, *torch.autograd.grad(counts.sum(), rates)])


def default_device(pr):
    with torch.device("meta"):
        return torch.tensor(pr.gaussian(3).is_meta, device="cpu")


def script(pr):
    def draw(x: torch.Tensor):
        return poisson(x)

    poisson = pr.poisson
    return (torch.jit.script(draw) if hasattr(torch.jit, "script") else draw)(torch.ones(3))


def checkpoint_in_a_block(pr):
    x = torch.ones(1, 9, requires_grad=True)
    with pr.per_sample(pr.key(0), [1]):
        y = checkpoint(lambda x: pr.dropout(x).square(), x, use_reentrant=False)
    return torch.autograd.grad(y.sum(), x)[0]


def block(pr):
    with pr.per_sample(pr.key(0), [1]):
        return pr.gaussian((1, 3))


def export(pr):
    class Model(torch.nn.Module):
        def forward(self, x):
            return pr.dropout(x)

    x = torch.ones(9)
    return torch.export.export(Model(), (x,)).run_decompositions().module()(x)


def compiled(pr):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cannot support fusing")
        function = torch.compile(lambda x: pr.dropout(x), backend="aot_eager", fullgraph=True)
        return function(torch.ones(9, requires_grad=True))


def fused(pr):
    """Its warning comes once, so this goes before any other tracing."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*cannot support fusing")
        function = torch.compile(lambda: pr.gaussian(3), backend="aot_eager", fullgraph=True)
        return function()


def taken_over(pr):
    pr.take_over_torch()
    return F.dropout(torch.nn.init.trunc_normal_(torch.empty(30)))


FEATURES = {
    "five operators": five_operators,
    "default device": default_device,
    "script": script,
    "Generator": lambda pr: pr.gaussian(3, generator=pr.Generator(1)),
    "block": block,
    "checkpoint": checkpoint_in_a_block,
    "loader": lambda pr: next(iter(pr.data.PaddleDataLoader(range(4), 4))),
    "sampler": lambda pr: torch.tensor(list(pr.data.PortableSampler(4))),
    "vmap": lambda pr: torch.vmap(pr.dropout, randomness="different")(torch.ones(2, 9)),
    "fused": fused,
    "export": export,
    "compiled": compiled,
    "take-over": taken_over,
}


def outcomes(paths, features):
    """For each feature, its numbers or its error's text."""
    for path in paths:
        hide(path)
    import paddle_rng as pr

    found = {}
    for name in (name for name in FEATURES if name in features):
        pr.follow_torch()
        torch.manual_seed(0)
        try:
            found[name] = FEATURES[name](pr).tolist()
        except Exception as error:
            found[name] = f"{error}"
    return found


def in_a_fork(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(outcomes, *arguments).result()


if __name__ == "__main__":
    # So that the forks share torch's work of starting the compiler.
    torch.compile(torch.sin, backend="aot_eager")(torch.ones(1))
    torch.export.export(torch.nn.ReLU(), (torch.ones(1),)).run_decompositions()
    print(json.dumps([in_a_fork(*case) for case in json.loads(sys.argv[1])]))
