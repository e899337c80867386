"""Seeding, saving and restoring by torch's own functions, whatever the source in force."""

import contextlib
import functools
import pickle
import threading

import pytest
import torch
import torch.nn.functional as F
from support import run_python, same, through_a_file
from torch import get_rng_state, manual_seed, set_rng_state  # As a library has them, early.
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import paddle_rng as pr

pytestmark = pytest.mark.every_torch

GLOBAL = ["torch", "portable", "paddle", "paddle_cpu"]
BLOCKS = ["use", "use paddle", "use torch.Generator", "use key", "per_sample"]
every_source = pytest.mark.parametrize("source", GLOBAL + BLOCKS)


@pytest.fixture(autouse=True)
def _taken_over():
    pr.take_over_torch()


def in_force(source, device="cpu", seed=1):
    if source in GLOBAL[1:]:
        pr.seed(seed, source)
    blocks = {
        "use": lambda: pr.use(pr.Generator(seed, "portable", device=device)),
        "use paddle": lambda: pr.use(pr.Generator(seed, device=device)),
        "use torch.Generator": lambda: pr.use(torch.Generator(device).manual_seed(seed)),
        "use key": lambda: pr.use(pr.key(seed)),
        "per_sample": lambda: pr.per_sample(pr.key(seed), [4, 9]),
    }
    return blocks.get(source, contextlib.nullcontext)()


def draws(device="cpu"):
    return torch.cat([torch.rand(2, 5, device=device).cpu(), torch.randn(2, 701)], 1)


@every_source
def test_a_seed_pairs_an_image_with_its_label(source, device):
    def after(seed):
        manual_seed(seed)
        return draws(device)

    with in_force(source, device):
        first = after(5)
        assert not torch.equal(after(6), first)
        same(after(5), first)


@pytest.mark.parametrize("stream", GLOBAL[1:])
@pytest.mark.parametrize("seed", [5, -1, 2**63 + 5])
def test_seeding_keeps_the_stream(stream, seed, device):
    pr.seed(seed, stream)
    expected = draws(device)
    pr.seed(0, stream)
    assert manual_seed(seed) is torch.default_generator
    same(draws(device), expected)
    pr.seed(0, stream)
    with pr.use(pr.Generator(seed, stream)):
        expected = draws(device)
    with pr.use(pr.Generator(0, stream)):
        manual_seed(seed)
        same(draws(device), expected)


def test_seeding_per_sample_keeps_its_ids_and_leaves_the_global_source():
    pr.seed(1)
    with pr.per_sample(pr.key(5), [9]):
        expected = torch.rand(1, 3)
    with in_force("per_sample"):
        manual_seed(5)
        same(torch.rand(2, 3)[1:], expected)
    same(torch.rand(3), pr.uniform(3, generator=pr.Generator(1)))


@every_source
def test_a_state_in_a_file_resumes_a_source_that_started_elsewhere(source, device):
    with in_force(source, device):
        draws(device)
        state, expected = through_a_file(get_rng_state()), draws(device)
    manual_seed(3)
    with in_force(source, device, seed=2):
        set_rng_state(state)
        same(draws(device), expected)


@every_source
def test_a_torch_generator_that_copies_the_state_gets_new_numbers_after_each_draw(source):
    def from_copy():
        draws()
        return torch.rand(3, generator=torch.Generator().set_state(get_rng_state())).tolist()

    with in_force(source):
        assert from_copy() != from_copy()


@every_source
def test_a_fork_leaves_torchs_own_generator_as_it_was(source):
    before = torch.default_generator.get_state()
    with in_force(source), torch.random.fork_rng([]):
        manual_seed(5)
    same(torch.default_generator.get_state(), before)


@every_source
def test_a_private_stream_that_is_swapped_in_moves_on(source):
    def from_private():
        with torch.random.fork_rng([]):
            set_rng_state(private.get_state())
            values = draws()
            private.set_state(get_rng_state())
        return values

    private = torch.Generator().manual_seed(5)
    with in_force(source):
        assert not torch.equal(from_private(), from_private())


@every_source
def test_a_state_from_stock_torch_gives_draws_of_its_own_each_time(source):
    def after(state):
        set_rng_state(state)
        return draws()

    generator = torch.Generator().manual_seed(5)
    fresh = generator.get_state()
    torch.rand(3, generator=generator)
    with in_force(source):
        first, later = after(fresh), after(generator.get_state())
        assert not torch.equal(first, later)
        same(after(generator.get_state()), later)
        manual_seed(5)
        same(draws(), first)


def test_a_state_from_stock_torch_does_not_undo_our_own_that_was_saved_with_it():
    pr.seed(1)
    draws()
    ours, torchs, expected = pr.get_rng_state(), torch.default_generator.get_state(), draws()
    manual_seed(9)
    pr.set_rng_state(ours)
    set_rng_state(torchs)
    same(draws(), expected)


@every_source
@pytest.mark.parametrize(
    "bad", [None, torch.zeros(5056), torch.zeros(5056).byte(), torch.zeros(7).byte()], ids=range(4)
)
def test_a_bad_state_gets_torchs_error_and_moves_nothing(bad, source):
    with pytest.raises((TypeError, RuntimeError)) as stock:
        torch.Generator().set_state(bad)
    with in_force(source):
        with torch.random.fork_rng([]):
            expected = draws()
        with pytest.raises(stock.type):
            set_rng_state(bad)
        same(draws(), expected)


def test_a_thread_that_seeds_does_not_reach_another_threads_block():
    with in_force("use"):
        expected = draws()
    with in_force("use"):
        (thread := threading.Thread(target=manual_seed, args=(5,))).start()
        thread.join()
        same(draws(), expected)


def test_programs_see_torchs_true_generator_and_a_release_ends_the_reach():
    assert torch.random.default_generator is torch.default_generator
    assert pickle.loads(pickle.dumps(torch.random)) is torch.random  # cloudpickle sends modules.
    pr.seed(1)
    pr.release_torch()
    manual_seed(5)
    same(pr.uniform(3), pr.uniform(3, generator=pr.Generator(1)))
    assert vars(torch.random)["default_generator"] is torch.default_generator


class LibraryCheckpoint(torch.autograd.Function):
    """As Megatron, DeepSpeed and gradient caching do it: with torch's states, and nothing else."""

    @staticmethod
    def forward(context, function, x):
        context.function, context.x = function, x.detach().requires_grad_()
        context.states = get_rng_state(), x.is_cuda and torch.cuda.get_rng_state()
        return function(x)

    @staticmethod
    def backward(context, gradient):
        with torch.random.fork_rng([0] * gradient.is_cuda), torch.enable_grad():
            set_rng_state(context.states[0])
            if gradient.is_cuda:
                torch.cuda.set_rng_state(context.states[1])
            y = context.function(context.x)
        return None, *torch.autograd.grad(y, context.x, gradient)


@every_source
@pytest.mark.parametrize("is_backward_inside", [False, True])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_librarys_own_checkpoint(is_nested, source, is_backward_inside, device):
    def recomputed(function, x):
        inner = functools.partial(LibraryCheckpoint.apply, function)
        return checkpoint(inner, x, use_reentrant=True) if is_nested else inner(x)

    def step(call):
        manual_seed(0)
        x = torch.ones(2, 64, device=device, requires_grad=True)
        with contextlib.ExitStack() as block:
            block.enter_context(in_force(source, device))
            y = call(F.dropout, F.dropout(call(F.dropout, x), 0.1))
            if not is_backward_inside:
                block.close()
            y.sum().backward()
            return x.grad.cpu(), draws(device)

    torch.testing.assert_close(step(recomputed), step(lambda f, x: f(x)))


@pytest.mark.parametrize("stream", [None, "portable"])
def test_a_copy_of_a_blocks_state_is_refused_rather_than_given_the_global_source(stream):
    if stream:
        pr.seed(0, stream)
    with in_force("per_sample"):
        y = LibraryCheckpoint.apply(F.dropout, torch.ones(2, 9, requires_grad=True))
    y.grad_fn.states = y.grad_fn.states[0].clone(), None
    with pytest.raises(RuntimeError, match=r"inside pr\.per_sample"):
        y.sum().backward()


@every_source
def test_a_librarys_recomputation_may_set_a_copy_of_a_state(source, device):
    def layer(x):
        set_rng_state(get_rng_state().clone())
        manual_seed(0)
        copied = torch.Generator().set_state(get_rng_state())
        return F.dropout(x) * torch.rand(2, 64, generator=copied).to(device)

    x = torch.ones(2, 64, device=device, requires_grad=True)
    with in_force(source, device):
        y = LibraryCheckpoint.apply(layer, x)
    y.sum().backward()
    same(x.grad, y)


@every_source
def test_a_recomputation_may_stop_early_inside_forks(source, device):
    def layer(x):
        with torch.random.fork_rng([0] * x.is_cuda), torch.random.fork_rng([0] * x.is_cuda):
            return F.dropout(x) + torch.rand_like(x) / 2

    x = torch.ones(2, 64, device=device, requires_grad=True)
    with in_force(source, device):
        y = checkpoint(layer, x, use_reentrant=False)
    y.sum().backward()
    same(x.grad, 2.0 * (y > 1))


@pytest.mark.parametrize("source", ["torch", "portable"])
def test_a_worker_that_a_recomputation_forks_is_not_on_its_tape(source):
    def layer(x):
        (loaded,) = DataLoader([3.0], num_workers=1, multiprocessing_context="fork")
        return F.dropout(x) * loaded.float()

    x = torch.ones(64, requires_grad=True)
    with in_force(source):
        y = checkpoint(layer, x, use_reentrant=False)
    y.sum().backward()
    same(x.grad, y)


def test_a_hook_may_draw_from_a_torch_generator(device):
    def generator():
        return torch.Generator(device).manual_seed(3)

    x = torch.ones(5, device=device, requires_grad=True)
    x.register_hook(lambda g: g * torch.randn(5, device=device, generator=generator()))
    x.sum().backward()
    same(x.grad, torch.randn(5, device=device, generator=generator()))


def _noise(_):
    return torch.rand(3)


@pytest.mark.parametrize("stream", ["portable", "paddle"])
def test_workers_follow_their_loaders_generator(stream):
    def batches(rank):
        pr.seed(0, stream)
        options = {"num_workers": 2, "collate_fn": _noise, "multiprocessing_context": "fork"}
        loader = DataLoader(range(2), generator=torch.Generator().manual_seed(rank), **options)
        return [tuple(batch.tolist()) for batch in loader]

    assert batches(0) == batches(0)
    assert len({*batches(0), *batches(1)}) == 4


WORKERS = """
import torch, paddle_rng as pr
pr.seed(1)
pr.take_over_torch()
for seed in None, 1:
    seed and pr.seed(seed)
    noise = lambda indices: (indices, torch.rand(1).item())
    print(*torch.utils.data.DataLoader(
        range(4), shuffle=True, num_workers=2, collate_fn=noise, multiprocessing_context="fork"))
"""


def test_workers_repeat_after_pr_seed_alone():
    assert (
        len({*run_python("-c", WORKERS).splitlines(), *run_python("-c", WORKERS).splitlines()}) == 1
    )


def test_a_seeded_checkpoint_of_a_differentiable_draw_in_per_sample():
    def layer(x):
        before = pr.gamma(x)
        manual_seed(5)
        return before * pr.gamma(x)

    def gradient(call):
        x = torch.full((2, 8), 2.0, requires_grad=True)
        with in_force("per_sample"):
            y = call(layer, x)
            manual_seed(6)
        return torch.autograd.grad(y.sum(), x)[0]

    same(
        gradient(lambda f, x: pr.checkpoint(f, x, use_reentrant=False)), gradient(lambda f, x: f(x))
    )


THREADS = """
import os, threading, time, torch, paddle_rng as pr
from concurrent.futures import ThreadPoolExecutor
from torch.nn.functional import scaled_dot_product_attention as attend
errors = []
threading.excepthook = errors.append
def work():
    x, lstm = torch.ones(1, 2, 50, 8), torch.nn.LSTM(8, 8, 3, dropout=0.5)
    while True:
        attend(x, x, x, dropout_p=0.5), attend(x, x, x), lstm(x[0])
        torch.empty(20000).cauchy_(), torch._standard_gamma(x), torch.randperm(9)
def seeded():
    return torch.rand(3, generator=torch.Generator().manual_seed(1))
stock = seeded()
with ThreadPoolExecutor(3) as pool:
    list(pool.map(pr.take_over_torch, ['exact'] * 3))
assert not torch.equal(seeded(), stock)
for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
for round in range(40):
    time.sleep(0.01)
    pr.take_over_torch(["exact", "torch"][round % 2])
    assert not torch.equal(seeded(), stock)
    pr.release_torch()
    assert torch.equal(seeded(), stock)
print(errors, flush=True)
os._exit(0)
"""


@pytest.mark.slow
def test_taking_over_and_releasing_beside_threads():
    assert run_python("-c", THREADS) == "[]\n"


@pytest.mark.cuda
def test_functions_of_cuda_that_were_imported_beforehand_reach_the_source():
    pr.release_torch()
    from torch.cuda import manual_seed, seed

    pr.take_over_torch()
    pr.seed(1, "portable")
    manual_seed(5)
    same(torch.rand(3, device="cuda"), pr.uniform(3, generator=pr.Generator(5, "portable")))
    manual_seed(5), seed()
    assert not torch.equal(torch.rand(3), pr.uniform(3, generator=pr.Generator(5, "portable")))
