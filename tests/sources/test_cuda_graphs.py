import pytest
import torch
from support import SAMPLERS, SOURCES, Source, new_name, run_python, same

import paddle_rng as pr

pytestmark = pytest.mark.cuda


def capture(function, generator=None):
    graph = torch.cuda.CUDAGraph()
    if generator:
        graph.register_generator_state(generator)
    with torch.cuda.graph(graph):
        outputs = function()

    def replay():
        graph.replay()
        return [output.clone() for output in outputs]

    return replay


def check_replays(function, reseed, generator=None):
    """There is no warm-up, so the first use of each source happens under capture."""
    reseed(1)
    replay = capture(function, generator)
    for seed in 1, 2:
        if seed > 1:
            reseed(seed)
        mixed = [replay(), replay(), function(), replay()]
        reseed(seed)
        torch.testing.assert_close(mixed, [function() for _ in mixed], rtol=0, atol=0)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("kind", SOURCES)
def test_sources(kind, raw):
    r, like = Source(kind, "cuda", raw), torch.empty(1000, device="cuda")
    check_replays(lambda: [r(like), r(like)], r.reseed)


def test_a_torch_generator():
    generator = torch.Generator("cuda")
    check_replays(lambda: [pr.gaussian(9, generator=generator)], generator.manual_seed, generator)


@pytest.mark.parametrize("n", [1000, 300_000])
@pytest.mark.parametrize("stream", ["paddle", "portable", "paddle_cpu"])
def test_every_sampler(stream, n):
    x = torch.rand(n, device="cuda")

    def function():
        outputs = [pr.randint(0, 3 * 2**29, n, device="cuda"), pr.randperm(n, device="cuda")]
        outputs += [pr.uniform(n, device="cuda"), pr.bernoulli(x), pr.dropout(x)]
        outputs += [pr.randperm(n, seed=5, device="cuda")]
        if stream != "paddle_cpu":
            outputs += [pr.gaussian(n, device="cuda"), pr.poisson(x * 5000)]
            outputs += [pr.truncated_normal(n, device="cuda"), pr.exponential(n, device="cuda")]
        return outputs

    check_replays(function, lambda seed: pr.seed(seed, stream))


def test_a_replay_goes_on_after_a_draw_on_the_cpu():
    pr.seed(1, "portable")
    replay = capture(lambda: [pr.gaussian(9, device="cuda")])
    actual = [replay()[0], pr.gaussian(9), replay()[0]]
    pr.seed(1, "portable")
    for values in actual:
        same(values, pr.gaussian(9))


def test_the_seed_operator():
    generator, x = (
        pr.set_random_seed_generator(name := new_name(), 1),
        torch.ones(99, device="cuda"),
    )

    def function():
        seed = pr.seed_tensor(0, True, name, device="cuda")
        return [seed, pr.dropout(x, seed=seed), pr.seed_tensor(7, device="cuda")]

    def reseed(seed):
        torch.cuda.synchronize()  # A replay takes its value when it runs.
        generator.manual_seed(seed)

    reseed(1)
    replay = capture(function)
    for seed in 1, 2:
        reseed(seed)
        replayed = [replay() for _ in range(3)]
        reseed(seed)
        torch.testing.assert_close(replayed, [function() for _ in range(3)], rtol=0, atol=0)
    entropy = capture(lambda: [pr.seed_tensor(device="cuda")])
    assert len({entropy()[0].item() for _ in range(4)}) > 2


def test_a_new_key_in_the_same_tensor():
    key = pr.key(1, "cuda")
    replay = capture(lambda: [pr.gaussian(9, key=pr.fold_in(key, 3))])
    key.copy_(pr.key(2))
    same(replay()[0], pr.gaussian(9, key=pr.fold_in(pr.key(2), 3)))


@pytest.mark.parametrize(
    ("source", "cure"),
    [
        (lambda: {"seed": 1, "stream": "paddle_cpu"}, "on the host"),
        (lambda: {"generator": pr.Generator(1, "paddle_cpu", device="cuda")}, "on the host"),
        (lambda: {"generator": pr.Generator(1)}, "Move the Generator"),
        (lambda: {"generator": torch.Generator()}, "Use a CUDA one"),
        (lambda: {"key": pr.key(1)}, "Move it"),
    ],
)
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_what_a_replay_would_not_repeat_is_refused(source, cure):
    options = source()
    with pytest.raises(RuntimeError, match=cure):
        capture(lambda: [pr.gaussian(9, device="cuda", **options)])


def test_changing_the_stream_after_capture_warns():
    pr.seed(1)
    capture(lambda: [pr.gaussian(9, device="cuda")])
    with pytest.warns(UserWarning, match="capture any"):
        pr.seed(1, "portable")


@pytest.mark.parametrize("stream", ["paddle", "portable", "paddle_cpu"])
def test_no_draw_waits_for_the_device(stream):
    """Work that takes a second is queued first, and must still be running afterwards."""
    generator, x = pr.Generator(1, stream, device="cuda"), torch.rand(300_000, device="cuda")

    def draw_all():
        pr.seed(1, stream)
        for source in {}, {"generator": generator}:
            pr.dropout(x, **source), pr.bernoulli(x, **source)
            on_host = ["gaussian", "truncated_normal", "exponential"] * (stream == "paddle_cpu")
            for name in {"randint", "randperm", "uniform", "gaussian"} - set(on_host):
                SAMPLERS[name](pr, len(x), torch.float32, "cuda", **source)
            if not on_host:
                pr.poisson(x, **source)
        pr.seed_tensor(device="cuda")

    draw_all()
    torch.cuda.synchronize()
    torch.cuda._sleep(2 * 10**9)
    draw_all()
    assert not torch.cuda.current_stream().query()


@pytest.mark.parametrize("stream", ["paddle", "paddle_cpu", "portable"])
@pytest.mark.parametrize("is_global", [False, True])
def test_replays_and_eager_draws_on_other_streams_keep_their_order(is_global, stream):
    generator = None if is_global else pr.Generator(1, stream, device="cuda")

    def reseed():
        pr.seed(1, stream) if is_global else generator.manual_seed(1)

    def draws(n):
        return [pr.uniform(n, device="cuda", generator=generator)[-4:].clone() for _ in range(4)]

    reseed()
    work = [capture(lambda: draws(2**22)), lambda: draws(2**18), capture(lambda: draws(2**20))]
    streams, actual = [torch.cuda.Stream() for _ in work], []
    for _ in range(20):
        for each, do in zip(streams, work, strict=True):
            with torch.cuda.stream(each):
                actual += do()
    state = pr.get_rng_state()["generator"] if is_global else generator.get_state()
    pr.Generator(0).set_state(state)
    torch.cuda.synchronize()
    reseed()
    expected = [row for _ in range(20) for power in (22, 18, 20) for row in draws(2**power)]
    same(torch.stack(actual), torch.stack(expected))


def test_a_capture_that_draws_on_two_streams():
    generator, side = pr.Generator(1, device="cuda"), torch.cuda.Stream()

    def function():
        main = torch.cuda.current_stream()
        side.wait_stream(main)
        torch.cuda._sleep(10**7)
        first = pr.gaussian(9, generator=generator)
        with torch.cuda.stream(side):
            second = pr.gaussian(9, generator=generator)
        main.wait_stream(side)
        return [first, second]

    check_replays(function, generator.manual_seed)


@pytest.mark.parametrize("kind", ["torch", "pr.seed", "Generator"])
@pytest.mark.parametrize("preserves", [False, True])
def test_a_captured_checkpoint(kind, preserves):
    r = Source(kind, "cuda")

    def step():
        x = torch.ones(99, device="cuda", requires_grad=True)
        y = pr.checkpoint(lambda x: x * r(x), x, use_reentrant=False, preserve_rng_state=preserves)
        return [y.detach(), *torch.autograd.grad(y.sum(), x)]

    step()
    replay = capture(step)
    first, second = replay(), replay()
    same(*first), same(*second)
    assert not torch.equal(first[0], second[0])


def test_a_captured_seed_operator_does_not_wait_for_eager_draws():
    """The first draw loads its kernel, and the later ones fill the queue. Both wait for the GPU."""
    script = """
import faulthandler, torch, paddle_rng as pr
generator, graph = pr.set_random_seed_generator("a", 1), torch.cuda.CUDAGraph()
out = torch.empty(8, device="cuda")
with torch.cuda.graph(graph):
    seed = pr.seed_tensor(deterministic=True, rng_name="a", device="cuda")
faulthandler.dump_traceback_later(60, exit=True)
for _ in range(2):
    torch.cuda._sleep(10**9)
    graph.replay()
    for _ in range(5000):
        pr.normal_(out, generator=generator)
print(seed.item() % 2**32)
"""
    words = pr.Generator(1)
    words.random64()
    assert int(run_python("-c", script)) == words.random64() % 2**32


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_seeding_under_capture_is_replayed_or_refused():
    named, generator = pr.set_random_seed_generator(new_name(), 1), pr.Generator(1, device="cuda")
    for seed in pr.seed, named.manual_seed:
        with pytest.raises(RuntimeError, match="cannot capture seeding"):
            capture(lambda seed=seed: seed(2))
    replay = capture(lambda: [pr.gaussian(9, generator=generator.manual_seed(2))])
    for _ in range(2):
        same(replay()[0], pr.gaussian(9, generator=pr.Generator(2, device="cuda")))
