"""Unmodified torch models train as their Paddle originals do. Only the seed is shared."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import paddle_rng as pr
from layers.test_initial_weights import from_the_manual, paddle, seed_both
from paddle_rng.porting import first_difference

paddle_models = pytest.importorskip("layers.paddle_models")


@pytest.fixture(autouse=True)
def _taken_over():
    pr.take_over_torch()


def values(*shape):
    return np.random.RandomState(0).randn(*shape).astype("float32")


TOKENS = np.random.RandomState(0).randint(1, 30, (4, 7))


class LanguageModel(nn.Module):
    def __init__(self, vocabulary, width, depth, rate):
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(vocabulary, width), nn.Dropout(rate)
        self.lstm = nn.LSTM(width, width, depth, dropout=rate, batch_first=True)
        self.head = nn.Linear(width, vocabulary)

    def forward(self, tokens):
        return self.head(self.lstm(self.dropout(self.embedding(tokens)))[0])


# Each gives what builds the original, the port, what starts it, and the inputs.
def transformer():
    port = nn.Transformer(8, 2, 2, 2, 12, 0.2, batch_first=True)
    inputs = values(4, 5, 8), values(4, 6, 8)
    return lambda: paddle.nn.Transformer(8, 2, 2, 2, 12, 0.2), port, pr.init.like_paddle, inputs


def bert():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 12}
    config = transformers.BertConfig(**sizes, vocab_size=30, num_hidden_layers=2, pad_token_id=None)
    port, start = transformers.BertModel(config), from_the_manual("start_as_paddlenlp")
    return lambda: paddle_models.Bert(30, 8, 2, 12, 2), port, start, (TOKENS,)


def vit(drop_path=True):
    timm = pytest.importorskip("timm")
    rates = ["pos_drop_rate", "proj_drop_rate", "attn_drop_rate", "drop_path_rate"]
    port = timm.models.VisionTransformer(
        8, 4, num_classes=5, embed_dim=6, depth=3, num_heads=2, **dict.fromkeys(rates, 0.3)
    )
    pr.nn.replace_dropout(port, drop_path=drop_path)
    start, inputs = from_the_manual("start_as_paddleclas"), (values(8, 3, 8, 8),)
    return lambda: paddle_models.ViT(8, 4, 5, 6, 2, 3, 0.3), port, start, inputs


def lstm():
    sizes = 30, 8, 3, 0.3
    port = LanguageModel(*sizes)
    return lambda: paddle_models.LanguageModel(*sizes), port, pr.init.like_paddle, (TOKENS,)


def started(build, port, start, inputs, seed=11):
    """The arguments of first_difference."""
    seed_both(seed)
    layer = build()
    start(port)
    return layer, port, tuple(map(paddle.to_tensor, inputs)), tuple(map(torch.tensor, inputs))


def train(model, inputs, optimizer, library):
    losses = []
    for _ in range(6):
        output = model(*inputs)
        output = output if library.is_tensor(output) else output[0]
        loss = ((output - library.as_tensor(values(*output.shape))) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad() if library is paddle else optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def train_both(layer, port, theirs, ours):
    expected = train(layer, theirs, paddle.optimizer.SGD(0.1, layer.parameters()), paddle)
    return train(port, ours, torch.optim.SGD(port.parameters(), 0.1), torch), expected


@pytest.mark.parametrize("pair", [transformer, bert, vit, lstm])
def test_losses_with_all_dropout_on(pair):
    both = started(*pair())
    assert first_difference(*both) is None
    actual, expected = train_both(*both)
    assert actual == pytest.approx(expected, abs=1e-5) and len(set(expected)) == 6
    assert pr.uniform(3).tolist() == paddle.rand([3]).tolist()


def test_sampled_tokens():
    def generate(model, library):
        model.eval()
        tokens = library.as_tensor(TOKENS[:2, :1])
        for _ in range(30):
            chosen = library.multinomial(library.softmax(model(tokens)[:, -1], -1), 1)
            tokens = library.concat([tokens, chosen], 1)
        return tokens.tolist()

    layer, port, *inputs = started(*lstm())
    train_both(layer, port, *inputs)
    expected = generate(layer, paddle)
    assert generate(port, torch) == expected and len(set(expected[0])) > 9


@pytest.mark.parametrize(
    "call",
    [
        lambda library, x: library.normal(x, 2.0),
        lambda library, x: library.normal(1.0, x.abs()),
        lambda library, x: library.normal(x, x.abs()),
        lambda library, x: library.nn.functional.rrelu(x, 0.1, 0.4, training=True),
        lambda library, x: library.nn.functional.alpha_dropout(x, 0.3, training=True),
        lambda library, x: library.nn.functional.alpha_dropout(x, 0.0, training=True),
        lambda library, x: library.nn.functional.feature_alpha_dropout(x, 0.3, training=True),
        lambda library, x: library.nn.functional.dropout2d(x, 0.5),
        lambda library, x: library.multinomial(x.abs().flatten(1), 5),
        lambda library, x: library.multinomial(x.abs().flatten(1), 99, replacement=True),
    ],
)
def test_routed_calls_that_paddle_makes_in_its_own_way(call):
    x = values(3, 4, 2, 5)
    x[0, 0] = 0
    seed_both(4)
    expected = call(paddle, paddle.to_tensor(x)).numpy()
    np.testing.assert_allclose(call(torch, torch.tensor(x)), expected, rtol=0, atol=1e-6)
    assert pr.uniform(3).tolist() == paddle.rand([3]).tolist()


@pytest.mark.parametrize(
    ("theirs", "ours", "keywords"),
    [
        ("GRU", "GRU", ({"direction": "bidirect"}, {"bidirectional": True, "batch_first": True})),
        ("SimpleRNN", "RNN", ({"time_major": True}, {})),
        ("LSTM", "LSTM", ({"proj_size": 2}, {"proj_size": 2, "batch_first": True})),
    ],
)
def test_other_recurrent_layers(theirs, ours, keywords):
    def build():
        return getattr(paddle.nn, theirs)(3, 5, 3, dropout=0.4, **keywords[0])

    port = getattr(nn, ours)(3, 5, 3, dropout=0.4, **keywords[1])
    layer, port, (x,), (y,) = started(build, port, pr.init.like_paddle, [values(4, 6, 3)])
    np.testing.assert_allclose(port(y)[0].detach(), layer(x)[0].numpy(), rtol=0, atol=1e-6)


class TestFindingTheDifference:
    @staticmethod
    def small(*ours, start=pr.init.like_paddle, attribute=None):
        def build():
            first = paddle.nn.Linear(40, 40, attribute)
            return paddle.nn.Sequential(first, paddle.nn.Dropout(0.5), paddle.nn.Linear(40, 40))

        port = nn.Sequential(nn.Linear(40, 40), nn.Sequential(*ours), nn.Linear(40, 40))
        return first_difference(*started(build, port, start, [values(3, 5, 40)]))

    def test_a_right_port_has_none_and_no_generator_moves(self):
        assert self.small(nn.Dropout(0.5)) is None
        drawn = pr.uniform(3).tolist(), paddle.rand([3]).tolist()
        pr.seed(11)
        pr.uniform(2 * 40 * 40)
        assert drawn == (pr.uniform(3).tolist(),) * 2

    def test_an_order_of_creation(self):
        port = pytest.importorskip("torchvision").models.resnet18()
        both = started(
            paddle.vision.models.resnet18, port, lambda m: pr.init.like_paddle(m, []), []
        )
        found = first_difference(*both)
        assert "weight layer2.0.conv1.weight" in found
        assert "creates layer2.0.downsample.0.weight before" in found

    def test_another_initialiser(self):
        normal = paddle.ParamAttr(initializer=paddle.nn.initializer.Normal())
        assert "0.weight.\nLikely cause: they have different initialisers" in self.small(
            attribute=normal
        )

    def test_a_missing_transposition(self):
        rules = {"2.weight": pr.init.xavier_uniform_}
        found = self.small(start=lambda port: pr.init.like_paddle(port, rules=rules))
        assert "2.weight" in found and "transposed=True" in found

    def test_another_seed(self):
        found = self.small(start=lambda port: pr.init.like_paddle(port, generator=pr.Generator(1)))
        assert "0.weight" in found and "seeds or the streams differ" in found

    def test_a_missing_weight(self):
        both = started(
            lambda: paddle.nn.Linear(2, 3), nn.Linear(2, 3, False), pr.init.like_paddle, []
        )
        assert "bias, of shape [3], is missing" in first_difference(*both)

    @pytest.mark.parametrize(
        ("layers", "expected"),
        [
            ([], ["draw 0", "dropout of [3, 5, 40] in Sequential.1", "lacks a draw"]),
            (
                [nn.Dropout(), nn.Dropout()],
                ["draw 1", "in Sequential.1.1", "where Paddle does not"],
            ),
            ([nn.Dropout1d()], ["draw 0", "[3, 5, 1]", "different amounts"]),
            ([pr.nn.Dropout(generator=pr.Generator(1))], ["draw 0", "another source"]),
            ([nn.Dropout(0.4)], ["draws agree, but output 0 differs"]),
        ],
    )
    def test_other_draws(self, layers, expected):
        found = self.small(*layers)
        assert all(part in found for part in expected), found

    def test_other_axes(self):
        class TimeFirst(nn.Module):
            def forward(self, x):
                return F.dropout(x.transpose(0, 1)).transpose(0, 1)

        assert "axes are in another order" in self.small(TimeFirst())

    def test_a_draw_left_to_torch(self):
        pr.release_torch()
        assert "pr.take_over_torch()" in self.small(nn.Dropout())

    def test_timms_own_drop_path(self):
        assert "DropPath rule" in first_difference(*started(*vit(drop_path=False)))

    def test_swapped_arguments(self):
        with pytest.raises(TypeError, match=r"layer must be a paddle\.nn\.Layer, got a Linear"):
            first_difference(nn.Linear(1, 1), paddle.nn.Linear(1, 1), (), ())

    @pytest.mark.parametrize(("shift", "expected"), [(0, None), (1, "output 0 differs by 1.")])
    def test_outputs_with_masked_logits(self, shift, expected):
        logits = np.array([-np.inf, 2], "float32")
        inputs = paddle.to_tensor(logits), torch.tensor(logits) + shift
        found = first_difference(paddle.nn.Identity(), nn.Identity(), *inputs)
        assert expected in found if expected else found is None

    def test_a_weight_whose_name_ends_as_a_norms_statistic_does(self):
        layer, port = paddle.nn.Identity(), nn.Identity()
        layer.log_variance, port.log_variance = (
            layer.create_parameter([3]),
            nn.Parameter(torch.ones(3)),
        )
        found = first_difference(layer, port, paddle.ones([1]), torch.ones(1))
        assert "weight log_variance differs" in str(found)
