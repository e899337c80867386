"""pr.record_draws."""

import pytest
import torch
from support import same
from support.torch_calls import an_input
from torch import nn
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr
from sources.test_blocks import IDS, KEY


def _recorded(model, stream=None, device="cpu"):
    pr.seed(1, stream) if stream else torch.manual_seed(1)
    with pr.record_draws() as draws:
        result = model(an_input(device).requires_grad_())
        result.sum().backward()
    return draws, result


def _layers(*rates):
    return nn.Sequential(nn.Identity(), nn.Sequential(*map(nn.Dropout, rates)))


@pytest.mark.parametrize("stream", [None, "paddle_cpu", "portable"])
def test_a_record_describes_each_draw_and_changes_none(stream, device):
    pr.take_over_torch()
    model = _layers(0.1, 0.2)
    draws, result = _recorded(model, stream, device)
    assert [draw.module for draw in draws] == ["Sequential.1.0", "Sequential.1.1"]
    first = draws[0]
    assert (first.operator, first.shape, first.dtype) == ("dropout", (2, 4, 5, 6), torch.float32)
    assert (first.source, first.stream) == ("pr.seed" if stream else "torch", stream or "portable")
    assert first.line.startswith(f"{__file__}:") and first.position != draws[1].position
    assert draws == _recorded(lambda x: checkpoint(model, x, use_reentrant=False), stream)[0]
    pr.seed(1, stream) if stream else torch.manual_seed(1)
    same(result, model(an_input()))
    assert len(draws) == 2


def test_comparing_records_names_the_first_draw_that_differs_and_its_module():
    pr.take_over_torch()
    model = _layers(0.1, 0.2, 0.3)
    expected = _recorded(model)[0]
    assert expected.first_difference(_recorded(model)[0]) is None
    shorter = expected.first_difference(_recorded(_layers(0.1, 0.2))[0])
    assert "draw 2" in shorter and "Sequential.1.2" in shorter and "no more draws" in shorter
    # A move of the source that is no draw of ours shows at the next one.
    model[1][1].register_forward_pre_hook(lambda *_: torch.manual_seed(2) and None)
    moved = expected.first_difference(_recorded(model)[0])
    assert "draw 1" in moved and "Sequential.1.1" in moved


def test_records_nest_and_name_every_source():
    with pr.record_draws() as outer:
        pr.gaussian(1, key=KEY)
        with pr.record_draws() as inner, pr.per_sample(KEY, IDS):
            pr.gaussian(3)
        pr.gaussian(1, generator=pr.Generator(7, "portable"))
        pr.gaussian(1, seed=3)
    assert [draw.source for draw in outer] == ["key", "per_sample", "generator", "seed"]
    assert inner == outer[1:2] and outer[2].position == (7, 0)


def test_paths_of_modules_that_are_shared_loose_or_added_later(monkeypatch):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = self.b = nn.Sequential(pr.nn.Dropout())
            self.layers = nn.ModuleList(pr.nn.Dropout() for _ in range(100))

        def forward(self, x):
            self.b(x), pr.nn.Dropout()(x)
            self.late = nn.Sequential(pr.nn.GaussianNoise())
            return self.late(x), [layer(x) for layer in self.layers]

    model, searches, search = Model(), [], nn.Module.named_modules
    monkeypatch.setattr(Model, "named_modules", lambda m: searches.append(m) or search(m))
    with pr.record_draws() as draws:
        model(torch.ones(2))
        del model.layers[0]
        model(torch.ones(2))
    paths = [draw.module for draw in draws if draw.shape != (0,)]
    each_pass = ["Model.a.0", "Dropout", "Model.late.0", *(f"Model.layers.{i}" for i in range(100))]
    assert paths == each_pass + each_pass[:-1] and len(searches) < 10


def test_a_refused_draw_is_not_recorded():
    x = torch.ones(3, requires_grad=True)
    x.register_hook(lambda gradient: pr.gaussian(3, generator=pr.Generator(1)))
    with pr.record_draws() as draws, pytest.raises(RuntimeError, match="during backward"):
        x.sum().backward()
    assert draws == []


class _Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Dropout(), nn.Dropout()

    def forward(self, x, is_time_first=False):
        x = self.first(x)
        return self.second(x.transpose(0, 1) if is_time_first else x) * torch.rand(())


SAMPLES = pr.gaussian((9, 6, 8), key=KEY)


def _record_of(*batches, length=6, is_time_first=False, **options):
    pr.take_over_torch()
    with pr.record_draws() as draws:
        for ids in batches:
            with pr.per_sample(KEY, ids, others="shared", **options):
                _Tokens()(SAMPLES[ids, :length], is_time_first)
    return draws


def test_runs_with_other_batches_and_padding_agree_sample_by_sample():
    whole = _record_of([0, 1, 2, 3])
    assert whole.first_difference(_record_of([3], [1, 0, 2], length=5)) is None
    assert whole.first_difference(_record_of([2, 7])) is None
    assert "no sample of per_sample in common" in whole.first_difference(_record_of([4, 5, 6, 7]))
    twice = whole.first_difference(_record_of([0, 1, 2, 3], [2]))
    assert "sample 2 differs: one run has more draws" in twice


@pytest.mark.parametrize("other", [[3, 2, 1, 0], [1, 2]], ids=["same size", "smaller"])
def test_a_time_first_tensor_whose_length_is_the_batch_size_is_found(other):
    options = {"length": 4, "is_time_first": True, "batch_axis": 0}
    found = _record_of([0, 1, 2, 3], **options).first_difference(_record_of(other, **options))
    assert "draw 1" in found and "_Tokens.second" in found and "batch_axis=1" in found


def test_left_padding_without_positions_is_found():
    def padded(**options):
        with pr.record_draws() as draws, pr.per_sample(KEY, [0, 1], **options):
            _Tokens()(torch.cat([SAMPLES[7:, :2], SAMPLES[:2, :3]], dim=1))
        return draws

    plain = _record_of([0, 1], length=3)
    assert "need positions" in plain.first_difference(padded())
    assert plain.first_difference(padded(positions=[[0, 0, 0, 1, 2]])) is None
    assert "positions begin" in plain.first_difference(padded(positions=[[0, 0, 5, 6, 7]]))


def test_a_stacked_batch_is_found_and_has_a_cure():
    def stacked(ids, times):
        with pr.record_draws() as draws, pr.per_sample(KEY, ids * times, repeats="distinct"):
            pr.dropout(SAMPLES[ids].repeat(2, 1, 1))
        return draws

    assert "stacked" in stacked([0, 1, 2], 1).first_difference(stacked([1, 2], 1))
    assert stacked([0, 1, 2], 2).first_difference(stacked([1, 2], 2)) is None


def test_an_empty_batch_and_a_sample_of_one_token_raise_no_alarm():
    assert _record_of([0, 1]).first_difference(_record_of([], [0, 1])) is None
    with (
        pr.record_draws() as padded,
        pr.per_sample(KEY, [0], positions=[[1, 1, 0]], others="shared"),
    ):
        _Tokens()(SAMPLES[:1, :3].flip(1))
    assert _record_of([0], length=1).first_difference(padded) is None
