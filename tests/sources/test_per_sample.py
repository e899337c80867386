"""pr.per_sample against the model of docs/portable.md, in each layout that a batch can have."""

import itertools
import threading
import warnings
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from streams import portable_model as model
from streams.test_portable_definition import KEY as WORDS
from streams.test_portable_definition import as_key
from support import run_python, same, slow, slow_except
from torch import nn
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr

KEY, F32, F64 = as_key(WORDS), np.float32, np.float64
IDS = [5, -2, 2**40]
LEFT = [[-1, -1, 0, 1, 2], [0, 1, 2, 3, 4], [1, 0, 1, 2, 2**40]]
PACKED_IDS, PACKED = [[7, 7, 7, 8, 8], [9, 7, 7, 0, 0]], [[0, 1, 2, 0, 1], [0, 3, 4, 0, 0]]


class Layout(NamedTuple):
    shape: tuple[int, ...]
    element: Any  # From an element's index, to its sample's id and its coordinates.
    ids: Any = IDS
    options: dict = {}  # noqa: RUF012

    def block(self):
        return pr.per_sample(KEY, self.ids, **self.options)


def _left(shape, element):
    return Layout(shape, element, IDS, {"positions": LEFT})


def _packed(shape, element):
    return Layout(shape, element, PACKED_IDS, {"positions": PACKED})


def _time_first(shape, element, positions=None):
    return Layout(shape, element, IDS, {"batch_axis": 1, "positions": positions})


def _shared(shape):
    return Layout(shape, lambda *index: (None, *index), IDS, {"others": "shared"})


LEFT_BY_TIME = np.transpose(LEFT)
LAYOUTS = {
    "one each": Layout((3,), lambda b: (IDS[b],)),
    "rows": Layout((3, 9), lambda b, j: (IDS[b], j)),
    "tokens": Layout((3, 5, 8), lambda b, *rest: (IDS[b], *rest)),
    "images": Layout((3, 4, 2, 7), lambda b, *rest: (IDS[b], *rest)),
    "channels": Layout((3, 6, 1, 1), lambda b, *rest: (IDS[b], *rest)),
    "six axes": Layout((3, 2, 2, 1, 2, 3), lambda b, *rest: (IDS[b], *rest)),
    "flat": Layout((21,), lambda r: (IDS[r // 7], r % 7)),
    "flat tokens": Layout((12, 6), lambda r, j: (IDS[r // 4], r % 4, j)),
    "heads in the batch": Layout((6, 4, 5), lambda r, q, k: (IDS[r // 2], r % 2, q, k)),
    "shared": _shared((4, 2, 5)),
    "shared row": _shared((10,)),
    "left, one each": _left((3, 5), lambda b, t: (IDS[b], LEFT[b][t])),
    "left": _left((3, 5, 8), lambda b, t, j: (IDS[b], LEFT[b][t], j)),
    "left, as wide as long": _left((3, 5, 5), lambda b, t, j: (IDS[b], LEFT[b][t], j)),
    "left, by head": _left((3, 5, 2, 3), lambda b, t, h, j: (IDS[b], LEFT[b][t], h, j)),
    "left, flat": _left((15,), lambda r: (IDS[r // 5], LEFT[r // 5][r % 5])),
    "left, flat tokens": _left((15, 6), lambda r, j: (IDS[r // 5], LEFT[r // 5][r % 5], j)),
    "left, pooled": _left((3, 7), lambda b, j: (IDS[b], j)),
    "left weights": _left((3, 5, 5, 5), lambda b, h, q, k: (IDS[b], h, LEFT[b][q], LEFT[b][k])),
    "left, flat weights": _left(
        (6, 5, 5), lambda r, q, k: (IDS[r // 2], r % 2, LEFT[r // 2][q], LEFT[r // 2][k])
    ),
    "left queries": _left((3, 2, 5, 7), lambda b, h, q, k: (IDS[b], h, LEFT[b][q], k)),
    "left keys": _left((3, 2, 4, 5), lambda b, h, q, k: (IDS[b], h, q, LEFT[b][k])),
    "packed, one each": _packed((2, 5), lambda b, t: (PACKED_IDS[b][t], PACKED[b][t])),
    "packed": _packed((2, 5, 7), lambda b, t, j: (PACKED_IDS[b][t], PACKED[b][t], j)),
    "packed weights": _packed(
        (2, 6, 5, 5), lambda b, h, q, k: (PACKED_IDS[b][q], h, PACKED[b][q], PACKED[b][k])
    ),
    "no padding": Layout(
        (5, 4),
        lambda t, j: (PACKED_IDS[0][t], PACKED[0][t], j),
        PACKED_IDS[0],
        {"positions": PACKED[0]},
    ),
    "a shard of a sequence": Layout(
        (3, 2, 4), lambda b, t, j: (IDS[b], 6 + t, j), IDS, {"positions": [[6, 7]]}
    ),
    "time first, one each": _time_first((7, 3), lambda t, b: (IDS[b], t)),
    "time first": _time_first((6, 3, 8), lambda t, b, j: (IDS[b], t, j)),
    "time first, flat": _time_first((12, 5), lambda r, j: (IDS[r % 3], r // 3, j)),
    "time first, as wide as the batch": _time_first((6, 3, 3), lambda t, b, j: (IDS[b], t, j)),
    "time first, flat weights": _time_first(
        (6, 4, 4), lambda r, *rest: (IDS[r // 2], r % 2, *rest)
    ),
    "time first, weights": _time_first((3, 3, 4, 4), lambda b, *rest: (IDS[b], *rest)),
    "time first, left": _time_first(
        (5, 3, 4), lambda t, b, j: (IDS[b], LEFT[b][t], j), LEFT_BY_TIME
    ),
    "time first, left, one each": _time_first(
        (5, 3), lambda t, b: (IDS[b], LEFT[b][t]), LEFT_BY_TIME
    ),
}


def places_of(layout, place=0):
    """The key and the logical index of each element."""
    for index in itertools.product(*map(range, layout.shape)):
        sample, *coordinates = layout.element(*index)
        yield model.in_sample(WORDS, place, sample, coordinates)


def modelled(layout, value, place=0):
    values = np.array([value(key, index) for key, index in places_of(layout, place)])
    return torch.tensor(values).view(*layout.shape, *values.shape[1:])


def uniforms(layout, real=F32, place=0):
    return modelled(layout, lambda key, i: model.uniform(key, [i], real)[0], place)


def _in_other_orders(shape, dtype, device):
    for order in itertools.islice(itertools.permutations(range(len(shape))), 0, 24):
        yield torch.empty_permuted(shape, order, dtype=dtype, device=device)
    yield torch.empty(*shape, 2, dtype=dtype, device=device)[..., 1]


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize(("dtype", "real"), [(torch.float32, F32), (torch.float64, F64)])
def test_each_layout_in_any_memory_and_region(name, dtype, real, device):
    layout = LAYOUTS[name]
    expected = uniforms(layout, real)
    for x in _in_other_orders(layout.shape, dtype, device):
        with layout.block():
            same(pr.uniform_(x, 0, 1), expected)
    cuts = [slice(1, None), slice(None, None, 2), slice(-1, None), slice(0)]
    for axis, cut in itertools.product(range(len(layout.shape)), cuts):
        region = (*[slice(None)] * axis, cut)
        with layout.block():
            drawn = pr.uniform(layout.shape, 0, 1, dtype=dtype, device=device, region=region)
        same(drawn, expected[region])


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_with_a_gradient_complex_and_compiled(name, device):
    def draws(x):
        complex_values = pr.uniform(x.shape, 0, 1, dtype=torch.complex64, device=x.device)
        return pr.uniform_like(x, 0, 1), pr.uniform(x.shape, x, 1), complex_values

    layout = LAYOUTS[name]
    x = torch.zeros(layout.shape, device=device, requires_grad=True)
    torch.compiler.reset()
    for function in draws, torch.compile(draws, backend="aot_eager", fullgraph=True):
        with layout.block():
            plain, bounded, complex_values = function(x)
        same(plain, uniforms(layout, place=1))
        same(bounded.detach(), uniforms(layout, place=2))
        same(torch.autograd.grad(bounded.sum(), x)[0], 1 - bounded.detach())
        expected = []
        for index in itertools.product(*map(range, layout.shape)):
            sample, *coordinates = layout.element(*index)
            key, whole = model.in_sample(WORDS, 0, sample, coordinates)
            first = whole + sum(coordinates[-1:])  # The last coordinate counts twice.
            expected.append(model.uniform(key, [first % 2**64, (first + 1) % 2**64], F32))
        same(torch.view_as_real(complex_values).flatten(), torch.tensor(np.ravel(expected)))


ROW = [0.5, 2.0, 0.25, 1.0, 3.0]
# name: a call on a tensor of ones, and the model of one element.
ELEMENTWISE = {
    "randint": (
        lambda x: pr.randint(0, 3 * 2**61, x.shape, device=x.device),
        lambda k, i: model.randint(k, i, 0, 3 * 2**61),
    ),
    "randint below a tensor": (
        lambda x: pr.randint(0, x.long() * 9, x.shape),
        lambda k, i: model.randint(k, i, 0, 9),
    ),
    "gaussian": (pr.gaussian_like, lambda k, i: model.gaussian(k, i, F32)),
    "gaussian about a tensor": (
        lambda x: pr.gaussian(x.shape, x),
        lambda k, i: model.gaussian(k, i, F32, 1.0),
    ),
    "truncated_normal": (
        lambda x: pr.truncated_normal_(x, 0, 1, 3, 9),
        lambda k, i: model.truncated_normal(k, i, F32, 0, 1, 3, 9),
    ),
    "exponential": (pr.exponential_, lambda k, i: model.exponential(k, i, F32)),
    "bernoulli": (lambda x: pr.bernoulli(x / 2), lambda k, i: model.bernoulli(k, i, F32, 0.5)),
    "bernoulli_": (pr.bernoulli_, lambda k, i: model.bernoulli(k, i, F32, 0.5)),
    "dropout": (lambda x: pr.dropout(x, 0.3), lambda k, i: model.dropout(k, i, F32, 1, 0.3)),
    "poisson": (lambda x: pr.poisson(x * 30), lambda k, i: model.poisson(k, i, 30)),
    "gamma": (lambda x: pr.gamma(x / 2), lambda k, i: model.gamma(k, i, F32, 0.5)),
    "beta": (lambda x: pr.beta(x, x * 2), lambda k, i: model.beta(k, i, F32, 1, 2)),
    "binomial": (lambda x: pr.binomial(x * 99, x / 4), lambda k, i: model.binomial(k, i, 99, 0.25)),
    "stochastic_round": (
        lambda x: pr.stochastic_round(x * (1 + 2**-9), torch.bfloat16),
        lambda k, i: model.stochastic_round(k, i, 1 + 2**-9, 8, -126),
    ),
    "categorical": (
        lambda x: pr.categorical(x[..., None] * x.new_tensor(ROW)),
        lambda k, i: [model.categorical(k, i[0], ROW)],
    ),
    **{
        name: (
            lambda x, name=name, p=p: getattr(pr, name)(x.shape, *p, device=x.device),
            lambda k, i, name=name, p=p: getattr(model, name)(k, i, F32, *p),
        )
        for name, p in [
            ("gumbel", ()),
            ("cauchy", ()),
            ("log_normal", (0, 1)),
            ("geometric", [0.3]),
        ]
    },
}
FEW_LAYOUTS = ["images", "flat", "left, flat weights", "packed", "time first, left"]


@pytest.mark.parametrize("layout", FEW_LAYOUTS)
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_every_sampler(name, layout, device):
    (call, of_element), layout = ELEMENTWISE[name], LAYOUTS[layout]
    with layout.block():
        drawn = call(torch.ones(layout.shape, device=device))
    same(drawn, modelled(layout, lambda key, index: of_element(key, [index])[0]).to(drawn.dtype))


ROWWISE = {
    "dirichlet": (pr.dirichlet, lambda k, i: model.dirichlet(k, 0, F32, ROW, i)),
    "multinomial": (
        lambda x: pr.multinomial(x, 2),
        lambda k, i: model.multinomial(k, 0, ROW, 2, False, i),
    ),
    "multinomial with replacement": (
        lambda x: pr.multinomial(x, 7, True),
        lambda k, i: model.multinomial(k, 0, ROW, 7, True, i),
    ),
    "randperm": (
        lambda x: pr.randperm(20, batch=x.shape[:-1], device=x.device),
        lambda k, i: model.randperm((k[0] ^ i, k[1]), range(20), 20),
    ),
}


@pytest.mark.parametrize("layout", ["one each", "images", "flat", "packed, one each"])
@pytest.mark.parametrize("name", ROWWISE)
def test_every_sampler_of_rows(name, layout, device):
    (call, of_row), layout = ROWWISE[name], LAYOUTS[layout]
    with layout.block():
        drawn = call(torch.tensor(ROW, device=device).expand(*layout.shape, -1))
    starts = layout._replace(element=lambda *index: (*layout.element(*index), 0))
    same(drawn, modelled(starts, of_row).to(drawn.dtype))


@pytest.mark.parametrize("way", ["ours", "torch's", slow("compiled")])
def test_a_batch_that_picks_from_one_row_of_weights(way, device):
    """As a diffusion model picks each sample's timestep."""
    pr.take_over_torch()
    draw = pr.multinomial if way == "ours" else torch.multinomial
    draw = torch.compile(draw, backend="aot_eager") if way == "compiled" else draw
    weights, ids = torch.tensor(ROW, device=device), list(range(40))
    with pr.per_sample(KEY, ids):
        picked = draw(weights, 40, True)
        with pytest.raises(Exception, match="no axis of a draw of shape"):
            draw(weights, 7, True)
    layout = Layout((40,), lambda b: (b, 0))
    expected = modelled(layout, lambda k, i: model.multinomial(k, 0, ROW, 1, True, i)[0])
    same(picked, expected.long())


def test_releasing_torch_leaves_an_open_block_its_refusals():
    script = """
import contextvars, torch, paddle_rng as pr
pr.take_over_torch()
task, block = contextvars.copy_context(), pr.per_sample(pr.key(0), [1, 2])
task.run(block.__enter__)
pr.release_torch()
try:
    task.run(torch.rand, 2)
except Exception as error:
    print(error)
"""
    assert "would ignore this pr.per_sample" in run_python("-c", script)


@pytest.mark.parametrize("width", [4096, 4099])
def test_long_rows_with_positions(width, device):
    """Kernels cut these into several parts."""
    positions = torch.arange(width) - torch.tensor([[0], [1001]])
    positions[0, 3000:] -= 2999
    with pr.per_sample(KEY, [1, 2], positions=positions):
        drawn = pr.uniform((2, width), 0, 1, device=device)
    layout = Layout((2, width), lambda b, t: (b + 1, int(positions[b, t])))
    same(drawn, uniforms(layout))


def test_large_draws_ignore_their_padding(device):
    def draw(ids, *shape, **options):
        with pr.per_sample(KEY, ids, **options):
            return pr.dropout(torch.ones(len(ids), *shape, device=device))

    whole = draw([1, 2, 3], 5, 301, 301)
    same(draw([3], 4, 256, 256), whole[2:, :4, :256, :256])
    positions = (torch.arange(310) - 9).clamp_min(0)[None]
    same(draw([2], 5, 310, 310, positions=positions)[..., 9:, 9:], whole[1:2])


def test_no_two_elements_of_a_large_sample_share_an_index():
    """For the sizes that docs/portable.md gives."""

    def offsets(size, later):
        pitch = model.in_sample(WORDS, 0, None, [1, *[0] * later])[1]
        return np.arange(1 - size, size).astype(np.uint64) * np.uint64(pitch)

    rows, heads = np.sort(offsets(2**20, 1)), offsets(2**12, 2)
    heads = heads[heads != 0]
    after = np.searchsorted(rows, heads)
    gaps = np.diff(rows), rows[after % len(rows)] - heads, heads - rows[after - 1]
    assert min(each.min() for each in gaps) >= 2**30


@pytest.mark.parametrize(
    ("ids", "positions", "repeats"),
    [
        ([5, 6, 5, 5], None, [0, 0, 1, 2]),
        ([5, 6, 5], [[0, 0, 1], [0, 1, 2], [0, 1, 2]], [0, 0, 1]),
        ([[5, 5, 5, 5, 5, 6]], [[0, 1, 0, 1, 2, 0]], [[0, 0, 1, 1, 1, 0]]),
    ],
)
def test_repeated_ids(ids, positions, repeats):
    with pytest.raises(ValueError, match=r"id 5 more than once.*'distinct'.*'same'"):
        pr.per_sample(KEY, ids, positions=positions)
    shape = (*np.shape(positions or ids), 4)
    for choice, numbers in ("same", np.zeros_like(repeats)), ("distinct", np.array(repeats)):
        with pr.per_sample(KEY, ids, positions=positions, repeats=choice):
            drawn = pr.uniform(shape, 0, 1)
        for index in itertools.product(*map(range, shape)):
            own = index[: np.ndim(ids)]
            coordinates = (
                [int(np.array(positions)[index[:2]]), index[2]] if positions else index[1:]
            )
            sample = int(np.array(ids)[own]), coordinates, int(numbers[own])
            key, logical = model.in_sample(WORDS, 0, *sample)
            assert drawn[index] == model.uniform(key, [logical], F32)[0]


def test_padding_in_packed_rows_is_no_repeat():
    ids, positions = [[1, 1, -1], [2, 2, -1], [3, -1, -1]], [[0, 1, 0], [0, 1, 0], [0, 0, 0]]
    with pr.per_sample(KEY, ids, positions=positions):
        assert pr.uniform((3, 3, 2)).isfinite().all()


@pytest.mark.parametrize(
    ("ids", "options", "shape", "cure"),
    [
        (IDS, {}, (2, 8), "others='shared'"),
        (IDS, {}, (1,), "others='shared'"),
        (IDS, {}, (7, 3, 2), "batch_axis=1"),
        (IDS, {"others": "shared"}, (6, 3, 2), "batch_axis=1.*batch_axis=0"),
        ([1], {}, (6, 1, 2), "batch_axis=1.*batch_axis=0"),
        ([], {}, (2,), "0 ids"),
        (PACKED_IDS, {"positions": PACKED}, (2, 1, 1), "ids for 2 x 5 tokens"),
    ],
)
def test_a_draw_that_does_not_fit_is_refused_and_moves_nothing(ids, options, shape, cure, device):
    mean = torch.zeros((), device=device, requires_grad=True)
    with pr.per_sample(KEY, ids, **options):
        for arguments in (), (mean,):
            with pytest.raises(ValueError, match=f"per_sample.*{cure}"):
                pr.gaussian(shape, *arguments, device=device)
        same(pr.next_key(), pr.split(KEY, 1)[0])
        compiled = torch.compile(lambda: pr.gaussian(shape, device=device), backend="aot_eager")
        with pytest.raises(ValueError, match=f"per_sample.*{cure}"):
            compiled()
    torch.compiler.reset()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_axis": 2}, ValueError, "batch_axis.*2"),
        ({"batch_axis": 0.5}, TypeError, "batch_axis.*0.5"),
        ({"positions": {0, 1, 2}}, TypeError, "positions must be a tensor"),
        ({"positions": np.array(3)}, TypeError, "positions must be a tensor"),
        ({"repeats": "any"}, ValueError, "repeats.*'any'"),
        ({"others": True}, ValueError, "others.*True"),
        ({"positions": torch.ones(3, 2)}, TypeError, "positions must be integers"),
        ({"positions": 3}, TypeError, "positions must be a tensor"),
        ({"positions": [[0, 1], [0, 1]]}, ValueError, r"\[3\] and positions \[2, 2\]"),
        ({"positions": [0, 1]}, ValueError, r"\[3\] and positions \[2\]"),
        ({"positions": [[0, 1]] * 3, "batch_axis": 1}, ValueError, r"positions \[3, 2\]"),
        ({"positions": torch.zeros(3, 1, 1, dtype=int)}, ValueError, r"shape \[3, 1, 1\]"),
    ],
)
def test_bad_keywords(options, error, message):
    with pytest.raises(error, match=message):
        pr.per_sample(KEY, IDS, **options)


def test_a_draw_with_no_axes_for_one_id_points_to_use():
    with pr.per_sample(KEY, [1]), pytest.warns(UserWarning, match=r"pr\.use"):
        pr.uniform(())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for block in pr.per_sample(KEY, [1, 2]), pr.per_sample(KEY, [1], others="shared"):
            with block:
                pr.uniform(())


@pytest.mark.parametrize("block", [pr.per_sample(KEY, IDS), pr.use(KEY)], ids=["per_sample", "use"])
def test_torchs_own_draws_are_refused_without_the_take_over(block, device):
    x, found = torch.ones(3, 2, 8, 8, device=device), []
    drawing = [F.dropout, torch.randn_like, lambda x: F.rrelu(x, training=True)]
    drawing.append(lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.5))
    with block:
        for call in drawing:
            with pytest.raises(RuntimeError, match=r"per_sample.*take_over_torch"):
                call(x)
        F.dropout(x, training=False), F.rrelu(x), F.scaled_dot_product_attention(x, x, x)
        torch.rand(2, generator=torch.Generator())
        (thread := threading.Thread(target=lambda: found.append(F.dropout(x)))).start()
        thread.join()
    assert found and torch.rand(2).isfinite().all()


@pytest.mark.slow
def test_torchs_compiled_dropout_is_refused_too():
    compiled, x = torch.compile(nn.Dropout()), torch.ones(3, 8)
    compiled(x)
    with pr.per_sample(KEY, IDS), pytest.raises(RuntimeError, match="take_over_torch"):
        compiled(x)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_recomputes_with_its_positions(reentrant, device):
    def gradient(run):
        x = torch.ones(3, 2, 5, 8, device=device, requires_grad=True)
        with pr.per_sample(KEY, IDS, positions=LEFT):
            y = run(lambda x: F.dropout(F.scaled_dot_product_attention(x, x, x, None, 0.5)) ** 2, x)
        y.sum().backward()
        return x.grad

    pr.take_over_torch()
    recomputed = gradient(lambda function, x: checkpoint(function, x, use_reentrant=reentrant))
    same(recomputed, gradient(lambda function, x: function(x)))


@pytest.mark.parametrize(("batch", "length"), [(2, 6), (4, 4), (4, 8)])
def test_torchs_time_first_layers(batch, length, device):
    """The heads, the length and the batch size are equal in one case or another."""
    pr.take_over_torch()
    layer = nn.TransformerEncoderLayer(8, 4, 16, 0.3, device=device)
    rnn = nn.GRU(8, 8, 2, dropout=0.3, device=device)
    x = pr.gaussian((length, batch, 8), key=KEY).to(device)

    def run(rows):
        with pr.per_sample(KEY, rows, batch_axis=1), torch.backends.cudnn.flags(allow_tf32=False):
            y = layer(x[:, rows])
            return rnn(layer.self_attn(y, y, y, need_weights=True)[0])[0]

    whole = run(list(range(batch)))
    for rows in [1], [1, 0]:
        torch.testing.assert_close(run(rows), whole[:, rows], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("heads", [1, 2])
@pytest.mark.parametrize("compiled", slow_except([False, True], False))
def test_multihead_attention_that_returns_its_weights(heads, compiled, device):
    def attend(queries, memory, is_padding):
        return layer(queries, memory, memory, is_padding)[0], layer(
            memory, memory, memory, is_padding
        )[0]

    pr.take_over_torch()
    torch.compiler.reset()
    layer = nn.MultiheadAttention(8, heads, 0.4, batch_first=True, device=device)
    queries, memory = (pr.gaussian((2, n, 8), key=pr.key(n)).to(device) for n in (3, 7))
    positions = torch.arange(7) - torch.tensor([[0], [2]])
    run = torch.compile(attend, fullgraph=True, backend="aot_eager") if compiled else attend
    with pr.per_sample(KEY, [1, 2], positions=positions):
        across, within = run(queries, memory, (positions < 0).to(device))
    with pr.per_sample(KEY, [2]):
        torch.testing.assert_close(
            (across[1:], within[1:, 2:]), attend(queries[1:], memory[1:, 2:], None)
        )


def test_a_jagged_shard_of_a_sequence_starts_at_its_first_position(device):
    pr.take_over_torch()
    x, parts = _jagged([3, 2], 8, device=device)
    with pr.per_sample(KEY, [1, 2], positions=[[4, 5, 6]]):
        shard = F.dropout(x).unbind()[1]
    with pr.per_sample(KEY, [2]):
        same(shard, F.dropout(F.pad(parts[1], (0, 0, 4, 0))[None])[0, 4:])


def _jagged(lengths, *rest, device):
    parts = [pr.gaussian((n, *rest), key=pr.key(n)).to(device) for n in lengths]
    return torch.nested.nested_tensor(parts, layout=torch.jagged), parts


@pytest.mark.every_torch
@pytest.mark.parametrize("compiled", slow_except([False, True], False))
def test_a_jagged_batch_has_the_noise_of_each_sample_alone(compiled, device):
    def function(x):
        by_head = (F.dropout(x) + torch.randn_like(x)).unflatten(-1, (2, 8)).transpose(1, 2)
        attended = F.scaled_dot_product_attention(by_head, by_head, by_head, None, 0.3, True)
        return (attended * torch.rand_like(by_head)).transpose(1, 2)

    pr.take_over_torch()
    torch.compiler.reset()
    run = torch.compile(function, fullgraph=True, backend="aot_eager") if compiled else function
    for lengths in [3, 5, 4], [2, 6, 1]:
        x, parts = _jagged(lengths, 16, device=device)
        with pr.per_sample(KEY, IDS):
            results = run(x.requires_grad_())
        (gradients,) = torch.autograd.grad(results.values().sum(), x)
        for sample, part, *found in zip(
            IDS, parts, results.unbind(), gradients.unbind(), strict=True
        ):
            with pr.per_sample(KEY, [sample]):
                alone = function(part.requires_grad_()[None])[0]
            expected = [alone, *torch.autograd.grad(alone.sum(), part)]
            torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_nested_tensors_that_do_not_fit_are_refused():
    pr.take_over_torch()
    x, parts = _jagged([2, 4], 8, device="cpu")
    with pr.per_sample(KEY, IDS), pytest.raises(ValueError, match="each of the 2 samples"):
        F.dropout(x)
    with pr.per_sample(KEY, [1, 2]), pytest.raises(ValueError, match=r"torch\.jagged"):
        F.dropout(torch.nested.nested_tensor(parts))


@pytest.mark.slow
def test_a_draw_needs_no_memory_for_each_row():
    script = """
import resource, torch, paddle_rng as pr
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
with pr.per_sample(pr.key(0), [1, 2]):
    pr.uniform(2)
    before = peak()
    for shape in (10**7,), (10**7, 1), (2, 5 * 10**6, 1, 1):
        pr.uniform(shape)
print(peak() - before)
"""
    assert int(run_python("-c", script)) < 1.2 * 4 * 10**7 / 2**20
