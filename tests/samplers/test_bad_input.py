"""Refused calls name the argument and its value, and change nothing. Sound but odd ones work."""

import contextlib
import gc
import math

import numpy as np
import pytest
import torch
from support import STREAMS, ops, same

import paddle_rng as pr

NAN, INF = math.nan, math.inf


def x(device):
    return torch.ones(4, device=device)


REFUSED = [
    (lambda d: pr.randint(5, 5, [4], device=d), "low=5 and high=5"),
    (lambda d: pr.randint(0, 2**31 + 1, [4], dtype="int32", device=d), "high=2147483649"),
    (lambda d: pr.randint(0, 9, [4], dtype="complex64", device=d), "dtype.*torch.complex64"),
    (lambda d: pr.gaussian([2, -1], device=d), r"shape.*\[2, -1\]"),
    (lambda d: pr.gaussian([2**40, 2**40], device=d), "shape.*overflows"),
    (lambda d: pr.gaussian([2**62], device=d), "shape.*overflows"),
    (lambda d: pr.gaussian([4], std=-1.5, device=d), "std.*-1.5"),
    (lambda d: pr.gaussian([4], std=INF, device=d), "std.*inf"),
    (lambda d: pr.gaussian([4], mean=NAN, device=d), "mean.*nan"),
    (lambda d: pr.gaussian([4], mean=1e300, device=d), r"mean.*1e\+300"),
    (lambda d: pr.gaussian([4], dtype=torch.int64, device=d), "dtype.*torch.int64"),
    (lambda d: pr.gaussian([4], dtype="float8", device=d), "dtype.*float8"),
    (lambda d: pr.gaussian([4], seed=2**64, device=d), "seed.*18446744073709551616"),
    (lambda d: pr.gaussian([4], seed=1, stream="numpy", device=d), "stream.*'numpy'"),
    (lambda d: pr.gaussian([4], stream="paddle_gpu", device=d), "stream is 'paddle_gpu', but"),
    (lambda d: pr.gaussian([4], seed=1, card="Z80", device=d), "card.*'Z80'"),
    (lambda d: pr.gaussian([4], seed=1, card=(0, 2048), device=d), r"card.*\[0, 2048\]"),
    (lambda d: pr.gaussian([4], seed=1, key=pr.key(1, d)), "one source.*seed=1 key="),
    (lambda d: pr.gaussian([4], key=torch.zeros(3, dtype=torch.int64, device=d)), r"key.*\[3\]"),
    (
        lambda d: pr.gaussian([4], key=pr.split(pr.key(1, d), 2)),
        r"keys must have.*\[4\], got \[2, 2\]",
    ),
    (lambda d: pr.gaussian([2], key=pr.split(pr.key(1, d), 2)[None]), "too many axes"),
    (lambda d: pr.next_key(key=pr.split(pr.key(1, d), 2)), r"key has shape \[2, 2\]"),
    (lambda d: pr.gaussian([3], x(d), key=pr.key(1, d)), r"mean must broadcast to shape \[3\]"),
    (lambda d: pr.gaussian([4], x(d), -2.5, key=pr.key(1, d)), "std.*-2.5"),
    (lambda d: pr.gaussian([4], x(d).cfloat(), key=pr.key(1, d)), "mean must be real"),
    (lambda d: pr.randint(x(d), 9, [4], key=pr.key(1, d)), "low must be an integer tensor"),
    (lambda d: pr.dropout(x(d), x(d), 0, key=pr.key(1, d)), "with axis, p must be a number"),
    (lambda d: pr.gaussian([4], seed=1, region=slice(2), device=d), "region needs the portable"),
    (lambda d: pr.gaussian([4], key=pr.key(1, d), region=slice(3, 0, -1)), "positive steps.*-1"),
    (lambda d: pr.gaussian([4], key=pr.key(1, d), region=(slice(1),) * 2), "2 slices"),
    (lambda d: pr.gaussian([4], key=pr.key(1, d), region=(0, 2, 1)), "region must hold slices"),
    (lambda d: pr.gaussian([5], out=x(d)), r"out must have shape \[5\]"),
    (lambda d: pr.gaussian([4], dtype=torch.float64, out=x(d)), "out must have dtype"),
    (lambda d: pr.gaussian([4], out=x(d)[:1].expand(4)), "share memory"),
    (lambda d: pr.randperm(-1, device=d), "n must not be negative, got -1"),
    (lambda d: pr.randperm(2**24 + 2, dtype="float32", device=d), "n=16777218"),
    (lambda d: pr.randperm(2**31, seed=1, device=d), "n=2147483648.*portable"),
    (lambda d: pr.uniform([4], 2.0, 1.0, key=pr.key(1, d)), "min=2 and max=1"),
    (lambda d: pr.uniform([4], -3e38, 3e38, device=d), "max - min"),
    (lambda d: pr.exponential([4], 0.0, device=d), "lam.*0"),
    (lambda d: pr.truncated_normal([4], a=2.0, b=1.0, device=d), "a=2 and b=1"),
    (
        lambda d: pr.truncated_normal([4], 0, 1, 8.01, 8.02, dtype="bfloat16", key=pr.key(1, d)),
        "a=8.01",
    ),
    (lambda d: pr.poisson(x(d).long()), "dtype of x.*torch.int64"),
    (lambda d: pr.poisson(x(d), "mean"), "grad.*'mean'"),
    (lambda d: pr.poisson(x(d), region=slice(4)), "needs full_shape"),
    (lambda d: pr.poisson(x(d), region=slice(3), full_shape=[9]), r"x has shape \[4\]"),
    (lambda d: pr.bernoulli_(x(d), 1.5), "p.*1.5"),
    (lambda d: pr.dropout(x(d), NAN), "p.*nan"),
    (lambda d: pr.dropout(x(d), axis=1), "axis 1"),
    (lambda d: pr.dropout(x(d), mode="up"), "mode.*'up'"),
    (lambda d: pr.dropout(x(d), seed=x(d)), "seed must be an integer tensor"),
    (lambda d: pr.geometric([4], 0.0, key=pr.key(1, d)), r"p must be in \(0, 1\], got 0"),
    (lambda d: pr.cauchy([4], sigma=-1.0, key=pr.key(1, d)), "sigma.*-1"),
    (lambda d: pr.gamma(x(d).long(), key=pr.key(1, d)), "dtype of concentration.*int64"),
    (lambda d: pr.beta(x(d), x(d)[:3], key=pr.key(1, d)), r"a of shape \[4\] does not broadcast"),
    (lambda d: pr.dirichlet(x(d)[0], key=pr.key(1, d)), "at least one axis"),
    (lambda d: pr.dirichlet(x(d), region=slice(4), full_shape=9), "not cut the last axis"),
    (lambda d: pr.dirichlet(x(d), key=pr.split(pr.key(1, d), 4)), r"draw of shape \[4\]"),
    (lambda d: pr.categorical(x(d), -1.0, key=pr.key(1, d)), "temperature.*-1"),
    (lambda d: pr.categorical(x(d), top_k=-1, key=pr.key(1, d)), "top_k.*-1"),
    (lambda d: pr.categorical(x(d), top_p=1.5, key=pr.key(1, d)), "top_p.*1.5"),
    (lambda d: pr.categorical(x(d), min_p=NAN, key=pr.key(1, d)), "min_p.*nan"),
    (lambda d: pr.categorical(x(d)[:0], key=pr.key(1, d)), "logits must have something"),
    (lambda d: pr.multinomial(x(d), 5, key=pr.key(1, d)), "at most 4, got 5"),
    (lambda d: pr.multinomial(x(d), -1, key=pr.key(1, d)), "num_samples.*-1"),
    (lambda d: pr.stochastic_round(x(d), "float32", key=pr.key(1, d)), "dtype.*got torch.float32"),
    (
        lambda d: pr.stochastic_round(x(d).double(), "float16", key=pr.key(1, d)),
        "x must have dtype",
    ),
    (lambda d: pr.seed_tensor(2**31, device=d), "seed=2147483648"),
    (lambda d: pr.seed_tensor(0, True, "nobody", device=d), "rng_name 'nobody'"),
    (lambda d: pr.split(pr.key(1, d), -1), "n must not be negative"),
    (lambda d: pr.fold_in(pr.split(pr.key(1, d), 3), x(d).long()), "does not broadcast"),
]
REFUSED_IN_EAGER = [
    (lambda d: pr.randint(0, 2**63 + 1, [4], device=d), "high.*9223372036854775809"),
    (lambda d: pr.randint(-(2**63) - 1, 0, [4], device=d), "low.*-9223372036854775809"),
    (lambda d: pr.randint(0.5, 3, [4], device=d), "low.*0.5"),
    (lambda d: pr.gaussian([2.5], device=d), r"shape.*\[2.5\]"),
    (lambda d: pr.gaussian([2**70], device=d), "shape.*1180591620717411303424"),
    (lambda d: pr.gaussian("ab", device=d), "shape.*'a'"),
    (lambda d: pr.gaussian([4], "a", device=d), "mean.*'a'"),
    (lambda d: pr.gaussian([4], seed=1.5, device=d), "seed.*1.5"),
    (lambda d: pr.gaussian([4], key=3, device=d), "key.*3"),
    (lambda d: pr.gaussian([4], generator=3, device=d), "generator.*3"),
    (lambda d: pr.gaussian([4], sigma=3, device=d), "unexpected keyword argument 'sigma'"),
    (lambda d: pr.gaussian([4], device="tpu9"), "device.*tpu9"),
    (lambda d: pr.gaussian([4], generator=pr.Generator(1), stream="portable"), "'portable'"),
    (lambda d: pr.gaussian([4], key=pr.key(1, "meta"), device=d), "on meta"),
    (lambda d: pr.gaussian([3, 3], out=torch.ones(5, device=d).unfold(0, 3, 1)), "share memory"),
    (lambda d: pr.normal_(x(d).requires_grad_()), "no_grad"),
    (lambda d: pr.normal_(torch.inference_mode()(x)(d)), "inference"),
    (lambda d: pr.gaussian([4], x("meta"), device=d, key=pr.key(1)), "mean must be on"),
    (lambda d: pr.poisson([1.0]), r"x.*\[1.0\]"),
    (lambda d: pr.poisson(x(d).to_sparse()), "dense"),
    (lambda d: pr.seed(2**64), "seed.*18446744073709551616"),
    (lambda d: pr.seed(1, "numpy"), "stream.*'numpy'"),
    (lambda d: pr.Generator(1, card="Z80"), "card.*'Z80'"),
    (lambda d: pr.Generator(1, "portable").random64(), "'portable'"),
    (lambda d: pr.get_random_seed_generator("nobody"), "'nobody'"),
    (lambda d: pr.next_key(seed=1), "only the portable stream has keys"),
    (lambda d: ops.gaussian([4], state=pr.Generator(1).state), r"generator.kwargs\(\)"),
    (lambda d: ops.gaussian([4], state=x(d), stream="paddle"), "state must be"),
]


def cases(table):
    return pytest.mark.parametrize(("call", "message"), table, ids=[text for _, text in table])


def snapshot():
    state = pr.get_rng_state()
    return state.get("torch"), state.get("generator"), sum(state.get("cuda_offsets", []))


@cases(REFUSED + REFUSED_IN_EAGER)
@pytest.mark.parametrize("seeded", [False, True])
def test_refused_in_eager(call, message, seeded, device):
    x(device)
    if seeded:
        pr.seed(1)
    before = snapshot()
    with pytest.raises((ValueError, TypeError), match=message):
        call(device)
    torch.testing.assert_close(snapshot(), before)


@cases(REFUSED)
def test_refused_on_meta_and_compiled(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call("meta")
    torch.compiler.reset()
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        torch.compile(call, backend="aot_eager")("cpu")


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize(
    ("name", "bad"),
    [*(("poisson", v) for v in (-1, NAN, INF)), *(("bernoulli", v) for v in (-0.5, 1.5, NAN))],
)
def test_bad_elements(name, bad, stream, device):
    generator, draw = pr.Generator(1, stream, device=device), getattr(pr, name)
    values, out = torch.ones(2, 70_000, device=device)
    values[-2] = bad
    if device == "cuda":
        assert draw(values, generator=generator).isnan().nonzero().tolist() == [[69_998]]
        return
    before = generator.get_state()
    with pytest.raises(ValueError, match=f"x must hold.*{bad}"):
        draw(values, generator=generator, out=out)
    same(generator.get_state(), before)
    assert (out == 1).all()


@pytest.mark.parametrize(
    ("stream", "call", "message"),
    [
        ("paddle_cpu", lambda **o: pr.poisson(torch.tensor([1, 3e9]), **o), r"3e\+09.*portable"),
        ("paddle_gpu", lambda **o: pr.poisson(torch.tensor([1, 64.0]), **o), "approximate GPU"),
        ("paddle_gpu", lambda **o: pr.uniform(2, **o), "pass card="),
        (
            "paddle_cpu",
            lambda **o: pr.gaussian(2, 1e300, dtype="float64", **o),
            "float32.*portable",
        ),
    ],
)
def test_where_paddle_has_no_answer(stream, call, message):
    generator = pr.Generator(1, stream)
    with pytest.raises(ValueError, match=message):
        call(generator=generator)
    same(generator.get_state(), pr.Generator(1, stream).get_state())


@pytest.mark.parametrize(("low", "high"), [(0, 2**31 + 1), (-(2**31) - 1, 0)])
def test_paddle_gpu_has_no_integers_beyond_int32(low, high):
    generator = pr.Generator(1, "paddle_gpu", card="A100")
    before = generator.get_state()
    with pytest.raises(ValueError, match=r"fit int32.*portable"):
        pr.randint(low, high, 2, generator=generator)
    same(generator.get_state(), before)


def test_an_out_that_cannot_be_written_moves_no_generator():
    generator = pr.Generator(1)
    view = (torch.ones(6, requires_grad=True) * 2).chunk(2)[0]
    for out in view, torch.from_numpy(np.empty(0, "float32")):
        with pytest.raises((RuntimeError, ValueError), match=r"multiple views|cannot be resized"):
            pr.gaussian(3, generator=generator, out=out)
    same(generator.get_state(), pr.Generator(1).get_state())


def test_paddle_gpu_randint_stops_at_int32(device):
    generator = pr.Generator(1, "paddle_gpu", "A100", device)
    assert pr.randint(2**31 - 1, 2**31, 3, generator=generator).tolist() == [2**31 - 1] * 3
    with pytest.raises(ValueError, match=r"fit int32.*portable"):
        pr.randint(0, 2**31 + 1, 2, generator=generator)


def test_arguments_as_people_write_them():
    expected = pr.gaussian((2, 3), 1.0, 2.0, seed=5, dtype=torch.float64)
    for shape in (
        [2, 3],
        torch.Size([2, 3]),
        np.array([2, 3]),
        torch.tensor([2, 3]),
        (np.int32(2), 3),
    ):
        for dtype in "float64", np.float64, np.dtype("float64"):
            same(pr.gaussian(shape, 1, np.float32(2), seed=np.int64(5), dtype=dtype), expected)
    same(pr.randint(np.int8(0), np.uint64(9), np.int64(4), seed=1), pr.randint(0, 9, [4], seed=1))
    assert pr.gaussian(()).shape == () and pr.randint(0, 1, (2, 0)).shape == (2, 0)
    assert pr.randperm(0).shape == (0,) and pr.poisson(torch.tensor(0.0)).item() == 0
    assert pr.randint(2**63 - 1, 2**63, 1).item() == 2**63 - 1
    assert pr.randint(2**31 - 1, 2**31, 1, dtype="int32").item() == 2**31 - 1
    assert pr.Generator(1, card="rtx 4090").card == pr.Generator(1, card=(128, 1536)).card


def test_out(device):
    key, out = pr.key(1, device), torch.empty(0, dtype=torch.float64, device=device)
    assert pr.gaussian((2, 3), key=key, out=out) is out
    same(out, pr.gaussian((2, 3), key=key, dtype="float64"))
    address = out.data_ptr()
    assert pr.uniform((2, 3), out=out).data_ptr() == address
    expected = pr.randint(0, 99, 2, key=key)
    same(pr.randint(0, 99, 2, key=key, out=key), expected)


def test_the_seed_operator(device):
    assert pr.seed_tensor(-5, device=device).tolist() == [-5]
    assert pr.seed_tensor(force_cpu=True, device=device).is_cpu
    entropy = []
    for _ in range(4):
        pr.seed(1)
        entropy.append(pr.seed_tensor(device=device))
    assert (entropy[0].dtype, entropy[0].shape, entropy[0].device.type) == (
        torch.int32,
        (1,),
        device,
    )
    assert len(torch.cat(entropy).unique()) > 2


@pytest.mark.parametrize("flag", [False, True, np.True_, torch.tensor(False)])
def test_torchs_positional_flags_are_no_axis(flag):
    x = torch.ones(3, 3)
    for call in pr.dropout, ops.dropout, lambda _, *arguments: pr.nn.Dropout(*arguments):
        with pytest.raises(TypeError, match="pass training= by name"):
            call(x, 0.5, flag)


@pytest.mark.parametrize("real", [np.float32(2.5), np.float64(2), torch.tensor(2.5)])
def test_a_real_is_no_integer(real):
    for arguments in (real, 4, 8), (0, real, 8), (0, 4, (real,)):
        with pytest.raises(TypeError, match=r"(low|high|shape) must be"):
            pr.randint(*arguments)


def test_full_shape_as_an_array():
    options = {"key": pr.key(1), "region": (..., slice(4)), "full_shape": np.array([3, 8])}
    same(
        pr.poisson(torch.ones(3, 4), **options), pr.poisson(torch.ones(3, 8), key=pr.key(1))[:, :4]
    )


@pytest.mark.parametrize("stream", ["paddle", "portable"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_equal_bounds_give_a_constant(stream, dtype, device):
    pr.seed(1, stream)
    x = torch.ones(9, 9, dtype=dtype, device=device)
    same(pr.uniform_(x, 0.75, 0.75), torch.full_like(x, 0.75))
    assert not pr.init.xavier_uniform_(x, gain=0.0).any()
    same(pr.uniform_(x, 0.1, 0.1, key=pr.key(1)), torch.full_like(x, 0.1))


@pytest.mark.filterwarnings("error")
def test_seed_zero_is_no_seed_only_in_paddles_streams(device):
    zero, key, x = {"seed": 0, "stream": "portable"}, pr.key(0), torch.ones(9, device=device)
    for draw in pr.dropout, pr.gaussian_like, lambda x, **o: pr.init.uniform_(x.clone(), **o):
        same(draw(x, **zero), draw(x, key=key))
    with torch.device(device):
        order = pr.randperm(9, **zero)
    assert order.device.type == device
    same(order, pr.randperm(9, key=key))
    with pytest.raises(ValueError, match="one source"):
        pr.gaussian(3, key=key, **zero)
    pr.seed(3, "paddle_cpu")
    same(pr.gaussian(4, seed=0, stream="paddle_cpu"), pr.gaussian(4, generator=pr.Generator(3)))


@pytest.mark.cuda
def test_a_graph_captures_seed_zero():
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        x = pr.gaussian(9, seed=0, stream="portable", device="cuda")
    graph.replay()
    same(x, pr.gaussian(9, key=pr.key(0)))


def test_a_refused_call_does_not_resize_out():
    with pytest.raises(ValueError, match="x must hold"):
        pr.poisson(-torch.ones(3), out=(out := torch.empty(0)))
    assert out.shape == (0,)


@pytest.mark.cuda
@pytest.mark.parametrize("stream", ["paddle", "paddle_cpu", "portable"])
def test_running_out_of_memory_moves_no_generator(stream):
    """Each call is tried with ever more memory, until it fits."""
    x = torch.ones(4, 4, 1024, 1024, device="cuda", requires_grad=True)
    last = x.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    calls = [
        lambda **o: pr.dropout(x, axis=[0, 1], **o),
        lambda **o: pr.dropout(x, axis=[0, 1, 2, 3], **o),
        lambda **o: pr.dropout(last, **o),
        lambda **o: pr.uniform(x.shape, out=torch.empty(0, device="cuda"), **o),
        lambda **o: pr.dropout(x, out=torch.empty(0, device="cuda"), **o),
    ]
    generator, total = pr.Generator(1, stream, device="cuda"), torch.cuda.mem_get_info()[1]
    gc.collect()
    torch.cuda.empty_cache()
    try:
        # Earlier tests leave gaps in torch's reserved memory, in which a call would fit at once.
        torch.cuda.set_per_process_memory_fraction(torch.cuda.memory_reserved() / total)
        gap_fillers = []
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:
                gap_fillers.append(torch.empty(2**20, device="cuda"))
        for call in calls:
            before = generator.get_state()
            for spare in range(1, 20):
                torch.cuda.empty_cache()
                allowed = torch.cuda.memory_reserved() + spare * x.nbytes // 2 - 2**20
                torch.cuda.set_per_process_memory_fraction(allowed / total)
                try:
                    call(generator=generator)
                    break
                except torch.OutOfMemoryError:
                    same(generator.get_state(), before)
            assert 1 < spare < 19
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
