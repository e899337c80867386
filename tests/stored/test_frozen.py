"""Promises to users: the streams keep their numbers, and what was stored keeps opening.

Each file in tests/frozen_data was written by the release that brought its contents. They show
change, not correctness, which the vectors and the model do. Never record them again: add new ones.
"""

import json

import pytest
import torch
from support import run_python, same

import paddle_rng as pr
from stored import frozen
from stored.frozen import DATA, HASHES

ISAS = ["scalar", "avx2", "avx512"]


@pytest.mark.parametrize("isa", ISAS)
def test_every_instruction_set(isa):
    if ISAS.index(isa) > ISAS.index(pr.build_info()["cpu_isa"]):
        assert torch.backends.cpu.get_cpu_capability().lower() != isa
        pytest.skip(f"this processor has no {isa}")
    script = "import json, paddle_rng as pr; from stored import frozen; "
    script += "print(json.dumps([pr.build_info()['cpu_isa'], frozen.hashes('cpu')]))"
    assert json.loads(run_python("-c", script, PADDLE_RNG_CPU_ISA=isa)) == [isa, HASHES]


@pytest.mark.cuda
def test_cuda():
    assert frozen.hashes("cuda") == HASHES


@pytest.mark.every_torch
def test_per_sample(device):
    assert frozen.hashes_in_per_sample(device) == frozen.IN_PER_SAMPLE


@pytest.mark.every_torch
@pytest.mark.parametrize(("threads", "flush"), [(1, True), (3, False)])
def test_threads_and_flushed_denormals(threads, flush):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(flush)
    try:
        assert frozen.hashes("cpu") == HASHES
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@pytest.fixture(scope="module")
def stored():
    return torch.load(DATA / "release_0_1.pt", weights_only=True)


@pytest.mark.every_torch
def test_stored_generators(stored, device):
    for case in stored["generators"]:
        generator = pr.Generator(0, device=device).set_state(case["state"])
        same(pr.randint(0, 10**9, 5, generator=generator), case["next"])
        model = pr.nn.Dropout(generator=pr.Generator(0, device=device))
        model.load_state_dict(case["state_dict"])
        same(pr.randint(0, 10**9, 5, generator=model.generator), case["next"])


@pytest.mark.every_torch
def test_stored_global_states(stored):
    for case in stored["globals"]:
        pr.set_rng_state(case["state"])
        same(pr.randint(0, 10**9, 5), case["next"])
        same(pr.seed_tensor(0, True, "stored"), case["seed"])


@pytest.mark.every_torch
def test_stored_keys_and_samplers(stored, device):
    same(pr.fold_in(pr.split(pr.key(5, device), 3), 9), stored["keys"])
    same(pr.gaussian(5, key=stored["keys"][2].to(device)), stored["from_key"])
    sampler = pr.data.PortableSampler(20)
    sampler.load_state_dict(stored["sampler"]["state"])
    assert list(sampler) == stored["sampler"]["rest"]
