"""Against the real PaddlePaddle wheel, where it is installed."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import digest, same
from vectors import record_paddle_cpu as recorder

import paddle_rng as pr
from streams.replay import replay

paddle = pytest.importorskip("paddle")

int32 = st.integers(-(2**31), 2**31 - 1)
shapes = st.lists(st.integers(0, 30), max_size=3)
reals, positives = st.floats(-100, 100), st.floats(0.01, 100)
wide = st.sampled_from(["float32", "float64"])
floats = st.sampled_from(["float16", "bfloat16", "float32", "float64"])
op_seeds = st.just(0) | int32


def ramps(mod, den):
    return st.builds(recorder.ramp, st.integers(1, 700), mod, den)


def calls(op, dtype, **arguments):
    return st.builds(recorder.call, st.just(op), dtype, **arguments)


def randint(dtype, shape, bounds):
    return recorder.call("randint", dtype, shape=shape, low=min(bounds), high=max(bounds))


CALLS = st.one_of(
    st.builds(
        randint, st.sampled_from(["int32", "int64"]), shapes, st.sets(int32, min_size=2, max_size=2)
    ),
    calls("randperm", wide | st.sampled_from(["int32", "int64"]), n=st.integers(0, 5000)),
    calls("gaussian", floats, shape=shapes, mean=reals, std=positives, seed=op_seeds),
    calls("uniform", floats, shape=shapes, min=reals, max=reals, seed=op_seeds),
    calls(
        "truncated_gaussian_random",
        wide,
        shape=shapes,
        mean=st.floats(-1, 1),
        std=positives,
        a=st.floats(-3, -0.1),
        b=st.floats(0.1, 3),
        seed=op_seeds,
    ),
    calls("poisson", wide, x=ramps(st.integers(1, 10**6), st.integers(1, 1000))),
    calls("bernoulli", wide, x=ramps(st.just(101), st.just(100))),
    calls("exponential_", wide, shape=shapes, lam=positives),
    calls("bernoulli_", wide, shape=shapes, p=st.floats(0, 1)),
    calls(
        "dropout",
        floats,
        x=ramps(st.just(255), st.just(16)),
        p=st.sampled_from([0.0, 1.0]) | st.floats(0.01, 0.99),
        mode=st.sampled_from(["upscale_in_train", "downscale_in_infer"]),
        seed=op_seeds,
    ),
    calls("seed_op", st.just("int32"), generator_seed=st.integers(0, 2**63), count=st.just(3)),
    calls("random64", st.just("uint64")),
)


@given(st.integers(0, 2**64 - 1), st.lists(CALLS, min_size=5, max_size=15))
def test_random_call_sequences(seed, sequence):
    paddle.seed(seed)
    pr.seed(seed)
    for call in sequence:
        expected = recorder.summarize(recorder.run(paddle, call), call["dtype"])
        assert digest(replay(call, "cpu", "paddle")) == expected["sha256"], call


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
@pytest.mark.parametrize("axis", [None, 1, [0, 2]])
@pytest.mark.parametrize("training", [True, False])
def test_dropout_and_its_gradient(dtype, mode, axis, training):
    values = np.random.default_rng(0).normal(size=(4, 5, 6)).astype(dtype)
    theirs, ours = (
        paddle.to_tensor(values, stop_gradient=False),
        torch.tensor(values).requires_grad_(),
    )
    paddle.seed(3)
    pr.seed(3)
    expected = paddle.nn.functional.dropout(theirs, 0.3, axis, training, mode=mode)
    result = pr.dropout(ours, 0.3, axis, training, mode)
    same(result.detach(), torch.tensor(expected.numpy()))
    if training:
        (expected * paddle.to_tensor(values)).sum().backward()
        result.backward(torch.tensor(values))
        same(ours.grad, torch.tensor(theirs.grad.numpy()))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("p", [0.1, 0.6])
def test_drop_path(dtype, p):
    """The Paddle side is the formula of PaddleClas."""
    values = np.random.default_rng(0).normal(size=(500, 3, 2)).astype(dtype)
    paddle.seed(3)
    pr.seed(3)
    keep = paddle.full([], 1 - p, dtype)
    for _ in range(2):
        mask = paddle.floor(keep + paddle.rand([500, 1, 1]).astype(dtype))
        expected = paddle.to_tensor(values) / keep * mask
        same(pr.nn.DropPath(p)(torch.tensor(values)), torch.tensor(expected.numpy()))


def test_dropout1d_has_one_mask_for_the_batch():
    paddle.seed(3)
    pr.seed(3)
    expected = paddle.nn.functional.dropout1d(paddle.ones([4, 30, 2]), 0.3)
    same(pr.nn.Dropout(0.3, axis=1)(torch.ones(4, 30, 2)), torch.tensor(expected.numpy()))


def nonconstant(arrays):
    return [array for array in arrays if array.min() != array.max()]


def weights_in_paddle_layout(model):
    for name, parameter in model.named_parameters():
        parts = parameter.chunk(3) if name.endswith("in_proj_weight") else [parameter]
        yield from ((part.t() if part.dim() == 2 else part).detach().numpy() for part in parts)


@pytest.mark.parametrize(
    ("theirs", "ours", "arguments", "keywords"),
    [
        *[(f"Conv{n}D", f"Conv{n}d", (4, 6, 3), {"groups": 2}) for n in (1, 2, 3)],
        *[
            (f"Conv{n}DTranspose", f"ConvTranspose{n}d", (4, 6, 3), {"groups": 2})
            for n in (1, 2, 3)
        ],
        ("MultiHeadAttention", "MultiheadAttention", (8, 2), {}),
        ("MultiHeadAttention", "MultiheadAttention", (8, 2), {"kdim": 3, "vdim": 5}),
        ("TransformerDecoderLayer", "TransformerDecoderLayer", (8, 2, 16), {}),
        ("Transformer", "Transformer", (8, 2, 2, 3, 16), {}),
    ],
)
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_initial_weights(theirs, ours, arguments, keywords):
    paddle.seed(5)
    expected = [p.numpy() for p in getattr(paddle.nn, theirs)(*arguments, **keywords).parameters()]
    pr.seed(5)
    model = pr.init.like_paddle(getattr(torch.nn, ours)(*arguments, **keywords), strict=True)
    actual = list(weights_in_paddle_layout(model))
    assert nonconstant(expected)
    for a, e in zip(nonconstant(actual), nonconstant(expected), strict=True):
        np.testing.assert_array_equal(a, e)
    assert sum(a.sum(dtype=float) for a in actual) == pytest.approx(
        sum(e.sum(dtype=float) for e in expected)
    )


def test_initial_weights_of_a_transformer_encoder():
    paddle.seed(6)
    theirs = paddle.nn.TransformerEncoder(paddle.nn.TransformerEncoderLayer(16, 4, 32), 3)
    pr.seed(6)
    ours = torch.nn.TransformerEncoder(
        torch.nn.TransformerEncoderLayer(16, 4, 32, batch_first=True), 3
    )
    pr.init.like_paddle(ours, strict=True)
    expected = nonconstant(p.numpy() for p in theirs.parameters())
    assert len(expected) == 18
    for a, e in zip(nonconstant(weights_in_paddle_layout(ours)), expected, strict=True):
        np.testing.assert_array_equal(a, e)
    x = np.random.default_rng(0).normal(size=(2, 5, 16)).astype("float32")
    theirs.eval()
    np.testing.assert_allclose(
        ours.eval()(torch.tensor(x)).detach(), theirs(paddle.to_tensor(x)).numpy(), atol=1e-5
    )


class Indices(paddle.io.Dataset):
    def __len__(self):
        return 23

    def __getitem__(self, index):
        return np.array(index)


@pytest.mark.parametrize("workers", [0, 1])
def test_data_loader_order(workers):
    np.random.seed(9)
    theirs = paddle.io.DataLoader(
        Indices(), batch_size=5, shuffle=True, num_workers=workers, use_shared_memory=False
    )
    expected = [[batch.numpy().tolist() for batch in theirs] for _ in range(3)]
    np.random.seed(9)
    for seed in 9, None:
        sampler = pr.data.PaddleRandomSampler(23, seed, workers)
        ours = torch.utils.data.DataLoader(range(23), batch_size=5, sampler=sampler)
        assert [[batch.tolist() for batch in ours] for _ in range(3)] == expected
