"""paddle_rng.init, nn and data. test_real_paddle.py compares them with Paddle's."""

import itertools

import pytest
import torch
from support import same
from torch import nn

import paddle_rng as pr
from paddle_rng.data import PortableSampler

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


def order(n, seed, epoch):
    return pr.randperm(n, key=pr.fold_in(pr.key(seed), epoch)).tolist()


@pytest.mark.parametrize(("n", "ranks"), [(0, 2), (1, 4), (10, 1), (10, 3), (40_001, 2)])
@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_share_out_one_order(n, ranks, drop_last):
    samplers = [
        PortableSampler(range(n), 5, rank=rank, world_size=ranks, drop_last=drop_last)
        for rank in range(ranks)
    ]
    for epoch in range(2):
        length = len(samplers[0])
        assert length == (n // ranks if drop_last else -(-n // ranks))
        dealt = [index for step in zip(*samplers, strict=True) for index in step]
        assert dealt == (order(n, 5, epoch) * ranks)[: length * ranks]


def test_resuming_with_another_world_size():
    first = PortableSampler(20, 5, rank=1, world_size=2)
    first.set_epoch(3)
    assert list(itertools.islice(first, 4)) == order(20, 5, 3)[1:8:2]
    resumed = PortableSampler(20, rank=2, world_size=3)
    resumed.load_state_dict(first.state_dict())
    resumed.set_epoch(3)
    assert len(resumed) == 4
    assert list(resumed) == order(20, 5, 3)[10::3]
    assert list(resumed)[:6] == order(20, 5, 4)[2::3]
    with pytest.raises(ValueError, match="21 items"):
        PortableSampler(21).load_state_dict(first.state_dict())


def test_resuming_behind_a_loader_that_reads_ahead():
    sampler = PortableSampler(12, 5)
    batches = iter(torch.utils.data.DataLoader(range(12), 4, sampler=sampler, num_workers=2))
    seen = next(batches).tolist()
    resumed = PortableSampler(12)
    resumed.load_state_dict(sampler.state_dict(consumed=len(seen)))
    assert seen + list(resumed) == order(12, 5, 0)


def test_an_epoch_ends_with_its_last_index():
    sampler = PortableSampler(6, 5)
    for epoch in range(2):
        assert list(itertools.islice(sampler, 6)) == order(6, 5, epoch)
    sampler.set_epoch(5)
    assert sampler.state_dict(consumed=0)["epoch"] == 5


def test_dropout_takes_what_torchs_takes():
    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert pr.dropout(x).stride() == x.stride()
    nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)
    assert pr.nn.Dropout().eval()(nested) is nested
    assert torch.fx.symbolic_trace(nn.Sequential(pr.nn.Dropout(1.0)))(x).sum() == 0


def test_ten_billion_items():
    sampler = PortableSampler(10**10, rank=3, world_size=8)
    indices = list(itertools.islice(sampler, 20_000))
    assert len(sampler) == 10**10 // 8 and len(set(indices)) == 20_000 and max(indices) > 2**33
