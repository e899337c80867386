"""paddle_rng.init and nn. test_real_paddle.py compares them with Paddle's."""

import copy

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
    model = nn.Sequential(nn.Linear(3, 3), nn.PReLU(), nn.BatchNorm1d(3))
    before = model[0].weight.clone()
    with pytest.raises(ValueError, match=r"no rule for 1\.weight"):
        pr.init.like_paddle(model, strict=True)
    same(model[0].weight.detach(), before.detach())
    model(torch.randn(4, 3)), nn.init.normal_(model[2].weight)
    with pytest.warns(UserWarning, match=r"no rule for 1\.weight"):
        pr.init.like_paddle(model)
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
