"""A GPU shares the CPU's sequence, until the program or a second thread sets it apart."""

import queue
import threading
import time

import pytest
import torch
import torch.nn.functional as F
from support import run_python, same, through_a_file
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def _taken_over():
    torch.cuda.init()
    pr.take_over_torch()


def draw(device="cuda"):
    return tuple(torch.rand(4, device=device).tolist())


def run(device):
    torch.manual_seed(0)
    return [draw("cpu"), draw(device), draw("cpu"), draw(device), draw(device)]


def in_thread(function):
    results = []
    (thread := threading.Thread(target=lambda: results.append(function()))).start()
    thread.join()
    return results[0]


def test_devices_agree_on_the_numbers_of_following_the_cpu():
    on_gpu, on_cpu, in_another = run("cuda"), run("cpu"), in_thread(lambda: run("cuda"))
    pr.release_torch()
    torch.manual_seed(0)
    assert on_gpu == on_cpu == in_another == [tuple(pr.uniform(4).tolist()) for _ in range(5)]


@pytest.mark.parametrize("seed", [0, 42])
def test_a_state_that_was_saved_on_the_cpu_resumes_on_the_gpu(seed):
    run("cpu")
    state, expected = torch.default_generator.get_state(), draw("cpu")
    torch.manual_seed(seed)
    draw()
    torch.set_rng_state(state)
    assert draw() == expected


UNSEEDED = """
import torch, paddle_rng as pr
torch.ones(1, device="cuda")
pr.take_over_torch()
torch.set_rng_state(torch.Generator().manual_seed(5).get_state())
on_gpu = torch.rand(4, device="cuda").cpu()
print(torch.equal(on_gpu, torch.rand(4, generator=torch.manual_seed(5))))
"""


def test_it_resumes_in_a_process_that_never_seeds():
    assert run_python("-c", UNSEEDED) == "True\n"


def test_the_gpus_state_alone_replays_and_then_the_gpu_rejoins():
    whole = run("cpu")
    torch.manual_seed(0)
    draw("cpu")
    state, first = torch.cuda.get_rng_state(), [draw(), draw()]
    with torch.random.fork_rng([]):
        draw("cpu")
    torch.cuda.set_rng_state(state)
    assert [draw(), draw(), draw()] == [*first, whole[3]]


def test_devices_agree_across_a_fork():
    def forked(device):
        torch.manual_seed(0)
        with torch.random.fork_rng([0]):
            inside = [draw(device), draw(device)]
        return inside, draw("cpu"), draw(device), draw(device)

    assert forked("cuda") == forked("cpu")


@pytest.mark.parametrize("source", [None, "portable", "paddle"])
def test_ranks_that_seed_their_gpus_apart_differ_and_repeat(source):
    def rank(seed):
        if source:
            pr.seed(0, source)
        torch.manual_seed(0)
        torch.cuda.manual_seed(seed)
        return draw(), draw()

    assert rank(100) == rank(100) != rank(101)


def test_ranks_keep_equal_draws_on_the_cpu_though_one_has_the_cpus_seed_for_its_gpu():
    def rank(number):
        torch.manual_seed(42)
        torch.cuda.manual_seed(42 + number)
        return draw(), draw(), draw("cpu")

    first, second = rank(0), rank(1)
    assert first[2] == second[2] and len({*first, *second}) == 5


def test_a_gpus_state_from_another_process_does_not_repeat_the_first_draws():
    torch.manual_seed(0)
    first, state = [draw(), draw()], torch.cuda.get_rng_state()
    pr.release_torch()
    torch.manual_seed(0)
    pr.take_over_torch()
    torch.cuda.set_rng_state(state)
    assert draw() not in first


@pytest.mark.parametrize("is_direct", [False, True])
def test_a_tracker_swaps_its_state_in_and_out(is_direct):
    swap = torch.cuda.default_generators[0].set_state if is_direct else torch.cuda.set_rng_state
    whole = run("cpu")
    torch.cuda.manual_seed(2718)
    tracked, inside, outside = torch.cuda.get_rng_state(), [], []
    torch.manual_seed(0)
    for _ in whole:
        outside.append(draw())
        outer = torch.cuda.get_rng_state()
        swap(tracked)
        inside.append(draw())
        tracked = torch.cuda.get_rng_state()
        swap(outer)
    assert outside == whole and len({*inside, *whole}) == 2 * len(whole)


def test_torchs_own_kernels_do_not_set_the_gpu_apart():
    pr.take_over_torch(attention="torch")
    x = torch.ones(1, 2, 64, 16, device="cuda", dtype=torch.bfloat16)
    for extra in 0, 1:  # The second run comes to the first one's positions with other keys.
        expected = run("cpu")[extra:]
        torch.manual_seed(0)
        [draw("cpu") for _ in range(extra)]
        for each in expected:
            F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
            assert draw() == each


def test_a_checkpoint_repeats_torchs_own_kernels_between_ours():
    def layer(x):
        x = F.dropout(x)
        return F.dropout(F.scaled_dot_product_attention(x, x, x, dropout_p=0.5))

    def gradient(call):
        torch.manual_seed(0)
        x = torch.rand(1, 2, 64, 16, device="cuda", requires_grad=True)
        return torch.autograd.grad(call(layer, x).square().sum(), x)[0], draw()

    pr.take_over_torch(attention="torch")
    actual = gradient(lambda f, x: checkpoint(f, x, use_reentrant=False))
    torch.testing.assert_close(actual, gradient(lambda f, x: f(x)))


def test_a_prefetching_thread_leaves_a_run_repeatable():
    def total():
        torch.manual_seed(0)
        batches = queue.Queue(4)
        thread = threading.Thread(target=lambda: [batches.put(torch.rand(999)) for _ in range(200)])
        thread.start()
        masked = [F.dropout(batches.get().cuda()).double().sum().item() for _ in range(200)]
        thread.join()
        return sum(masked)

    assert len({total() for _ in range(4)}) == 1


def test_a_run_with_a_second_thread_resumes_in_a_process_without_one():
    torch.manual_seed(0)
    draw(), in_thread(lambda: draw("cpu")), draw()
    states, expected = through_a_file([torch.get_rng_state(), torch.cuda.get_rng_state()]), draw()
    pr.release_torch()
    torch.manual_seed(0)
    pr.take_over_torch()
    torch.set_rng_state(states[0])
    torch.cuda.set_rng_state(states[1])
    assert draw() == expected


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_beside_a_thread_that_draws(reentrant):
    def augment():
        while not is_done.is_set():
            torch.rand(1000)
            time.sleep(1e-4)

    is_done = threading.Event()
    (thread := threading.Thread(target=augment)).start()
    try:
        for _ in range(200):
            x = torch.ones(64, device="cuda", requires_grad=True)
            (y := checkpoint(F.dropout, x, use_reentrant=reentrant)).sum().backward()
            same(x.grad, y.detach())
    finally:
        is_done.set()
        thread.join()


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_a_compiled_draw_follows_the_gpus_generator(mode):
    def two(function, seed):
        torch.manual_seed(0)
        torch.cuda.manual_seed(seed)
        return [function(torch.ones(64, device="cuda")).tolist() for _ in range(3)]

    compiled = torch.compile(lambda x: F.dropout(x), mode=mode)
    for seed in 0, 100:
        assert two(compiled, seed) == two(F.dropout, seed)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_graph_that_is_captured_by_hand_gives_fresh_numbers_and_follows_a_seed(is_compiled):
    def replays(seed):
        torch.manual_seed(seed)
        return [(graph.replay(), tuple(y.tolist()))[1] for _ in range(3)]

    drop = torch.compile(lambda x: F.dropout(x)) if is_compiled else F.dropout
    drop(x := torch.ones(64, device="cuda"))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = drop(x)
    assert replays(0) == replays(0) and len({*replays(0), *replays(1)}) == 6
    assert run("cuda") == run("cpu")


def test_a_seeded_generator_gives_the_cpus_numbers_from_any_position():
    def next_of(generator):
        return torch.randn(3, device=generator.device, generator=generator).tolist()

    on_cpu, on_gpu = (torch.Generator(device).manual_seed(2**32 - 1) for device in ("cpu", "cuda"))
    expected = [next_of(on_cpu) for _ in range(17000)]
    assert [next_of(on_gpu) for _ in range(200)] == expected[:200]
    for place in 16999, 16384, 16383, 7, 0:
        on_gpu.set_offset(4 * place)
        assert next_of(on_gpu) == expected[place]
    on_gpu.set_offset(2**50)
    assert next_of(on_gpu) not in expected
    assert next_of(on_gpu.manual_seed(2**33 - 1)) not in expected
