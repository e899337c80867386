"""Sizes past 32 bits, memory use, and running out of it."""

import pytest
import torch
from support import STREAMS, same

import paddle_rng as pr

TAIL = 2**20


@pytest.mark.long
@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("name", ["uniform_", "dropout", "poisson", "normal_"])
def test_past_32_bits(name, stream, device):
    if (
        stream != "portable"
        and name in ("poisson", "normal_")
        and (device == "cpu" or stream == "paddle_cpu")
    ):
        pytest.skip("minutes on one host thread")
    wrap = 2**32 if device == "cuda" else 2**31
    x = torch.full((wrap + TAIL,), 3.0, dtype=torch.float16, device=device)
    generator = pr.Generator(1, stream, (132, 2048), device)
    getattr(pr, name)(x, generator=generator, **({} if name.endswith("_") else {"out": x}))
    head, tail = x[:TAIL].double(), x[wrap:].double()
    mean, variance = {"uniform_": (0.5, 1 / 12), "dropout": (3, 9), "poisson": (3, 3)}.get(
        name, (0, 1)
    )
    assert abs(tail.mean() - mean) < 6 * (variance / TAIL) ** 0.5
    assert abs(tail.var() / variance - 1) < 0.01
    assert abs(torch.corrcoef(torch.stack([head, tail]))[0, 1]) < 6 / TAIL**0.5
    if stream == "portable":
        part = torch.full_like(x[wrap:], 3, device="cpu")
        options = {"region": slice(wrap, None), "full_shape": x.shape}
        same(x[wrap:], getattr(pr, name)(part, generator=generator.manual_seed(1), **options))


@pytest.mark.long
@pytest.mark.cuda
def test_per_op_seeds_repeat_after_2_to_the_32_as_in_paddle():
    x = pr.gaussian(2**32 + TAIL, seed=1, dtype="float16", device="cuda")
    same(x[2**32 :], x[:TAIL])


@pytest.mark.long
@pytest.mark.cuda
def test_a_permutation_past_32_bits():
    n = 2**32 + 5
    entries = pr.randperm(n, key=pr.key(1, "cuda"))
    assert torch.zeros(n, dtype=torch.bool, device="cuda").index_fill_(0, entries, True).all()


@pytest.mark.parametrize("stream", STREAMS)
def test_an_impossible_size_moves_no_generator(stream, device):
    generator = pr.Generator(1, stream, (132, 2048), device)
    with pytest.raises(RuntimeError, match="memory"):
        pr.uniform(2**50, generator=generator)
    same(pr.uniform(5, generator=generator), pr.uniform(5, generator=generator.manual_seed(1)))


@pytest.mark.cuda
@pytest.mark.parametrize("stream", ["paddle_cpu", "paddle_gpu"])
def test_running_out_of_scratch_moves_no_generator(stream):
    generator, out = (
        pr.Generator(1, stream, device="cuda"),
        torch.zeros(2**26, device="cuda").long(),
    )
    before = generator.get_state()
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 2**28 + 2**24
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.OutOfMemoryError):
            pr.randperm(len(out), generator=generator, out=out)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    same(generator.get_state(), before)
    assert not out.any()
    assert pr.randperm(5, generator=generator).sum() == 10


@pytest.mark.cuda
@pytest.mark.parametrize("stream", STREAMS)
def test_scratch_memory(stream):
    def scratch(draw):
        torch.cuda.reset_peak_memory_stats()
        draw()
        return torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()

    n = 2**24
    x, order = torch.rand(n, device="cuda"), torch.empty(n, dtype=torch.int64, device="cuda")
    pr.seed(1, stream, (132, 2048))
    assert scratch(lambda: pr.randperm(n, out=order)) <= (0 if stream == "portable" else 24 * n)
    for draw in pr.uniform_, pr.normal_, lambda x: pr.dropout(x, out=x):
        assert scratch(lambda draw=draw: draw(x)) < 2**19
