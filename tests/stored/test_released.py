"""What was written against a release keeps working, and what it stored keeps opening."""

import io
import json
import pickle
import pkgutil
import re

import pytest
import torch
from frozen_data import record_objects, record_version_1, record_version_2, record_version_3
from frozen_data.record_version_1 import next_outputs, parameters, public_callables
from support import same

import paddle_rng as pr
from stored.frozen import DATA

RECORDERS = {
    "version_1": record_version_1,
    "version_2": record_version_2,
    "version_3": record_version_3,
}
INTERFACES = {name: json.loads((DATA / name / "interface.json").read_text()) for name in RECORDERS}
SCHEMAS = {name: interface["schemas"] for name, interface in INTERFACES.items()}
SCHEMAS["version_2"] += (DATA / "version_2/per_sample_schemas.txt").read_text().splitlines()
OUTPUTS = {name: torch.load(DATA / name / "outputs.pt") for name in RECORDERS}
pytestmark = pytest.mark.every_torch
each_version = pytest.mark.parametrize("version", RECORDERS)


@pytest.fixture(autouse=True)
def _named_generator():
    pr.set_rng_state(pr.get_rng_state() | {"named": {"stored": pr.Generator(0).get_state()}})


@each_version
def test_schemas(version):
    for released in map(torch._C.parse_schema, SCHEMAS[version]):
        packet = getattr(torch.ops.paddle_rng, released.name.partition("::")[2])
        schema = getattr(packet, released.overload_name or "default")._schema
        assert schema.is_backward_compatible_with(released)


@each_version
def test_signatures(version):
    def by_place(found):
        return [each for each in found if each[1].startswith("POSITIONAL")]

    for name, released in INTERFACES[version]["functions"].items():
        now = parameters(pkgutil.resolve_name(name))
        assert [each for each in released if each not in now] == [], name
        assert by_place(now)[: len(by_place(released))] == by_place(released), name


@each_version
@pytest.mark.parametrize("name", ["plain", "decomposed"])
def test_exported_programs(name, version):
    program = torch.export.load(DATA / version / f"{name}.pt2")
    same(next_outputs(program.module()), OUTPUTS[version]["program"])


def check_stores_only_frozen_operators(program):
    frozen = re.findall(r"paddle_rng::(\w+)", str(SCHEMAS))
    stored = set(re.findall(r"ops\.paddle_rng\.(\w+)", str(program.graph)))
    assert stored and stored <= set(frozen)


@each_version
def test_a_program_exported_today_stores_only_operators_whose_schemas_are_frozen(version):
    model = RECORDERS[version].EveryOperator()
    program = torch.export.export(model, (record_version_1.X,)).run_decompositions()
    check_stores_only_frozen_operators(program)
    same(next_outputs(program.module()), OUTPUTS[version]["program"])


@pytest.mark.parametrize("name", ["plain", "decomposed"])
def test_a_program_exported_inside_per_sample(name):
    """Draws with more than two axes have new numbers, but where a program holds its rows' keys."""

    def draws_of(outputs):
        return outputs.split([24] * 5 + [1, 5], dim=1)

    pr.take_over_torch()
    stored = draws_of(torch.load(DATA / "version_2/per_sample_outputs.pt"))
    eager = draws_of(record_objects.in_a_block(record_objects.InPerSample()))
    released = torch.export.load(DATA / f"version_2/per_sample_{name}.pt2").module()
    as_stored = (0, 3, 4, 5, 6) if name == "decomposed" else (5, 6)
    for number, draw in enumerate(draws_of(record_objects.in_a_block(released))):
        same(draw, (stored if number in as_stored else eager)[number])
    check_stores_only_frozen_operators(todays := record_objects.export_in_a_block()[name])
    same(record_objects.in_a_block(todays.module()), torch.cat(eager, dim=1))


@pytest.mark.parametrize("name", ["plain", "decomposed"])
def test_a_program_that_finds_its_samples_when_it_runs(name):
    pr.take_over_torch()
    released = torch.export.load(DATA / f"version_3/per_sample_{name}.pt2").module()
    same(record_objects.in_a_block(released), torch.load(DATA / "version_3/per_sample_outputs.pt"))


@pytest.mark.cuda
def test_a_program_exported_on_cuda():
    program, x = torch.export.load(DATA / "version_3/on_cuda.pt2"), record_version_1.X
    assert "multinomial_classes" in str(program.graph)
    check_stores_only_frozen_operators(program)
    same(program.module()(x.cuda()), record_version_3.Choices()(x))


def test_a_program_with_its_rows_keys_refuses_a_block_that_it_cannot_follow():
    released = torch.export.load(DATA / "version_2/per_sample_decomposed.pt2").module()
    block = pr.per_sample(pr.key(0), [1, 2], positions=[[0, 0, 1], [0, 1, 2]])
    with block, pytest.raises(ValueError, match="Export it again"):
        released(record_objects.X)


def load_objects(version):
    return torch.load(DATA / version / "objects.pickle", weights_only=False)


@each_version
def test_each_pickled_class_and_function(version):
    objects = load_objects(version)
    for name, loaded in objects["by name"].items():
        assert loaded is pkgutil.resolve_name(name)
    expected = torch.load(DATA / version / "objects_outputs.pt")
    assert record_objects.what_they_give(objects) == expected


def test_a_pickled_callback():
    lightning = pytest.importorskip("paddle_rng.lightning", exc_type=ModuleNotFoundError)
    loaded = pickle.loads((DATA / "version_2/callback.pickle").read_bytes())
    assert type(loaded) is lightning.RandomState


def our_modules_in(pickled):
    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    modules = set()
    Reader(io.BytesIO(pickled)).load()
    return {each.removeprefix("paddle_rng") for each in modules if each.startswith("paddle_rng")}


def test_a_pickle_of_today_names_only_public_modules():
    pickled = pickle.dumps([load_objects("version_3"), dict(public_callables())])
    assert our_modules_in(pickled) == {"", ".data", ".init", ".nn", ".porting"}


@pytest.mark.slow
def test_pickled_callbacks_and_the_masks_that_they_give():
    for library in "accelerate", "lightning", "transformers":
        pytest.importorskip(library)
    callbacks, masks = pickle.loads((DATA / "version_3/callbacks.pickle").read_bytes())
    assert our_modules_in(pickle.dumps(callbacks)) == {"", ".lightning", ".transformers"}
    assert record_version_3.masks_under(callbacks) == masks


@each_version
def test_pickled_layers(version):
    model = torch.load(DATA / version / "layers.pickle", weights_only=False)
    assert repr(model) == repr(RECORDERS[version].layers())
    same(next_outputs(model), OUTPUTS[version]["layers"])


@each_version
@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict(assign, version):
    model = RECORDERS[version].layers()
    model.load_state_dict(torch.load(DATA / version / "layers_state_dict.pt"), assign=assign)
    same(next_outputs(model), OUTPUTS[version]["layers"])


def test_states_of_sources_and_samplers_and_the_routed_draws_that_follow():
    found = record_version_2.after_loading(torch.load(DATA / "version_2/states.pt"))
    expected = OUTPUTS["version_2"]["states"].copy()
    # In per_sample only the draws with two axes are frozen. The changelog has the others.
    for outputs in found, expected:
        outputs["per_sample"] = [each for each in outputs["per_sample"] if each.dim() == 2]
    assert len(found["per_sample"]) == 2
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_torchs_states_that_hold_a_source_and_a_loaders_state():
    found = record_version_3.after_loading(torch.load(DATA / "version_3/states.pt"))
    torch.testing.assert_close(found, OUTPUTS["version_3"]["states"], rtol=0, atol=0)
