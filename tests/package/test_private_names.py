"""On a torch that lacks a private name, the features that need it say so, and the rest work."""

import json
import re
from unittest.mock import patch

import pytest
import torch
from support import ROOT, run_python, slow

import paddle_rng as pr
from package.hidden_names import FEATURES
from paddle_rng._torch_private import names
from paddle_rng._torch_private.checked import PrivateNames

pytestmark = pytest.mark.every_torch

TABLES = {name: each for name, each in vars(names).items() if isinstance(each, PrivateNames)}
if not hasattr(torch.jit, "script"):
    del TABLES["SCRIPT"]
TRACED = {"export", "compiled", "fused"}
NEEDED_BY = {
    "DEFAULT_DEVICE": {"default device"},
    "SCRIPT": {"script"},
    "GENERATOR": {"Generator"},
    "CHECKPOINT": {"checkpoint"},
    "LOADER": {"loader"},
    "READ_AHEAD": {"sampler"},
    "VMAP": {"vmap"},
    "MODES": TRACED,
    "TRACING": TRACED,
    "DYNAMO": {"compiled", "fused"},
    "INDUCTOR": {"fused"},
    "TAKE_OVER": {"take-over"},
    "DTENSOR": {"take-over"},
    "JAGGED": {"take-over"},
}
PATHS = sorted({path for table in TABLES.values() for path in table.paths.values()})


@pytest.mark.parametrize("table", TABLES)
def test_this_torch_has_every_name(table):
    assert TABLES[table].problem is None


def refusals_without(path):
    """For each feature that needs the path, the words by which an error may name the feature."""
    refusals = {}
    for name, table in TABLES.items():
        for feature in NEEDED_BY[name] if path in table.paths.values() else ():
            refusals.setdefault(feature, []).append(f"cannot support {table.feature} on torch")
    return refusals


@pytest.mark.parametrize("untried", [TRACED, slow(set())], ids=["quick", "all"])
def test_each_name_hidden_in_turn(untried):
    """The quick case traces only where that must fail."""
    cases = [([path], [*(FEATURES.keys() - untried), *refusals_without(path)]) for path in PATHS]
    program = ROOT / "tests/package/hidden_names.py"
    for_forking = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    whole, *found = json.loads(
        run_python(program, json.dumps([([], list(FEATURES)), *cases]), **for_forking)
    )
    assert [each for each in whole.values() if isinstance(each, str)] == []
    faults = []
    for path, outcomes in zip(PATHS, found, strict=True):
        for feature, outcome in outcomes.items():
            words = refusals_without(path).get(feature)
            if not (any(w in str(outcome) for w in words) if words else outcome == whole[feature]):
                faults.append((path, feature, str(outcome)[:300]))
    assert not faults, "\n".join(map(str, faults))


def test_a_trace_whose_translator_cannot_be_found_is_refused():
    """It would get no guard, and keep the take-over's numbers after release_torch."""
    from torch._dynamo import symbolic_convert

    names.DYNAMO.check()
    torch.compiler.reset()
    finds_none = eval("lambda: None", vars(symbolic_convert))
    with (
        patch.object(names.DYNAMO, "translator", finds_none),
        pytest.raises(RuntimeError, match=r"cannot support torch\.compile on torch"),
    ):
        torch.compile(lambda: pr.gaussian(3), backend="aot_eager", fullgraph=True)()


PRIVATE_USES = {
    "paddle_rng": (
        r"\btorch(\.\w+)*[.:]_[a-zA-Z]|from torch\S* import _|\._(schema|op_dk|cdata)\b",
        ["_torch_private"],
    ),
    "csrc": (
        r"::impl::|at::native::|at::_|::detail::|unsafeGet|_unsafe_|<torch/csrc/autograd",
        ["private_api", "direct_call.cpp"],
    ),
}


@pytest.mark.parametrize("folder", PRIVATE_USES)
def test_private_parts_are_used_only_where_the_manual_says(folder):
    pattern, places = PRIVATE_USES[folder]
    sources = [
        file
        for kind in ["py", "h", "cpp", "cu", "cuh"]
        for file in ROOT.glob(f"{folder}/**/*.{kind}")
    ]
    users = [file for file in sources if re.search(pattern, file.read_text())]
    assert users and [file for file in users if not {*places} & {*file.parts}] == []
