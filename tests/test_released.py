"""What was written against a release keeps working, and what it stored keeps opening."""

import json
import pkgutil
import re

import pytest
import torch
from frozen import DATA
from frozen_data import record_version_1, record_version_2
from frozen_data.record_version_1 import next_outputs, parameters
from support import same

import paddle_rng as pr

RECORDERS = {"version_1": record_version_1, "version_2": record_version_2}
INTERFACES = {name: json.loads((DATA / name / "interface.json").read_text()) for name in RECORDERS}
OUTPUTS = {name: torch.load(DATA / name / "outputs.pt") for name in RECORDERS}
pytestmark = pytest.mark.every_torch
each_version = pytest.mark.parametrize("version", RECORDERS)


@pytest.fixture(autouse=True)
def _named_generator():
    pr.set_rng_state(pr.get_rng_state() | {"named": {"stored": pr.Generator(0).get_state()}})


@each_version
def test_schemas(version):
    for released in map(torch._C.parse_schema, INTERFACES[version]["schemas"]):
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


@each_version
def test_a_program_exported_today_stores_only_operators_whose_schemas_are_frozen(version):
    frozen = re.findall(
        r"paddle_rng::(\w+)", str([each["schemas"] for each in INTERFACES.values()])
    )
    model = RECORDERS[version].EveryOperator()
    program = torch.export.export(model, (record_version_1.X,)).run_decompositions()
    stored = set(re.findall(r"ops\.paddle_rng\.(\w+)", str(program.graph)))
    assert stored and stored <= set(frozen)
    same(next_outputs(program.module()), OUTPUTS[version]["program"])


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
    torch.testing.assert_close(found, OUTPUTS["version_2"]["states"], rtol=0, atol=0)
