"""paddle_rng.init and nn. test_real_paddle.py compares them with Paddle's."""

import copy
import fnmatch

import pytest
import torch
from support import same
from torch import nn

import paddle_rng as pr

INITIALIZERS = [getattr(pr.init, name) for name in pr.init.__all__ if name.endswith("_")]


@pytest.mark.parametrize("initializer", INITIALIZERS)
def test_transposed_weights(initializer, device):
    weight = nn.Parameter(torch.empty(7, 13, device=device))
    assert initializer(weight, transposed=True, seed=1) is weight
    same(weight.detach().t(), initializer(torch.empty(13, 7, device=device), seed=1))
    assert initializer(torch.empty(0, 0)).numel() == 0
    with pytest.raises(ValueError, match=r"matrix, got shape \(2, 2, 2\)"):
        initializer(torch.empty(2, 2, 2), transposed=True)


def test_like_paddle_names_what_it_has_no_rule_for():
    model = nn.Sequential(nn.Linear(3, 3), nn.Identity(), nn.BatchNorm1d(3))
    model[1].weight = nn.Parameter(torch.tensor(0.25))
    before = model[0].weight.clone()
    with pytest.raises(ValueError, match=r"no rule for 1\.weight"):
        pr.init.like_paddle(model)
    same(model[0].weight.detach(), before.detach())
    model(torch.randn(4, 3)), nn.init.normal_(model[2].weight)
    pr.init.like_paddle(model, rules={"1.weight": lambda _: None})
    assert model[1].weight == 0.25 and not model[0].bias.any()
    assert (model[2].weight == 1).all() and not model[2].running_mean.any()
    with pytest.raises(ValueError, match="run the model once"):
        pr.init.like_paddle(nn.LazyLinear(3))


def test_a_tied_weight_is_drawn_once():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    pr.init.like_paddle(model, generator=pr.Generator(1))
    expected = pr.init.xavier_uniform_(torch.empty(5, 3), generator=pr.Generator(1))
    same(model[0].weight.detach(), expected)


@pytest.mark.parametrize(
    "pattern", ["1*", "*1.bias", "1?.w*t", "[12].*", "*[!s]", "*.[b]ias", "11.bias"]
)
def test_patterns_match_as_in_the_shell(pattern):
    model, drawn = nn.Sequential(*(nn.Linear(1, 1) for _ in range(13))), set()
    pr.init.like_paddle(model, rules={pattern: drawn.add})
    assert drawn == {p for name, p in model.named_parameters() if fnmatch.fnmatch(name, pattern)}


@pytest.mark.parametrize("pattern", ["{}.0.weight", "{}.*", "*.{}.*"])
def test_a_rule_for_each_layer_is_tried_only_on_that_layer(pattern, monkeypatch):
    layers, tried = (
        nn.ModuleDict({f"layer_{i}": nn.Sequential(nn.Linear(1, 1)) for i in range(200)}),
        [],
    )
    monkeypatch.setattr(
        pr.init._model, "fnmatchcase", lambda *a: tried.append(a) or fnmatch.fnmatchcase(*a)
    )
    model = nn.Sequential(layers) if pattern.startswith("*") else layers
    pr.init.like_paddle(model, rules={pattern.format(name): nn.init.ones_ for name in layers})
    assert 200 <= len(tried) <= 400


def test_order_goes_by_the_closest_name():
    model, drawn = nn.ModuleDict({name: nn.Linear(1, 1) for name in "abc"}), []
    model["d"] = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    rules = {name: lambda _, name=name: drawn.append(name) for name, _ in model.named_parameters()}
    pr.init.like_paddle(model, ["d", "b.bias", "d.0", "b"], rules)
    assert (
        " ".join(drawn) == "d.1.weight b.bias d.0.weight b.weight a.weight a.bias c.weight c.bias"
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"order": "0"}, TypeError, "order must be a list of names, got '0'"),
        ({"order": [0]}, TypeError, "order must hold names, got 0"),
        ({"order": ["0", "2"]}, ValueError, "order names '2'"),
        ({"order": ["1", "1"]}, ValueError, "order names '1' twice"),
        ({"rules": [print]}, TypeError, "rules must be a dict"),
        ({"rules": {"1.bias": 0}}, TypeError, "got '1.bias': 0"),
        ({"rules": {"weight": print}}, ValueError, "'weight', which matches no parameter"),
        ({"rules": {"*": print, "1.*": print}}, ValueError, "earlier patterns take"),
    ],
)
def test_a_refused_order_or_rule_changes_nothing(arguments, error, message):
    model, generator = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), pr.Generator(1)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(error, match=message):
        pr.init.like_paddle(model, **arguments, generator=generator)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    same(generator.get_state(), pr.Generator(1).get_state())


@pytest.mark.parametrize(
    ("library", "name", "message"),
    [
        ("torchvision", "shufflenet_v2_x2_0", "224 channels"),
        ("timm", "resnet18", r"downsample before the rest of layer2\.0.*vision_recipe"),
        ("timm", "inception_v3", "InceptionV3 has initialisers of its own"),
    ],
)
def test_a_model_that_has_no_known_recipe_is_refused(library, name, message):
    models = pytest.importorskip(library).models
    with torch.device("meta"):
        model = getattr(models, name)()
    with pytest.raises(ValueError, match=message):
        pr.init.like_paddle(model)
    pr.init.like_paddle(model, rules={})


def test_a_rule_does_not_answer_for_an_unknown_order():
    with torch.device("meta"):
        model = pytest.importorskip("timm").models.resnet18()
    with pytest.raises(ValueError, match="downsample before"):
        pr.init.like_paddle(model, rules={"fc.bias": nn.init.ones_})
    pr.init.like_paddle(model, [], {"fc.bias": nn.init.ones_})


def test_a_model_that_may_need_a_second_pass_is_refused():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=16)
    with pytest.raises(ValueError, match="GPT2Model a second time"):
        pr.init.like_paddle(transformers.GPT2Model(config))


def test_models_with_no_recipe():
    with pytest.raises(ValueError, match="model is a Linear"):
        pr.init.vision_recipe(nn.Linear(2, 2))
    models = pytest.importorskip("torchvision").models
    with torch.device("meta"), pytest.raises(ValueError, match="5 by 5"):
        pr.init.vision_recipe(models.googlenet(init_weights=False))


def test_orthogonal_in_half_precision_and_with_bad_input(device):
    half, single = (
        pr.init.orthogonal_(torch.empty(3, 5, dtype=dtype, device=device), seed=1)
        for dtype in (torch.bfloat16, torch.float32)
    )
    same(half, single.bfloat16())
    generator = pr.Generator(1)
    for tensor, gain, error, message in [
        (torch.empty(3), 1, ValueError, r"two axes, got shape \(3,\)"),
        (torch.empty(3, 3, dtype=torch.int32), 1, TypeError, "floating, got torch.int32"),
        (torch.empty(3, 3), "1", TypeError, "gain must be a number, got '1'"),
        (torch.empty(3, 3), torch.inf, ValueError, "gain must be finite, got inf"),
    ]:
        with pytest.raises(error, match=message):
            pr.init.orthogonal_(tensor, gain, generator=generator)
    same(generator.get_state(), pr.Generator(1).get_state())


def test_drop_path(device):
    x = torch.ones(99, 2, 3, device=device, requires_grad=True)
    layer = pr.nn.DropPath(0.75, generator=pr.Generator(1)).to(device)
    y = layer(x)
    assert {tuple(sample.unique().tolist()) for sample in y} == {(0,), (4,)}
    same(torch.autograd.grad(y.sum(), x)[0], y.detach())
    assert layer(x.bfloat16()).dtype == torch.bfloat16
    state = layer.generator.get_state()
    with pytest.raises(TypeError, match=r"x must be floating, got torch\.int64"):
        layer(x.long())
    with pytest.raises(ValueError, match="axis of samples"):
        layer(x.sum())
    assert layer.eval()(x) is x
    layer.drop_prob = 0
    assert layer.train()(x) is x
    same(layer.generator.get_state(), state)
    assert not pr.nn.DropPath(1)(x).any()
    with pytest.raises(ValueError, match=r"p must be in \[0, 1\], got 1\.5"):
        pr.nn.DropPath(1.5)
    with pytest.raises(TypeError, match="p must be a number, got None"):
        pr.nn.DropPath(None)


def test_drop_path_compiled_and_traced():
    model, x = nn.Sequential(pr.nn.DropPath(0.5)), torch.ones(40, 2)
    forms = [
        torch.compile(model, fullgraph=True, backend="aot_eager"),
        torch.fx.symbolic_trace(model),
    ]
    if hasattr(torch.jit, "script"):
        forms += [torch.jit.script(model), torch.jit.trace(model, x[:3], check_trace=False)]
    for form in forms:
        pr.seed(1)
        expected = model(x)
        pr.seed(1)
        same(form(x), expected)


@pytest.mark.filterwarnings("error:replace_dropout")
def test_replace_dropout_swaps_drop_path_on_request():
    timm, ops = pytest.importorskip("timm"), pytest.importorskip("torchvision").ops
    swin = pytest.importorskip("transformers.models.swin.modeling_swin")
    layers = timm.layers.DropPath(0.1), swin.SwinDropPath(0.2), ops.StochasticDepth(0.3, "row")
    model = nn.Sequential(*layers).eval()
    with pytest.warns(UserWarning, match="drop_path=True swaps"):
        assert tuple(pr.nn.replace_dropout(model)) == layers
    pr.nn.replace_dropout(model, drop_path=True, generator=pr.Generator(1)).load_state_dict({})
    assert [(type(layer), layer.p, layer.training) for layer in model] == [
        (pr.nn.DropPath, p, False) for p in (0.1, 0.2, 0.3)
    ]
    for other in timm.layers.DropPath(0.1, False), ops.StochasticDepth(0.1, "batch"), DropPath(0.1):
        with pytest.warns(UserWarning, match=f"cannot reach inside {type(other).__name__}"):
            assert pr.nn.replace_dropout(nn.Sequential(other), drop_path=True)[0] is other
    model = nn.Sequential(nn.Dropout(), timm.layers.DropPath(2))
    with pytest.raises(ValueError, match="got 2"):
        pr.nn.replace_dropout(model, drop_path=True)
    assert type(model[0]) is nn.Dropout


def test_noise_layers(device):
    x = torch.full((99,), 3.0, device=device)
    for layer, function in [
        (pr.nn.Dropout(0.3), lambda: pr.dropout(x, 0.3)),
        (pr.nn.GaussianNoise(0.5, 1), lambda: x + pr.gaussian(99, 1, 0.5, device=device)),
        (pr.nn.PoissonNoise(4), lambda: pr.poisson(x * 4) / 4),
    ]:
        layer.generator = pr.Generator(1)
        layer.to(device)
        same(layer.eval()(x), x)
        pr.seed(1)
        same(layer.train()(x), function())
    same(pr.nn.Dropout(0.25, mode="downscale_in_infer").eval()(x), x * 0.75)
    for build in pr.nn.Dropout, pr.nn.GaussianNoise, pr.nn.PoissonNoise:
        with pytest.raises(ValueError, match="-1"):
            build(-1)
    with pytest.raises(ValueError, match="grad must be"):
        pr.nn.PoissonNoise(grad="one")


def test_replace_dropout():
    shared, generator = nn.Dropout(0.3), pr.Generator(1)
    model = nn.Sequential(shared, nn.Sequential(shared, nn.ReLU()), nn.AlphaDropout()).eval()
    with pytest.warns(UserWarning, match=r"AlphaDropout \(as at 2\)"):
        assert pr.nn.replace_dropout(model, generator=generator) is model
    for layer in model[0], model[1][0]:
        assert (type(layer), layer.p, layer.training) == (pr.nn.Dropout, 0.3, False)
        assert layer.generator is generator
    assert type(model[2]) is nn.AlphaDropout


@pytest.mark.filterwarnings("ignore:dropout")
@pytest.mark.parametrize(
    ("kind", "rank"),
    [
        (nn.Dropout1d, 2),
        (nn.Dropout1d, 3),
        (nn.Dropout2d, 3),
        (nn.Dropout2d, 4),
        (nn.Dropout3d, 4),
        (nn.Dropout3d, 5),
    ],
)
def test_replaced_channel_dropout_varies_where_torchs_does(kind, rank):
    def varying_axes(layer):
        y = layer(torch.ones([12] * 2 + [3] * (rank - 2)))
        return [axis for axis in range(rank) if y.diff(dim=axis).any()]

    assert varying_axes(pr.nn.replace_dropout(nn.Sequential(kind()))) == varying_axes(kind())


def test_dropout_takes_what_torchs_takes():
    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert pr.dropout(x).stride() == x.stride()
    nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)
    assert pr.nn.Dropout().eval()(nested) is nested
    assert torch.fx.symbolic_trace(nn.Sequential(pr.nn.Dropout(1.0)))(x).sum() == 0


@pytest.mark.parametrize("kind", [nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d])
def test_code_that_finds_dropout_by_type_can_turn_it_off(kind):
    model, x = pr.nn.replace_dropout(nn.Sequential(kind())), torch.ones(9, 9, 2, 2)
    assert isinstance(model[0], pr.nn.Dropout) and not torch.equal(model(x), x)
    for module in model.modules():
        if isinstance(module, kind):
            module.p = 0
    same(model(x), x)


@pytest.mark.parametrize("traced_in_training", [False, True])
def test_symbolic_trace_keeps_the_mode_switch(traced_in_training):
    model = nn.Sequential(
        pr.nn.Dropout(generator=pr.Generator(1)),
        pr.nn.PoissonNoise(),
        pr.nn.GaussianNoise(),
        pr.nn.replace_dropout(nn.Sequential(nn.Dropout1d())),
    )
    model[1].register_forward_hook(lambda module, inputs, output: output + 1)
    reference, x = copy.deepcopy(model), torch.ones(9, 9)
    traced = torch.fx.symbolic_trace(model.train(traced_in_training))
    same(traced.eval()(x), x + 1)
    with pr.fork_rng():
        expected = reference(x)
    same(traced.train()(x), expected)


class DropPath(nn.Module):
    def __init__(self, drop_prob):
        super().__init__()
        self.drop_prob = drop_prob


class OwnDropout(nn.Dropout):
    pass


@pytest.mark.parametrize(
    ("build", "is_left"),
    [
        (lambda p: nn.TransformerEncoderLayer(4, 2, 4, p), "MultiheadAttention"),
        (lambda p: nn.LSTM(2, 2, 2, dropout=p), "LSTM"),
        (DropPath, "DropPath"),
        (OwnDropout, "OwnDropout"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_replace_dropout_names_what_it_leaves(build, is_left):
    with pytest.warns(UserWarning, match=f"cannot reach inside {is_left}"):
        pr.nn.replace_dropout(nn.Sequential(nn.Dropout(), build(0.1)))
    pr.nn.replace_dropout(nn.Sequential(nn.Dropout(), build(0.0)))


def test_replace_dropout_says_if_it_swapped_nothing():
    with pytest.warns(UserWarning, match="found no"):
        pr.nn.replace_dropout(nn.Linear(2, 2))


@pytest.mark.parametrize("name", ["GPT2", "Bert", "Llama"])
def test_replace_dropout_names_the_attention_of_transformers(name):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 9}
    config = getattr(transformers, f"{name}Config")(**sizes, attention_dropout=0.1)
    with pytest.warns(UserWarning, match=f"{name}(Self)?Attention"):
        pr.nn.replace_dropout(transformers.AutoModel.from_config(config))
