"""multinomial in Paddle's streams, against the real wheel and the values that Paddle publishes."""

import numpy as np
import pytest
import torch
from support import same
from vectors.paddle_gpu_model import unit32, word

import paddle_rng as pr


def peaked(rows, classes, spread, dtype="float32"):
    weights = np.exp(np.random.RandomState(classes).randn(rows, classes) * spread).astype(dtype)
    weights[:, 1::7] = 0
    return weights


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize(
    ("rows", "classes", "count", "spread"),
    [(1, 1, 1, 1), (3, 9, 4, 1), (2, 50257, 20, 3), (200, 60, 45, 6)],
)
def test_against_the_wheel(rows, classes, count, spread, replacement, dtype, device):
    paddle, weights = pytest.importorskip("paddle"), peaked(rows, classes, spread, dtype)
    paddle.seed(classes)
    pr.seed(classes, "paddle_cpu")
    for x in weights, weights[0]:
        expected = paddle.multinomial(paddle.to_tensor(x), count, replacement).tolist()
        assert (
            pr.multinomial(torch.tensor(x, device=device), count, replacement).tolist() == expected
        )
    assert pr.uniform(3).tolist() == paddle.rand([3]).tolist()


def test_paddle_cpu_keeps_the_fault_of_repeating_a_class():
    drawn = pr.multinomial(torch.tensor(peaked(200, 60, 6)), 45, generator=pr.Generator(1))
    assert any(len(row.unique()) < 45 for row in drawn)


# From test_fixed_random_number in Paddle's test_multinomial_op.py, which ran on a V100. For each
# call: the count, the replacement, the sum of all the samples, and where ten of them start.
PUBLISHED = {
    (1, False, 5187793, (100, 0)): "9982 1655 4741 1323 9319 3298 6473 7477 2507 2628",
    (5000, False, 25603962316, (100, 1000)): "7300 6055 8714 5401 7360 161 5035 7002 6788 2916",
    (5000, False, 25592855710, (300, 3000)): "5700 6567 4399 5688 7472 545 6894 526 2124 385",
    (20000, True, 102371362581, (100, 0)): "7630 8235 8445 3275 5580 4591 1331 342 1662 7156",
    (20000, True, 102400672117, (100, 0)): "4159 7849 9305 5759 4422 122 345 2897 5200 5911",
}


@pytest.mark.slow
def test_the_published_values(device):
    pr.seed(100, "paddle_gpu", "V100")
    weights = pr.randint(0, 100, (1024, 10000), device=device).float()
    for (count, replacement, total, (row, column)), values in PUBLISHED.items():
        drawn = pr.multinomial(weights, count, replacement)
        assert drawn.flatten()[row * count + column :][:10].tolist() == [*map(int, values.split())]
        # A near tie turns on the card's logarithm, or on the order of Paddle's additions.
        assert drawn.sum().item() == pytest.approx(total, rel=1e-7)


@pytest.mark.parametrize("count", [1, 128, 130])
def test_paddle_gpu_with_replacement_against_the_model(count, device):
    weights = torch.tensor([[0, 1, 0, 2, 5, 0], [4, 0, 0, 3, 0, 1.0]], device=device)
    generator = pr.Generator(9, "paddle_gpu", device=device)
    threads = np.arange(2)[:, None] * -(-count // 128) * 128 + np.arange(count)
    for offset in 0, 4:
        points = unit32(word(9, threads.ravel(), np.full(2 * count, offset))).reshape(2, count)
        ends = weights.cumsum(1).cpu().numpy() / 8
        expected = [np.searchsorted(*row).tolist() for row in zip(ends, points, strict=True)]
        assert pr.multinomial(weights, count, True, generator=generator).tolist() == expected


@pytest.mark.parametrize("stream", ["paddle_cpu", "paddle_gpu", "paddle_hip"])
@pytest.mark.parametrize("replacement", [False, True])
def test_it_compiles_and_takes_any_strides(stream, replacement, device):
    def draw(function, weights):
        pr.seed(3, stream, (108, 2048))
        return function(weights, 3, replacement), pr.uniform(2)

    torch.compiler.reset()
    weights = torch.tensor(peaked(6, 9, 1), device=device)
    expected = draw(pr.multinomial, weights)
    compiled = torch.compile(pr.multinomial, fullgraph=True, dynamic=True, backend="aot_eager")
    torch.testing.assert_close(draw(compiled, weights), expected)
    in_columns = weights.t().contiguous().t().view(2, 3, 9)
    same(draw(pr.multinomial, in_columns)[0].view(6, 3), expected[0])


@pytest.mark.parametrize("other", ["paddle_gpu", "portable"])
def test_an_exported_call_refuses_another_stream(other):
    class Choosing(torch.nn.Module):
        def forward(self, weights):
            return pr.multinomial(weights, 2, True)

    pr.seed(1, "paddle_cpu")
    program = torch.export.export(Choosing(), (torch.ones(4),)).run_decompositions().module()
    same(program(torch.ones(4)), pr.multinomial(torch.ones(4), 2, True, generator=pr.Generator(1)))
    pr.seed(1, other)
    with pytest.raises((RuntimeError, ValueError), match=r"traced under paddle_cpu|only Paddle's"):
        program(torch.ones(4))


@pytest.mark.parametrize(
    ("stream", "weights", "replacement", "message"),
    [
        ("paddle_cpu", torch.tensor([[1.0, 1], [1, -2]]), True, "not negative, got -2"),
        ("paddle_gpu", torch.tensor([[1.0, 1], [1, 0]]), False, "1 positive ones, but needs 2"),
        ("paddle_cpu", torch.ones(3).half(), False, "in torch.float16"),
        ("paddle_gpu", torch.ones(3).bfloat16(), True, "in torch.bfloat16"),
        ("paddle_gpu", torch.ones(65536, 1), True, "at most 65535 rows"),
    ],
)
def test_a_refusal_moves_no_generator(stream, weights, replacement, message):
    generator = pr.Generator(1, stream, "A100")
    with pytest.raises(ValueError, match=message):
        pr.multinomial(weights, 2, replacement, generator=generator)
    same(generator.get_state(), pr.Generator(1, stream, "A100").get_state())


@pytest.mark.cuda
@pytest.mark.parametrize("stream", ["paddle_cpu", "paddle_gpu", "paddle_hip"])
@pytest.mark.parametrize("replacement", [False, True])
def test_on_cuda_a_bad_row_gives_minus_one(stream, replacement):
    pr.seed(1, stream, (108, 2048))
    weights = torch.tensor([[1, 1], [1, -2], [0, 0], [1, torch.nan]], device="cuda")
    assert (pr.multinomial(weights, 2, replacement) < 0).all(1).tolist() == [False] + [True] * 3
