"""A Generator under the libraries that save, load, copy and average a model."""

import copy
import pickle

import pytest
import torch
from support import same
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import paddle_rng as pr

SEED = 2**40 + 12345  # No float32 holds it.
both_engines = pytest.mark.parametrize("stream", ["portable", "paddle_cpu"])


def noise(stream="portable"):
    return pr.nn.GaussianNoise(generator=pr.Generator(SEED, stream))


def used(model):
    model.noise(torch.zeros(700))
    return model


def check_same_noise(first, second):
    same(*(model.noise.train()(torch.zeros(9)) for model in (first, second)))


class Model(nn.Module):
    def __init__(self, stream="portable"):
        super().__init__()
        self.linear, self.noise = nn.Linear(3, 3), noise(stream)

    def forward(self, x):
        return self.noise(self.linear(x))


def gpt2_with_noise(stream):
    transformers = pytest.importorskip("transformers")

    class Noisy(transformers.GPT2Model):
        def __init__(self, config):
            super().__init__(config)
            self.noise = noise(stream)

    return Noisy, transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=16)


@both_engines
@pytest.mark.parametrize("has_map", [False, True])
def test_transformers(stream, has_map, device, tmp_path):
    kind, config = gpt2_with_noise(stream)
    (saved := used(kind(config))).save_pretrained(tmp_path)
    loaded = kind.from_pretrained(tmp_path, device_map=device if has_map else None)
    assert loaded.noise.generator.device == loaded.device
    check_same_noise(loaded, saved)


@both_engines
def test_transformers_with_weights_that_have_no_state(stream, tmp_path):
    kind, config = gpt2_with_noise(stream)
    kind.__base__(config).save_pretrained(tmp_path)
    check_same_noise(kind.from_pretrained(tmp_path), kind(config))


@both_engines
@pytest.mark.parametrize("low_cpu_mem_usage", [False, True])
def test_diffusers(stream, low_cpu_mem_usage, tmp_path):
    diffusers = pytest.importorskip("diffusers")

    class Noisy(diffusers.ModelMixin, diffusers.ConfigMixin):
        @diffusers.configuration_utils.register_to_config
        def __init__(self, width=3):
            super().__init__()
            self.linear, self.noise = nn.Linear(width, width), noise(stream)

    (saved := used(Noisy())).save_pretrained(tmp_path)
    check_same_noise(Noisy.from_pretrained(tmp_path, low_cpu_mem_usage=low_cpu_mem_usage), saved)


@pytest.mark.parametrize("has_map", [False, True])
def test_accelerate(has_map, device, tmp_path):
    accelerate = pytest.importorskip("accelerate")
    torch.save((saved := used(Model("paddle_cpu"))).state_dict(), path := str(tmp_path / "a.bin"))
    if has_map:
        with accelerate.init_empty_weights():
            loaded = Model()
        accelerate.load_checkpoint_and_dispatch(loaded, path, device_map={"": device})
    else:
        accelerate.load_checkpoint_in_model(loaded := Model().to(device), path)
    assert loaded.noise.generator.device.type == device
    check_same_noise(loaded, saved)


def test_accelerate_loads_into_a_copy_and_not_its_original():
    accelerate = pytest.importorskip("accelerate")
    original, name = Model(), "noise.generator._extra_state"
    duplicate, saved = copy.deepcopy(original), used(Model())
    accelerate.utils.set_module_tensor_to_device(duplicate, name, "cpu", saved.state_dict()[name])
    check_same_noise(duplicate, saved)
    check_same_noise(original, Model())
    with pytest.raises(ValueError, match="on meta"):
        accelerate.utils.set_module_tensor_to_device(duplicate, name, "meta")


def test_a_functional_call_with_a_state_dict_does_not_rewind():
    model, x = Model(), torch.zeros(3)
    reference, weights = copy.deepcopy(model), model.state_dict()
    for _ in range(2):
        same(torch.func.functional_call(model, weights, x), reference(x))
    assert [name for name, _ in model.noise.named_buffers()] == ["generator.state"]
    assert list(model.noise.parameters()) == []


@both_engines
@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize("is_ema", [False, True])
def test_averaged_models(stream, use_buffers, is_ema, device):
    model = Model(stream).to(device)
    function = get_ema_multi_avg_fn() if is_ema else None
    average = AveragedModel(model, multi_avg_fn=function, use_buffers=use_buffers)
    if not is_ema:
        average = pickle.loads(pickle.dumps(average))
    for _ in range(3):
        average.update_parameters(used(model))
    check_same_noise(average.module, model)


@both_engines
@pytest.mark.parametrize(
    "overwrite",
    [
        torch.Tensor.zero_,
        torch.Tensor.random_,
        lambda state: state.copy_(0.9 * state + 0.1 * state),
        lambda state: state.copy_(state.double() * 0.5 + state.double() * 0.5),
    ],
    ids=["zeros", "garbage", "average", "float64 average"],
)
def test_an_overwritten_state_is_not_drawn_from(overwrite, stream, device):
    generator = pr.Generator(SEED, stream, device=device)
    first = pr.uniform(3, generator=generator)
    overwrite(generator.state)
    with pytest.raises(ValueError, match="no seed leads"):
        pr.uniform(3, generator=generator)
    same(pr.uniform(3, generator=generator.manual_seed(SEED)), first)


def test_weights_from_before_replace_dropout():
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Dropout1d())
    weights = copy.deepcopy(model.state_dict())
    pr.nn.replace_dropout(model, generator=pr.Generator(1)).load_state_dict(weights)
    same(model[1].generator.get_state(), pr.Generator(1).get_state())
    assert list(weights) == ["0.weight", "0.bias"]
    with pytest.raises(RuntimeError, match="Missing key"):
        noise().load_state_dict({})


def cloned_layers(count=3):
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.5, batch_first=True)
    pr.nn.replace_dropout(layer, generator=pr.Generator(1, "portable"))
    return layer, nn.TransformerEncoder(layer, count)


def masks(*models):
    layers = (
        m for model in models for m in model.modules() if isinstance(m, nn.TransformerEncoderLayer)
    )
    return [tuple(layer.dropout(torch.ones(64)).tolist()) for layer in layers]


@pytest.mark.filterwarnings("ignore:replace_dropout")
def test_layers_that_are_made_by_copying_have_masks_of_their_own():
    layer, encoder = cloned_layers()
    twin = copy.deepcopy(encoder)
    expected = masks(cloned_layers()[1])
    assert len(set(expected)) == 3 and masks(encoder) == masks(twin) == expected
    assert masks(copy.deepcopy(layer)) == expected[:1]

    both = nn.ModuleList([twin, layer, encoder])
    assert len(set(masks(both))) == 7
    both.load_state_dict(state := copy.deepcopy(both.state_dict()))
    expected = masks(both)
    both.load_state_dict(state)
    assert masks(nn.Sequential(both)) == expected


def test_generators_that_the_program_has_made_equal_stay_so():
    first = Model()
    second = copy.deepcopy(first)
    second.noise.generator.manual_seed(SEED)
    check_same_noise(*nn.ModuleList([first, second]))
    check_same_noise(*nn.ModuleList([Model(), Model()]))


def test_a_copy_gives_way_to_its_original():
    original = Model()
    nn.ModuleDict({"average": copy.deepcopy(original), "model": original})
    check_same_noise(original, Model())


def test_copies_that_join_different_parts_of_a_model():
    class UNet(nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.down, self.up = nn.ModuleList(), nn.ModuleList([layer])
            for _ in range(2):
                self.down.append(copy.deepcopy(layer)), self.up.insert(0, copy.deepcopy(layer))

        def forward(self, x):
            return [layer(x).item() for layer in [*self.up, *self.down]]

    twin, x = copy.deepcopy(model := UNet(noise())), torch.zeros(1)
    drawn = model(x)
    assert len(set(drawn)) == 5 and twin(x) == drawn


def test_a_copy_that_is_renewed_has_new_noise():
    model, x, drawn = nn.ModuleDict({"online": noise()}), torch.zeros(1), set()
    for _ in range(3):
        model["target"] = copy.deepcopy(model["online"])
        drawn |= {layer(x).item() for layer in model.values()}
    assert len(drawn) == 6
