"""When a block of pr.use or pr.per_sample is in force, and what it refers to."""

import asyncio
import contextlib
import contextvars
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from support import run_python, same, slow
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr
from sources.test_blocks import BLOCKS, KEY, ForeignCheckpoint, keys_of

pytestmark = pytest.mark.every_torch
each_block = pytest.mark.parametrize("block", BLOCKS)


def noise_of(sample, place=0):
    return pr.gaussian((1, 2), key=keys_of([sample], place))


def is_outside_blocks():
    torch.manual_seed(0)
    expected = pr.gaussian((3, 2), generator=torch.Generator().manual_seed(0))
    return torch.equal(pr.gaussian((3, 2)), expected)


def in_a_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


@pytest.mark.parametrize("is_routed", [False, True])
def test_each_asyncio_task_has_its_own_blocks(is_routed):
    async def request(sample):
        drawn = []
        with pr.per_sample(KEY, [sample]):
            for _ in range(3):
                await asyncio.sleep(0)
                drawn.append(torch.randn(1, 2) if is_routed else pr.gaussian((1, 2)))
        return torch.cat(drawn)

    async def bystander():
        await asyncio.sleep(0)
        return is_outside_blocks()

    async def serve():
        return await asyncio.gather(request(1), request(2), bystander())

    if is_routed:
        pr.take_over_torch()
    *results, is_untouched = asyncio.run(serve())
    assert is_untouched
    for sample, result in enumerate(results, 1):
        same(result, torch.cat([noise_of(sample, place) for place in range(3)]))


def test_work_that_a_task_starts_is_in_its_block_until_that_ends():
    async def draw():
        return pr.gaussian((1, 2))

    async def late():
        return is_outside_blocks()

    async def request():
        with pr.per_sample(KEY, [1]):
            same(await asyncio.create_task(draw()), noise_of(1, 0))
            same(await asyncio.to_thread(pr.gaussian, (1, 2)), noise_of(1, 1))
            assert in_a_thread(is_outside_blocks)
            task = asyncio.create_task(late())
        assert await task

    asyncio.run(request())


def test_tasks_may_share_one_block_object():
    block = pr.per_sample(KEY, [1])

    async def request(pauses):
        with block:
            for _ in range(pauses):
                await asyncio.sleep(0)
            inside = pr.gaussian((1, 2))
        return inside, is_outside_blocks()

    async def serve():
        return await asyncio.gather(request(1), request(3), request(2))

    for inside, is_outside_afterwards in asyncio.run(serve()):
        same(inside, noise_of(1))
        assert is_outside_afterwards


def test_blocks_that_have_ended_do_not_pile_up_under_overlapping_tasks():
    context, earlier = contextvars.copy_context(), contextlib.nullcontext()
    for _ in range(50):
        context.run((block := BLOCKS["per_sample"]()).__enter__)
        earlier.__exit__(None, None, None)
        context, earlier = context.copy(), block
    earlier.__exit__(None, None, None)
    assert [len(value) for name, value in context.items() if "paddle_rng" in name.name] == [2]


@pytest.mark.parametrize("stepping", ["a task for each step", "a thread for each step"])
def test_a_generator_keeps_its_block_wherever_its_steps_run(stepping):
    @contextlib.contextmanager
    def request_of(sample):
        with pr.per_sample(KEY, [sample]):
            yield

    def steps(sample):
        with request_of(sample):
            for _ in range(3):
                yield pr.gaussian((1, 2))

    async def async_steps(sample):
        with pr.per_sample(KEY, [sample]):
            for _ in range(3):
                yield pr.gaussian((1, 2))

    async def request(sample):
        if "thread" in stepping:
            stream = steps(sample)
            return [await asyncio.to_thread(next, stream, None) for _ in range(4)]
        stream = async_steps(sample)
        return [await asyncio.ensure_future(anext(stream, None)) for _ in range(4)]

    async def serve():
        return await asyncio.gather(request(1), request(2))

    for sample, drawn in enumerate(asyncio.run(serve()), 1):
        same(torch.cat(drawn[:3]), torch.cat([noise_of(sample, place) for place in range(3)]))


COLLECTED = """
import decimal, paddle_rng as pr

def stream():
    with pr.use(generator):
        yield

decimal.getcontext()  # A second context variable.
generator = pr.Generator(1)
for round in range(20_000):
    next((cycle := [stream()])[0])
    cycle.append(cycle)
    for _ in range(round * 7 % 19):
        (cycle := []).append(cycle)
print("alive")
"""


def test_the_garbage_collector_may_end_a_block_at_any_moment():
    assert run_python("-c", COLLECTED) == "alive\n"


def tokens(block):
    with block:
        while True:
            yield pr.gaussian((3, 2))


@each_block
def test_a_block_that_another_thread_ends_has_ended(block):
    next(stream := tokens(BLOCKS[block]()))
    assert not is_outside_blocks()
    in_a_thread(stream.close)
    assert is_outside_blocks()
    y = ForeignCheckpoint.apply(pr.dropout, x := torch.ones(9, requires_grad=True))
    same(torch.autograd.grad(y.sum(), x)[0], y.detach())


def test_a_thread_that_ends_anothers_block_keeps_its_own():
    def close():
        with pr.per_sample(KEY, [2]):
            stream.close()
            return pr.gaussian((1, 2))

    next(stream := tokens(BLOCKS["per_sample"]()))
    same(in_a_thread(close), noise_of(2))


def test_blocks_that_do_not_nest_are_refused_and_still_end():
    with pytest.raises(RuntimeError, match="do not yield inside a block"), BLOCKS["Generator"]():
        next(stream := tokens(BLOCKS["per_sample"]()))
    stream.close()
    assert is_outside_blocks()


FORKING = """
import os, signal, sys, threading
import paddle_rng as pr

def enter_blocks():
    while not is_done:
        with pr.use(generator):
            pr.gaussian(3)

sys.setswitchinterval(1e-4)
is_done, generator, status = False, pr.Generator(1, "portable"), 0
(thread := threading.Thread(target=enter_blocks)).start()
for _ in range(int(sys.argv[1])):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        with pr.per_sample(pr.key(0), [1]), pr.use(generator):
            pr.gaussian(3)
            os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        break
is_done = True
print(status)
"""


@pytest.mark.parametrize("forks", [200, slow(2000)])
def test_a_child_that_is_forked_while_a_thread_enters_blocks_can_enter_one(forks):
    assert run_python("-c", FORKING, forks) == "0\n"


@pytest.mark.parametrize("later_blocks", [4096, 20_000])
def test_a_lost_block_is_refused_however_many_come_after_it(later_blocks):
    def run():
        x = torch.ones(3, 9, requires_grad=True)
        before = ForeignCheckpoint.apply(pr.dropout, x)
        with block:
            lost = ForeignCheckpoint.apply(pr.dropout, x)
        for _ in range(later_blocks):
            with block:
                x.neg()
            x.neg()
        after = ForeignCheckpoint.apply(pr.dropout, x)
        with pytest.raises(RuntimeError, match=r"inside pr\.per_sample or pr\.use"):
            lost.sum().backward()
        for outside in before, after:
            same(torch.autograd.grad(outside.sum(), x)[0], outside.detach())

    block = BLOCKS["per_sample"]()
    pr.take_over_torch()
    in_a_thread(run)  # One that has had no block yet.


def test_a_block_is_known_to_be_lost_in_a_thread_that_its_task_has_lent_it_to():
    async def request():
        with BLOCKS["per_sample"]():
            return await asyncio.to_thread(ForeignCheckpoint.apply, pr.dropout, x)

    x = torch.ones(3, 9, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"inside pr\.per_sample or pr\.use"):
        asyncio.run(request()).sum().backward()


def test_per_sample_in_a_checkpoint_whose_passes_draw_differently():
    def layer(x):
        if not cache:
            with torch.random.fork_rng(devices=[]):
                cache.append(torch.randn(8))
        return F.dropout(x * cache[0], 0.5)

    pr.take_over_torch()
    cache, x = [], torch.ones(1, 8, requires_grad=True)
    with pr.per_sample(KEY, [1]):
        y = checkpoint(layer, x, use_reentrant=False)
    same(torch.autograd.grad(y.sum(), x)[0], y.detach())


@pytest.mark.cuda
@pytest.mark.parametrize("is_slow", ["the draw's stream", "the ids' stream"])
@pytest.mark.parametrize("enters_there", [False, True])
def test_ids_on_the_gpu_with_a_draw_on_a_side_stream(enters_there, is_slow):
    def dropped(ids):
        torch.cuda.synchronize()
        if is_slow == "the ids' stream":
            torch.cuda._sleep(200_000_000)
        block = pr.per_sample(KEY, ids)
        with torch.cuda.stream(side if enters_there else None), block, torch.cuda.stream(side):
            if is_slow == "the draw's stream":
                torch.cuda._sleep(200_000_000)
            result = pr.dropout(x, 0.5)
        del block
        later_work = [torch.full((4,), 99, device="cuda") for _ in range(20)]
        torch.cuda.synchronize()
        del later_work
        return result

    x, side = torch.ones(4, 64, device="cuda"), torch.cuda.Stream()
    for first in range(3):
        ids = torch.arange(first, first + 4)
        expected = pr.dropout(x, 0.5, key=keys_of(ids.tolist(), 0))
        same(dropped(ids), expected)
        same(dropped(ids.cuda()), expected)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_use_follows_its_generator_to_another_stream_and_device(is_compiled, device):
    def draw():
        return pr.uniform(4)

    torch.compiler.reset()
    draw = torch.compile(draw, backend="aot_eager", fullgraph=True) if is_compiled else draw
    generator, other = pr.Generator(1), pr.Generator(2, "portable")
    with pr.use(generator):
        same(draw(), pr.uniform(4, generator=pr.Generator(1)))
        generator.set_state(other.get_state())
        same(draw(), pr.uniform(4, generator=other))
        generator.to(device)
        same(draw(), pr.uniform(4, generator=other))
    same(generator.get_state(), other.get_state())


def test_a_block_that_has_ended_lets_go_of_its_generator():
    with pr.use(generator := pr.Generator(1)):
        pr.gaussian(3)
    reference = weakref.ref(generator)
    del generator
    gc.collect()
    assert reference() is None


@each_block
def test_fork_rng_leaves_no_trace_in_a_block(block, device):
    def draws(detour):
        with BLOCKS[block]():
            first = pr.uniform((3, 4), device=device)
            detour()
            return torch.stack([first, pr.uniform((3, 4), device=device)])

    def forked():
        with pr.fork_rng():
            inside.append(pr.uniform((3, 4), device=device))

    inside, expected = [], draws(lambda: None)
    same(draws(forked), expected)
    same(inside[0], expected[1])


def test_fork_rng_undoes_a_change_of_the_used_generators_stream(device):
    generator = pr.Generator(1, "paddle_gpu", "T4", device)
    before = generator.get_state()
    with pr.use(generator), pr.fork_rng():
        generator.set_state(pr.Generator(2, "portable").get_state())
    same(generator.get_state(), before)


@each_block
@pytest.mark.parametrize("reentrant", [False, True])
def test_fork_rng_inside_a_checkpoint_in_a_block(block, reentrant):
    def layer(x):
        with pr.fork_rng():
            x = x * pr.gaussian(x.shape)
        return x * pr.gaussian(x.shape)

    def run(wrap):
        x = torch.ones(3, 4, requires_grad=True)
        with BLOCKS[block]():
            wrap(layer, x).sum().backward()
            return torch.stack([x.grad, pr.gaussian(x.shape)])

    same(run(lambda f, x: checkpoint(f, x, use_reentrant=reentrant)), run(lambda f, x: f(x)))


def test_threads_that_share_a_source_each_get_a_right_gradient():
    def step(_):
        x = torch.ones(64, requires_grad=True)
        y = pr.checkpoint(lambda x: x * pr.gaussian(64), x, use_reentrant=False)
        barrier.wait()
        return torch.equal(torch.autograd.grad(y.sum(), x)[0], y)

    pr.seed(1, "portable")
    barrier = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(step, range(200)))


def test_a_thread_that_was_lent_a_block_is_outside_it_afterwards():
    def step():
        x = torch.ones(9, requires_grad=True)
        y = checkpoint(pr.dropout, x, use_reentrant=True)
        y.sum().backward()
        same(x.grad, y.detach())

    with ThreadPoolExecutor(1) as pool:
        with BLOCKS["Generator"]():
            pool.submit(contextvars.copy_context().run, pr.gaussian, 3).result()
        pool.submit(step).result()


@each_block
def test_a_checkpointed_function_that_lends_its_block_to_a_thread_is_refused(block):
    def function(x):
        return x * in_a_thread(contextvars.copy_context().run, pr.gaussian, x.shape)

    with BLOCKS[block]():
        y = checkpoint(function, torch.ones(3, 4, requires_grad=True), use_reentrant=False)
    with pytest.raises(RuntimeError, match="drew in another thread"):
        y.sum().backward()


def test_a_recomputation_has_the_stream_of_its_forward_pass():
    pr.take_over_torch()
    x = torch.ones(9, requires_grad=True)
    with pr.use(generator := pr.Generator(1)):
        y = checkpoint(lambda x: torch.normal(x.detach(), 1.0) * x, x, use_reentrant=False)
    generator.set_state(pr.Generator(2, "portable").get_state())
    same(torch.autograd.grad(y.sum(), x)[0], y.detach())


def test_use_keeps_its_generators_own_state_through_a_functional_call():
    model = pr.nn.GaussianNoise()
    model.own, twin = pr.Generator(0), pr.Generator(1)
    with pr.use(model.own):
        model.own.manual_seed(1)
        torch.func.functional_call(model, {"own.state": twin.state.clone()}, torch.zeros(3))
        pr.gaussian(3)
    pr.gaussian(3, generator=twin), pr.gaussian(3, generator=twin)
    same(model.own.get_state(), twin.get_state())
