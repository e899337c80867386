"""export, opcheck and the modes that change what a factory makes."""

import io
import re

import pytest
import torch
from support import SAMPLERS, SOURCES, Source, new_name, ops, same
from torch._subclasses.fake_tensor import FakeTensorMode

import paddle_rng as pr

both_apis = pytest.mark.parametrize("raw", [False, True], ids=["python", "ops"])


class Noisy(torch.nn.Module):
    def __init__(self, *source):
        super().__init__()
        self.r = Source(*source)

    def forward(self, x):
        self.r(x)
        return torch.stack([self.r.api.dropout(x, 0.3, **self.r.kwargs()), self.r(x), self.r(x)])


def round_trip(program, module):
    module.save(program, buffer := io.BytesIO())
    buffer.seek(0)
    return module.load(buffer)


def check_like_eager(convert, model, sizes):
    inputs = [torch.ones(size, device=model.r.device) for size in sizes]
    expected = [model(x) for x in inputs]
    model.r.reseed()
    converted = convert(model, inputs[0])
    if model.r.generator is None:
        model.r.reseed()
    for x, values in zip(inputs, expected, strict=True):
        same(converted(x), values)


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize(
    ("raw", "strict", "decomposed"),
    [(False, False, False), (False, True, True), (True, False, True)],
)
def test_export(kind, raw, strict, decomposed, device):
    def convert(model, x):
        shapes = ({0: torch.export.Dim("n")},)
        program = torch.export.export(model, (x,), dynamic_shapes=shapes, strict=strict)
        program = program.run_decompositions() if decomposed else program
        return round_trip(program, torch.export).module()

    check_like_eager(convert, Noisy(kind, device, raw), [6, 9, 9])


def opcheck_cases(device):
    x, key = torch.rand(4, 5, device=device), pr.key(1, device)
    rates, on = x.clone().requires_grad_(), {"device": device}
    yield "seed", (7,), on
    yield "randint", (0, 9, [4, 5], 3), on
    yield "randint_raw", (0, 9, [4, 5], 3), on
    yield "randperm", (9, 3), on
    yield "randperm_raw", (9, 3), on
    for name in "gaussian", "uniform", "truncated_normal", "exponential", "dropout_mask":
        yield name, ([4, 5],), {"seed": 3, **on}
    for name in "gumbel", "cauchy", "log_normal":
        yield name, ([4, 5],), {"key": key}
    yield "geometric", ([4, 5], 0.3), {"key": key}
    for name in "gaussian_like", "uniform_like", "bernoulli", "categorical":
        yield name, (x,), {"key": key}
    yield "gamma", (rates,), {"key": key}
    yield "dirichlet", (rates,), {"key": key}
    yield "beta", (rates, x), {"key": key}
    yield "binomial", ((30 * x).floor(), x), {"key": key}
    yield "multinomial", (x, 2), {"key": key}
    yield "stochastic_round", (x, torch.bfloat16), {"key": key}
    yield "gaussian", ([4, 5],), {"key": key, "region": [1, 3, 1]}
    yield "gaussian", ([4, 5],), pr.Generator(1, device=device).kwargs()
    yield "gaussian", ([4, 5],), on
    yield "poisson", (rates,), {}
    yield "poisson", (rates, "straight_through"), {"key": key}
    yield "poisson_grad", (rates,), {}
    yield "dropout", (rates, 0.3), {"seed": 3}
    yield "dropout", (rates, 0.3, [1]), {"key": key}
    for name in "uniform_", "normal_", "truncated_normal_", "exponential_", "bernoulli_":
        yield name, (x,), {"key": key}
    yield "key", (3,), on
    yield "split", (key, 3), {}
    yield "fold_in", (key, 3), {}
    yield "next_key", (), on
    request = x[:0], "gaussian", [4], None, [0.0, 1.0, 0.0, 0.0], 0, 0, "portable", None
    yield "_draw_pure", (*request, 0, None, key), {}
    yield "_draw_from", (*request, pr.Generator(1, device=device).state), {}
    yield "_draw_global", (*request, None, None), {}
    yield "_apply_mask", (rates, (x > 0.5).byte(), 0.3), {}
    yield "_derive_keys", (key, key[0], 5), {}


@pytest.mark.parametrize("index", range(len(list(opcheck_cases("cpu")))))
def test_opcheck(index, device):
    name, arguments, keywords = list(opcheck_cases(device))[index]
    results = torch.library.opcheck(getattr(ops, name).default, arguments, keywords)
    assert set(results.values()) == {"SUCCESS"}


def public_operators():
    names = {each.name for each in torch._C._jit_get_all_schemas()}
    return {name.split("::")[1] for name in names if re.match("paddle_rng::[a-z]", name)}


def test_opcheck_has_a_case_for_every_public_operator():
    assert {name for name, *_ in opcheck_cases("cpu") if name[0] != "_"} == public_operators()


@pytest.mark.parametrize("name", sorted(public_operators()))
def test_an_operator_is_tagged_if_it_writes_what_its_schema_does_not_declare(name):
    """opcheck cannot tell, since it sees only the operators that a public one is made of."""
    op = getattr(ops, name).default
    writes = name.endswith("_") or {"out", "state"} & {a.name for a in op._schema.arguments}
    hides_effects = torch.Tag.maybe_aliasing_or_mutating in op.tags
    assert hides_effects == bool(writes or name == "seed")


@both_apis
@pytest.mark.parametrize("name", SAMPLERS)
def test_meta_and_fake_tensors_draw_nothing(name, raw):
    api, generator = ops if raw else pr, pr.Generator(1)
    pr.seed(1)
    before = pr.get_rng_state()["generator"], generator.get_state()
    for source in {}, generator.kwargs() if raw else {"generator": generator}:
        meta = SAMPLERS[name](api, 7, torch.float16, "meta", **source)
        with FakeTensorMode(allow_non_fake_inputs=True):
            fake = SAMPLERS[name](api, 7, torch.float16, "cpu", **source)
    torch.testing.assert_close((pr.get_rng_state()["generator"], generator.get_state()), before)
    real = SAMPLERS[name](api, 7, torch.float16, "cpu")
    assert meta.is_meta and fake.is_cpu
    assert (meta.shape, meta.dtype) == (fake.shape, fake.dtype) == (real.shape, real.dtype)


@both_apis
@pytest.mark.parametrize("default", ["meta", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_default_device(default, raw):
    api, key = ops if raw else pr, pr.key(1)
    pr.set_random_seed_generator(name := new_name(), 1)
    with torch.device(default):
        made = [api.gaussian([3]), api.randint(0, 5, [3]), api.randperm(3), api.key(1)]
        made += [(ops.seed if raw else pr.seed_tensor)(0, True, name)]
        assert api.gaussian([3], device="cpu").is_cpu
        assert pr.gaussian([3], key=key).is_cpu
        assert pr.gaussian([3], out=torch.empty(3, device="cpu")).is_cpu
    assert {tensor.device.type for tensor in made} == {default}


@both_apis
def test_the_default_dtype_autocast_and_inference_mode(raw, device):
    api = ops if raw else pr
    torch.set_default_dtype(torch.float64)
    try:
        assert api.gaussian([3]).dtype == torch.float64
        assert api.randperm(3).dtype == torch.int64
    finally:
        torch.set_default_dtype(torch.float32)
    for sampler in SAMPLERS.values():
        expected = sampler(api, 9, torch.float32, device, key=pr.key(1))
        with torch.autocast(device), torch.inference_mode():
            same(sampler(api, 9, torch.float32, device, key=pr.key(1)), expected)


def test_a_generator_made_in_inference_mode_or_on_meta():
    with torch.inference_mode(), torch.device("meta"):
        model = pr.nn.GaussianNoise(generator=pr.Generator(1))
    model.to_empty(device="cpu").type(torch.float32)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    same(compiled(torch.zeros(5)), pr.gaussian(5, generator=pr.Generator(1)))
