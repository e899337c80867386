"""One source among CUDA streams: torch's, other libraries', and those with part of a card."""

import contextlib
import ctypes

import pytest
import torch
from support import Source, run_python, same

import paddle_rng as pr

pytestmark = pytest.mark.cuda
SHARED = ["pr.seed", "Generator", "Generator portable"]


@pytest.mark.parametrize("kind", ["pr.seed", "Generator portable"])
def test_draws_keep_their_order_across_cuda_streams(kind):
    r, like = Source(kind, "cuda"), torch.empty(9, device="cuda")
    slow, fast = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(slow):
        torch.cuda._sleep(10**8)
        first = r(like)
    with torch.cuda.stream(fast):
        second = r(like)
    torch.cuda.synchronize()
    r.reseed()
    same(first, r(like))
    same(second, r(like))


def test_work_goes_to_the_current_stream():
    x = torch.zeros(999, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert pr.poisson(x.fill_(1000)).min().item() > 0


@contextlib.contextmanager
def on_external_stream():
    """It is destroyed on exit, which does not wait for its work."""
    driver, handle, non_blocking = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), 1
    torch.cuda.synchronize()
    assert driver.cuStreamCreate(ctypes.byref(handle), non_blocking) == 0
    with torch.cuda.stream(torch.cuda.ExternalStream(handle.value)):
        yield
    assert driver.cuStreamDestroy_v2(handle) == 0


@contextlib.contextmanager
def on_part_of_the_card():
    torch.cuda.synchronize()
    context = torch.cuda.GreenContext.create(num_sms=16, device_id=0)
    with torch.cuda.stream(context.Stream()):
        yield
    torch.cuda.synchronize()


@pytest.mark.parametrize("kind", SHARED)
@pytest.mark.parametrize("elsewhere", [on_external_stream, on_part_of_the_card])
def test_a_draw_after_its_predecessors_stream_is_gone(elsewhere, kind):
    r, outs = Source(kind, "cuda"), torch.empty(3, 999, device="cuda")
    pr.normal_(outs[0], **r.kwargs())
    with elsewhere():
        torch.cuda._sleep(10**8)
        pr.normal_(outs[1], **r.kwargs())
    pr.normal_(outs[2], **r.kwargs())
    torch.cuda.synchronize()
    r.reseed()
    same(outs, torch.stack([r(out) for out in outs]))


def test_tokens_of_a_few_long_rows_on_part_of_the_card():
    logits = pr.gaussian((20, 70_000), key=pr.key(1))
    on_cuda, key = logits.cuda(), pr.key(2, "cuda")
    with on_part_of_the_card():
        tokens = pr.categorical(on_cuda, key=key).cpu()
    same(tokens, pr.categorical(logits, key=key.cpu()))


@pytest.mark.parametrize("is_external", [False, True])
def test_freeing_a_generator_while_another_stream_draws(is_external):
    expected = pr.gaussian(999, generator=pr.Generator(1, device="cuda"))
    generator, out = pr.Generator(1, device="cuda"), torch.zeros(999, device="cuda")
    like = torch.zeros_like(generator.state)
    torch.cuda.synchronize()
    with on_external_stream() if is_external else torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        pr.normal_(out, generator=generator)
    del generator
    bystanders = [torch.zeros_like(like) for _ in range(50)]
    torch.cuda.synchronize()
    same(out, expected)
    assert not torch.stack(bystanders).any()


def test_paddles_shuffle_on_part_of_the_card():
    """In a process of its own, as torch would keep memory of the stream's after it is gone."""
    script = """
import paddle_rng as pr, support
from sources import test_cuda_streams
with test_cuda_streams.on_part_of_the_card():
    for n in 10**4, 10**5, 10**6:
        support.same(pr.randperm(n, seed=3, device="cuda"), pr.randperm(n, seed=3))
print("equal")
"""
    assert run_python("-c", script) == "equal\n"
