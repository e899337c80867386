"""Seeding, saving and restoring."""

import copy

import pytest
import torch
from support import (
    SAMPLERS,
    STATEFUL_SOURCES,
    STREAMS,
    Source,
    new_name,
    run_python,
    same,
    slow_except,
    through_a_file,
)

import paddle_rng as pr


@pytest.mark.parametrize("stream", ["paddle", *STREAMS])
def test_a_generator_gives_what_seeding_gives(stream, device):
    generator = pr.Generator(-3, stream, (80, 2048), device)
    pr.manual_seed(2**64 - 3, stream, (80, 2048))
    for sampler in SAMPLERS.values():
        expected = sampler(torch.ops.paddle_rng, 99, torch.float32, device)
        same(sampler(pr, 99, torch.float32, device, generator=generator), expected)


def test_seeding_and_torch_leave_each_other_alone(device):
    expected = torch.rand(3, device=device)
    torch.manual_seed(0)
    pr.seed(1)
    first = pr.gaussian(3, device=device)
    same(torch.rand(3, device=device), expected)
    torch.manual_seed(0)
    assert not torch.equal(pr.gaussian(3, device=device), first)

    pr.follow_torch()
    following = pr.gaussian(3, device=device)
    same(following, pr.gaussian(3, generator=torch.Generator(device).manual_seed(0)))


@pytest.mark.cuda
def test_a_seed_given_before_cuda_has_started():
    script = """
import torch, paddle_rng as pr
torch.manual_seed(5)
print(torch.ops.paddle_rng.randint(0, 10**9, [3], device="cuda").tolist())
"""
    torch.manual_seed(5)
    assert run_python("-c", script).strip() == str(pr.randint(0, 10**9, 3, device="cuda").tolist())


@pytest.mark.parametrize("kind", slow_except(STATEFUL_SOURCES, "pr.seed", "Generator portable"))
def test_resuming_in_a_new_process(kind, device, tmp_path):
    r, x = Source(kind, device), torch.empty(501, device=device)
    pr.set_random_seed_generator(name := new_name(), 3)
    r(x), pr.seed_tensor(0, True, name)
    torch.save({"model": r.state_dict(), "rng": pr.get_rng_state()}, tmp_path / "run.pt")
    script = f"""
import torch, paddle_rng as pr, support
saved = torch.load({str(tmp_path / "run.pt")!r}, weights_only=True, map_location={device!r})
r = support.Source({"Generator" if r.generator else "seed"!r}, {device!r})
r.load_state_dict(saved["model"])
pr.set_rng_state(saved["rng"])
values = pr.gaussian(3, device={device!r}, generator=r.generator)
print(values.tolist(), pr.seed_tensor(0, True, {name!r}).item())
"""
    expected = f"{r(x[:3]).tolist()} {pr.seed_tensor(0, True, name).item()}"
    assert run_python("-c", script).strip() == expected


@pytest.mark.parametrize("kind", ["torch", "pr.seed", "pr.seed portable"])
def test_fork_rng(kind, device):
    r, x = Source(kind, device), torch.empty(3, device=device)
    pr.set_random_seed_generator(name := new_name(), 3)
    r(x)
    with pytest.raises(KeyError), pr.fork_rng():
        inside = r(x), pr.seed_tensor(0, True, name)
        pr.seed(9, "paddle_cpu")
        raise KeyError
    torch.testing.assert_close((r(x), pr.seed_tensor(0, True, name)), inside, rtol=0, atol=0)


def test_copies_of_a_generator_are_independent_and_whole(device):
    generator = pr.Generator(1, "paddle_gpu", "T4", device)
    pr.uniform(5, generator=generator)
    state_dict = generator.state_dict()
    copies = [copy.deepcopy(generator), through_a_file(generator, weights_only=False)]
    copies += [pr.Generator(0, device=device).set_state(through_a_file(generator.get_state()))]
    expected = pr.uniform(99_999, generator=generator)
    copies += [pr.Generator(0)]
    copies[-1].load_state_dict(through_a_file(state_dict))
    for other in copies:
        same(pr.uniform(99_999, generator=other), expected)


def test_a_state_from_the_future_says_so():
    state = pr.Generator(1).get_state()
    state[1] += 1
    with pytest.raises(ValueError, match="newer paddle_rng"):
        pr.Generator(1).set_state(state)


def test_named_generators(device):
    generator = pr.set_random_seed_generator(name := new_name(), 5)
    assert pr.get_random_seed_generator(name) is generator.to(device)
    generator.state = generator.state.to(device)
    with pytest.raises(ValueError, match="already exists"):
        pr.set_random_seed_generator(name, 6)
    words = pr.Generator(5)
    for _ in range(2):
        pr.seed(1)
        assert pr.seed_tensor(9, True, name).item() % 2**32 == words.random64() % 2**32
    assert generator.random64() == words.random64()


def test_the_seed_operator_skips_zero():
    generator, words = pr.set_random_seed_generator(name := new_name(), 5), pr.Generator(5)
    generator.random64(), words.random64(), words.random64()
    generator.state[4 + 1] = 0  # The next word of the engine.
    assert pr.seed_tensor(0, True, name).item() % 2**32 == words.random64() % 2**32


@pytest.mark.cuda
def test_torchs_seed_reaches_a_draw_that_is_the_first_use_of_cuda():
    script = "import torch, paddle_rng as pr; torch.manual_seed(3); "
    script += "print(pr.randint(0, 2**60, (), device='cuda').item())"
    torch.cuda.init()
    torch.manual_seed(3)
    assert int(run_python("-c", script)) == pr.randint(0, 2**60, (), device="cuda").item()


def test_a_state_from_before_the_take_over_keeps_the_devices_together(device):
    state = pr.get_rng_state()
    pr.take_over_torch()
    expected = torch.rand(3)
    pr.set_rng_state(state)
    assert pr.get_rng_state()["follows_cpu"]
    same(torch.rand(3, device=device), expected)
    pr.release_torch()
    assert not pr.get_rng_state()["follows_cpu"]


def test_fork_rng_keeps_a_take_over_but_undoes_follow_torch():
    with pr.fork_rng():
        pr.take_over_torch()
    assert pr.get_rng_state()["follows_cpu"]
    pr.follow_torch()
    with pr.fork_rng():
        pr.follow_torch("cpu")
    assert not pr.get_rng_state()["follows_cpu"]


def test_a_state_under_the_take_over_always_holds_the_seeds_of_loaders():
    pr.take_over_torch()
    pr.follow_torch()
    pr.seed(0)
    state, expected = pr.get_rng_state(), torch.empty(3, dtype=torch.int64).random_()
    pr.set_rng_state(state)
    same(torch.empty(3, dtype=torch.int64).random_(), expected)
