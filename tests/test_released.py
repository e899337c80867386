"""What was written against a release keeps working, and what it stored keeps opening."""

import json
import pkgutil
import re
import zipfile

import pytest
import torch
from frozen import DATA
from frozen_data.record_version_1 import layers, next_outputs, parameters
from support import same

import paddle_rng as pr

FOLDER = DATA / "version_1"
INTERFACE = json.loads((FOLDER / "interface.json").read_text())
OUTPUTS = torch.load(FOLDER / "outputs.pt")
PRIVATE = set(re.findall(r"paddle_rng::_(\w+)", str(INTERFACE["schemas"])))


@pytest.fixture(autouse=True)
def _named_generator():
    pr.set_rng_state(pr.get_rng_state() | {"named": {"stored": pr.Generator(0).get_state()}})


@pytest.mark.parametrize("text", INTERFACE["schemas"], ids=lambda text: text.partition("(")[0])
def test_schemas(text):
    released = torch._C.parse_schema(text)
    packet = getattr(torch.ops.paddle_rng, released.name.partition("::")[2])
    schema = getattr(packet, released.overload_name or "default")._schema
    assert schema.is_backward_compatible_with(released)


@pytest.mark.parametrize("name", INTERFACE["functions"])
def test_signatures(name):
    def by_place(found):
        return [each for each in found if each[1].startswith("POSITIONAL")]

    released, now = INTERFACE["functions"][name], parameters(pkgutil.resolve_name(name))
    assert [each for each in released if each not in now] == []
    assert by_place(now)[: len(by_place(released))] == by_place(released)


@pytest.mark.parametrize("name", ["plain", "decomposed"])
def test_exported_programs(name):
    program = torch.export.load(FOLDER / f"{name}.pt2")
    same(next_outputs(program.module()), OUTPUTS["program"])
    stored = set(re.findall(r"paddle_rng\._(\w+)", str(program.graph)))
    assert len(PRIVATE) == 7 and stored == (PRIVATE if name == "decomposed" else set())


def test_pickled_layers():
    model = torch.load(FOLDER / "layers.pickle", weights_only=False)
    assert repr(model) == repr(layers())
    same(next_outputs(model), OUTPUTS["layers"])


@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict(assign):
    model = layers()
    model.load_state_dict(torch.load(FOLDER / "layers_state_dict.pt"), assign=assign)
    same(next_outputs(model), OUTPUTS["layers"])


def test_the_files_name_no_local_path():
    archives = [path for path in FOLDER.iterdir() if zipfile.is_zipfile(path)]
    assert len(archives) == 5
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            text = b"".join(map(archive.read, archive.namelist()))
        assert re.findall(rb"(?:/[\w.-]+){2,}\.py", text) == []
