"""Whole models start with the weights of the real Paddle wheel. Only the seed is shared."""

import re
from functools import partial

import numpy as np
import pytest
import torch
from support import ROOT, slow
from torch import nn

import paddle_rng as pr

paddle = pytest.importorskip("paddle")


def in_paddle_layout(model):
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            is_transposed = isinstance(module, nn.Linear) or name.startswith("weight_hr")
            yield (parameter.t() if is_transposed else parameter).detach().numpy()


def learnt_parameters(layer):
    """Paddle counts a norm's running statistics among the parameters."""
    named = layer.named_parameters()
    return [p.numpy() for name, p in named if not name.endswith(("_mean", "_variance"))]


def check_equal(actual, expected):
    """The weights, and then the next draw, which shows that each side took as many numbers."""
    assert expected
    for a, e in zip(actual, expected, strict=True):
        assert a.squeeze().shape == e.squeeze().shape and np.array_equal(a.squeeze(), e.squeeze())
    assert pr.uniform(3).tolist() == paddle.rand([3]).tolist()


def seed_both(seed):
    paddle.seed(seed)
    pr.seed(seed)


def without_torchs_draws(build, **arguments):
    """Quicker, and what like_paddle leaves out shows as NaN."""
    with torch.device("meta"):
        model = build(**arguments)
    for parameter in model.to_empty(device="cpu").parameters():
        nn.init.constant_(parameter, torch.nan)
    return model


@pytest.mark.parametrize(
    ("name", "needs_recipe"),
    [
        *[
            slow(name, True)
            for name in ("resnet50", "resnext50_32x4d", "wide_resnet50_2", "alexnet")
        ],
        *[(name, True) for name in ("resnet18", "densenet121")],
        slow("vgg11", False),
        *[(name, False) for name in ("mobilenet_v2", "squeezenet1_0", "squeezenet1_1")],
        *[(f"mobilenet_v3_{size}", False) for size in ("small", "large")],
        *[(f"shufflenet_v2_x{scale}", False) for scale in ("0_5", "1_0", "1_5")],
    ],
)
def test_the_vision_families(name, needs_recipe):
    torchvision = pytest.importorskip("torchvision")
    model = without_torchs_draws(getattr(torchvision.models, name), num_classes=10)
    seed_both(7)
    expected = learnt_parameters(getattr(paddle.vision.models, name)(num_classes=10))
    recipe = pr.init.vision_recipe(model)
    pr.init.like_paddle(model)
    check_equal(in_paddle_layout(model), expected)
    if not needs_recipe:
        assert recipe == {"order": [path for path, _ in model.named_modules()], "rules": {}}


def test_inception_leaves_out_the_branch_that_paddle_lacks():
    torchvision = pytest.importorskip("torchvision")
    model = without_torchs_draws(torchvision.models.inception_v3, init_weights=False)
    seed_both(7)
    expected = learnt_parameters(paddle.vision.models.inception_v3())
    pr.init.like_paddle(model, **pr.init.vision_recipe(model), strict=True)
    model.AuxLogits = None
    check_equal(in_paddle_layout(model), expected)


def test_a_known_recipe_lies_under_the_callers_order_and_rules():
    models = pytest.importorskip("torchvision").models
    seed_both(8)
    head = paddle.nn.Linear(3, 4)
    theirs = paddle.nn.Sequential(paddle.vision.models.resnet18(), head)
    theirs[1].bias.set_value(paddle.ones([4]))
    model = nn.Sequential(without_torchs_draws(models.resnet18), nn.Linear(3, 4))
    pr.init.like_paddle(model, ["1", "0"], {"1.bias": nn.init.ones_})
    check_equal(in_paddle_layout(model), learnt_parameters(theirs))


def test_a_recipe_for_backbones_inside_a_model_and_from_a_generator():
    models, theirs = pytest.importorskip("torchvision").models, paddle.vision.models
    seed_both(8)
    parts = paddle.nn.Linear(2, 3), theirs.densenet121(), theirs.resnet18(), paddle.nn.Linear(3, 4)
    model = nn.Sequential(nn.Linear(2, 3), models.densenet121(), models.resnet18(), nn.Linear(3, 4))
    generator = pr.Generator(8)
    recipe = pr.init.vision_recipe(model, generator=generator)
    pr.init.like_paddle(model, **recipe, generator=generator, strict=True)
    assert pr.uniform(3).tolist() == pr.uniform(3, generator=pr.Generator(8)).tolist()
    pr.set_rng_state(pr.get_rng_state() | {"generator": generator.get_state()})
    check_equal(in_paddle_layout(model), learnt_parameters(paddle.nn.Sequential(*parts)))


TWO_WAYS = {"direction": "bidirect"}, {"bidirectional": True}
NO_BIAS = {"bias_ih_attr": False, "bias_hh_attr": False}, {"bias": False}


@pytest.mark.parametrize(
    ("theirs", "ours", "arguments", "keywords"),
    [
        ("LSTM", "LSTM", (3, 5, 3), TWO_WAYS),
        ("LSTM", "LSTM", (3, 5, 2), [each | {"proj_size": 2} for each in TWO_WAYS]),
        ("GRU", "GRU", (3, 5, 2), TWO_WAYS),
        ("SimpleRNN", "RNN", (3, 5, 2), ({}, {})),
        ("LSTMCell", "LSTMCell", (3, 5), ({}, {})),
        ("GRUCell", "GRUCell", (3, 5), ({}, {})),
        ("GRUCell", "GRUCell", (3, 5), NO_BIAS),
        ("SimpleRNNCell", "RNNCell", (3, 5), ({}, {})),
        ("Bilinear", "Bilinear", (3, 4, 5), ({}, {})),
        ("PReLU", "PReLU", (3,), ({}, {})),
        ("Embedding", "Embedding", (6, 3, 2), ({}, {})),
    ],
)
def test_layers(theirs, ours, arguments, keywords):
    model = without_torchs_draws(partial(getattr(nn, ours), *arguments), **keywords[1])
    seed_both(5)
    layer = getattr(paddle.nn, theirs)(*arguments, **keywords[0])
    pr.init.like_paddle(model, strict=True)
    check_equal(
        in_paddle_layout(model), [p.numpy() for p in layer.parameters() if not p.stop_gradient]
    )


def test_the_conv1d_of_transformers_is_paddles_linear():
    model = pytest.importorskip("transformers.pytorch_utils").Conv1D(5, 3)
    seed_both(5)
    expected = learnt_parameters(paddle.nn.Linear(3, 5))
    check_equal(in_paddle_layout(pr.init.like_paddle(model, strict=True)), expected)


def test_order_and_rules_stand_for_creation_and_param_attr():
    def attr(initializer):
        return paddle.ParamAttr(initializer=initializer)

    seed_both(4)
    init = paddle.nn.initializer
    last = paddle.nn.Linear(4, 5, attr(init.KaimingNormal()), attr(init.Uniform()))
    extra = paddle.create_parameter([7], "float32", attr=attr(init.Normal()))
    first = paddle.nn.Embedding(6, 3, 1, weight_attr=attr(init.Normal()))
    middle = paddle.nn.Linear(3, 4)
    model = nn.Sequential(nn.Embedding(6, 3, 1), nn.Linear(3, 4), nn.Linear(4, 5))
    model.extra = nn.Parameter(torch.empty(7))
    rules = {
        "2.weight": partial(pr.init.kaiming_normal_, transposed=True),
        "2.*": pr.init.uniform_,
        "[0e]*": pr.init.normal_,
    }
    pr.init.like_paddle(model, ["2", "extra"], rules, strict=True)
    expected = learnt_parameters(paddle.nn.Sequential(first, middle, last))
    check_equal(in_paddle_layout(model), [extra.numpy(), *expected])


@pytest.mark.parametrize("shape", [(5, 9), (9, 5), (6, 6), (4, 3, 2, 2), (20, 2, 3)])
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-6), ("float64", 1e-14)])
def test_orthogonal(shape, dtype, error):
    seed_both(2)
    initializer = paddle.nn.initializer.Orthogonal(1.3)
    expected = paddle.create_parameter(shape, dtype, default_initializer=initializer).numpy()
    actual = pr.init.orthogonal_(torch.empty(shape, dtype=getattr(torch, dtype)), 1.3)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=error)
    assert pr.uniform(3).tolist() == paddle.rand([3]).tolist()


def from_the_manual(name):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/porting.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if f"def {name}(" in block)
    exec(block, names := {"torch": torch, "pr": pr})
    return names[name]


def test_the_manuals_second_pass_for_bert():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 12}
    config = transformers.BertConfig(**sizes, vocab_size=30, num_hidden_layers=2)
    model, start = transformers.BertModel(config), from_the_manual("start_as_paddlenlp")

    def redraw(layer):
        if isinstance(layer, paddle.nn.Linear | paddle.nn.Embedding):
            layer.weight.set_value(paddle.normal(0.0, 0.02, layer.weight.shape))

    seed_both(3)
    theirs = paddle.nn.Sequential(
        *(paddle.nn.Embedding(count, 8) for count in (30, 512, 2)),
        paddle.nn.LayerNorm(8),
        paddle.nn.TransformerEncoder(paddle.nn.TransformerEncoderLayer(8, 2, 12), 2),
        paddle.nn.Linear(8, 8),
    )
    theirs.apply(redraw)
    start(model)
    # The two libraries register a layer's norms at different places.
    matrices = [array for array in in_paddle_layout(model) if array.ndim == 2]
    check_equal(matrices, [array for array in learnt_parameters(theirs) if array.ndim == 2])


def test_the_manuals_second_pass_for_a_vit():
    timm = pytest.importorskip("timm")
    model = timm.models.VisionTransformer(8, 4, num_classes=5, embed_dim=6, depth=2, num_heads=2)
    start, init, layers = from_the_manual("start_as_paddleclas"), paddle.nn.initializer, paddle.nn

    def block():
        attention = layers.LayerNorm(6), layers.Linear(6, 18), layers.Linear(6, 6)
        return *attention, layers.LayerNorm(6), layers.Linear(6, 24), layers.Linear(24, 6)

    def redraw(layer):
        if isinstance(layer, layers.Linear):
            truncated(layer.weight)

    seed_both(3)
    truncated, zeros = init.TruncatedNormal(std=0.02), init.Constant(0.0)
    patches = layers.Conv2D(3, 6, 4, 4)
    positions = paddle.create_parameter([1, 5, 6], "float32", default_initializer=zeros)
    token = paddle.create_parameter([1, 1, 6], "float32", default_initializer=zeros)
    rest = layers.Sequential(patches, *block(), *block(), layers.LayerNorm(6), layers.Linear(6, 5))
    truncated(positions)
    truncated(token)
    rest.apply(redraw)
    start(model)
    check_equal(
        in_paddle_layout(model), [token.numpy(), positions.numpy(), *learnt_parameters(rest)]
    )
