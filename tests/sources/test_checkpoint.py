"""Eager activation checkpointing. For y = x * noise, the gradient must be the noise."""

import contextlib
import functools
import gc
import itertools
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from support import SAMPLERS, SOURCES, Source, new_name, run_python, same
from torch.distributed import _composable
from torch.utils.checkpoint import (
    CheckpointFunction,
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

import paddle_rng as pr

pytestmark = pytest.mark.every_torch

both_kinds = pytest.mark.parametrize("reentrant", [False, True])


def ones(device="cpu"):
    return torch.ones(30, device=device, requires_grad=True)


def check_gradient_is_output(wrap, region, x, **options):
    y = wrap(region, x, **options)
    y.sum().backward()
    torch.testing.assert_close(x.grad, y.detach())


@both_kinds
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("kind", SOURCES)
def test_ours_is_right_and_advances_the_source_once(kind, raw, reentrant, device):
    r, x = Source(kind, device, raw), ones(device)
    check_gradient_is_output(pr.checkpoint, lambda x: x * r(x), x, use_reentrant=reentrant)
    after = r(x)
    r.reseed()
    same(x.grad, r(x))
    same(after, r(x))


@both_kinds
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("kind", SOURCES)
def test_torchs_is_right(kind, raw, reentrant, device):
    r = Source(kind, device, raw)
    check_gradient_is_output(checkpoint, lambda x: x * r(x), ones(device), use_reentrant=reentrant)


@pytest.mark.parametrize("source", ["pr.seed(1)", "generator = pr.Generator(1)"])
def test_torchs_is_patched_from_the_first_source_that_needs_it(source):
    run_python(
        "-c",
        f"""
import torch, paddle_rng as pr
from torch.utils.checkpoint import CheckpointFunction, checkpoint
forward, generator = CheckpointFunction.forward, None
pr.take_over_torch(), pr.release_torch(), pr.gaussian(3)
assert CheckpointFunction.forward is forward
{source}
for reentrant in True, False:
    x = torch.ones(8, requires_grad=True)
    y = checkpoint(lambda x: x * pr.gaussian(8, generator=generator), x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)
""",
    )


class Recomputing(torch.autograd.Function):
    """Another library's checkpoint, which restores nothing."""

    @staticmethod
    def forward(context, region, x):
        context.region, context.x = region, x.detach().requires_grad_()
        return region(x)

    @staticmethod
    def backward(context, gradient):
        with torch.enable_grad():
            return None, *torch.autograd.grad(context.region(context.x), context.x, gradient)


@pytest.mark.parametrize("kind", ["pr.seed", "pr.seed portable", "Generator", "Generator portable"])
def test_a_recomputation_without_a_tape_is_refused(kind, device):
    r = Source(kind, device)
    with pytest.raises(RuntimeError, match=r"use pr\.checkpoint"):
        check_gradient_is_output(Recomputing.apply, lambda x: x * r(x), ones(device))


@both_kinds
@pytest.mark.parametrize("source", ["torch.Generator", "named seed", "entropy", "random64"])
def test_other_stateful_sources(source, reentrant, device):
    generator = torch.Generator(device)
    named = pr.set_random_seed_generator(name := new_name(), 1)

    def region(x):
        if source == "random64":
            return pr.dropout(x, seed=named.random64())
        if source == "torch.Generator":
            return x * pr.gaussian(30, generator=generator)
        return pr.dropout(x, seed=pr.seed_tensor(0, source == "named seed", name, device=device))

    for wrap in pr.checkpoint, checkpoint:
        check_gradient_is_output(wrap, region, ones(device), use_reentrant=reentrant)
    with pytest.raises(RuntimeError, match=r"use pr\.checkpoint"):
        check_gradient_is_output(Recomputing.apply, region, ones(device))


@both_kinds
@pytest.mark.parametrize("stream", ["paddle", "paddle_cpu", "portable"])
def test_every_sampler(stream, reentrant, device):
    def region(x):
        return x * sum(sampler(pr, 30, torch.float32, device) for sampler in SAMPLERS.values())

    pr.seed(1, stream)
    check_gradient_is_output(pr.checkpoint, region, ones(device), use_reentrant=reentrant)


@both_kinds
@pytest.mark.parametrize("inner_reentrant", [False, True])
def test_nesting(reentrant, inner_reentrant):
    def inner(x):
        return pr.dropout(x) * pr.gaussian(30)

    def outer(x):
        x = pr.checkpoint(inner, x * pr.gaussian(30), use_reentrant=inner_reentrant)
        return x * pr.gaussian(30)

    pr.seed(1)
    check_gradient_is_output(pr.checkpoint, outer, ones(), use_reentrant=reentrant)


@pytest.mark.parametrize("kind", ["pr.seed", "Generator"])
def test_reseeding_inside_happens_once(kind):
    r, x = Source(kind), ones()
    check_gradient_is_output(
        pr.checkpoint, lambda x: r.reseed() or x * r(x), x, use_reentrant=False
    )
    after = r(x)
    r.reseed(), r(x)
    same(after, r(x))


def test_two_backward_passes_after_a_change_of_source():
    x = ones()
    with pr.fork_rng():
        pr.seed(1)
        y = pr.checkpoint(lambda x: x * pr.gaussian(30), x, use_reentrant=False)
    for _ in range(2):
        same(torch.autograd.grad(y.sum(), x, retain_graph=True)[0], y.detach())


@pytest.mark.parametrize("policy", [CheckpointPolicy.MUST_SAVE, CheckpointPolicy.MUST_RECOMPUTE])
@pytest.mark.parametrize("kind", ["pr.seed", "Generator"])
def test_selective_checkpoints(kind, policy):
    r = Source(kind)
    check_gradient_is_output(
        pr.checkpoint,
        lambda x: pr.dropout(x, **r.kwargs()) * r(x),
        ones(),
        use_reentrant=False,
        context_fn=lambda: create_selective_checkpoint_contexts(lambda *args, **kwargs: policy),
    )


def test_a_recomputation_that_draws_differently_is_refused():
    draws = iter([pr.gaussian, pr.uniform])
    pr.seed(1)
    y = pr.checkpoint(lambda x: x * next(draws)(30), ones(), use_reentrant=False)
    with pytest.raises(RuntimeError, match="must draw alike"):
        y.sum().backward()


def test_deliberate_draws_in_backward(device):
    x, generator = ones(device), pr.Generator(1, device=device)
    x.register_hook(lambda gradient: gradient * pr.gaussian(30, generator=generator))
    with pr.allow_draws_in_backward():
        x.sum().backward()
    same(x.grad, pr.gaussian(30, generator=pr.Generator(1, device=device)))
    with pytest.raises(RuntimeError, match="allow_draws_in_backward"):
        x.sum().backward()


@both_kinds
@pytest.mark.parametrize("preserves", [False, True])
@pytest.mark.parametrize("by_closure", [False, True])
def test_torchs_default_generator_however_it_is_restored(by_closure, preserves, reentrant, device):
    x, on_cpu = ones(device), torch.ones((), requires_grad=True)

    def region(h):
        h = x * h.to(device) if by_closure else h
        h = torch.nn.functional.dropout(h) if preserves else h
        return torch.nn.functional.dropout(pr.dropout(h))

    y = pr.checkpoint(
        region, on_cpu if by_closure else x, use_reentrant=reentrant, preserve_rng_state=preserves
    )
    with pr.fork_rng():
        expected = torch.rand(3, device=device)
    y.sum().backward()
    same(x.grad, y.detach())
    same(torch.rand(3, device=device), expected)


@both_kinds
@pytest.mark.parametrize("is_seeded_inside", [False, True])
@pytest.mark.parametrize("is_torch_first", [False, True])
def test_a_generator_that_torchs_operators_share(
    is_torch_first, is_seeded_inside, reentrant, device
):
    generator, x = torch.Generator(device), ones(device)

    def region(x):
        if is_seeded_inside:
            generator.manual_seed(3)
        for draw in [torch.rand, pr.gaussian, torch.rand, pr.uniform, torch.rand][
            not is_torch_first :
        ]:
            x = x * draw(30, generator=generator, device=device)
        return x

    y = pr.checkpoint(region, x, use_reentrant=reentrant)
    after_forward = generator.get_state()
    if is_torch_first and not is_seeded_inside:
        with pytest.raises(RuntimeError, match="Seed it inside"):
            y.sum().backward()
    else:
        y.sum().backward()
        torch.testing.assert_close(x.grad, y.detach())
    same(generator.get_state(), after_forward)


@both_kinds
@pytest.mark.parametrize("kind", ["torch", "pr.seed", "Generator"])
def test_a_recomputation_may_skip_the_draw_of_another_source(kind, reentrant):
    def layer(x):
        if not cache:  # A fixed projection, made at first use.
            cache.append(pr.gaussian(30, generator=pr.Generator(1)))
        return x * cache[0] * r(x)

    r, cache = Source(kind), []
    check_gradient_is_output(pr.checkpoint, layer, ones(), use_reentrant=reentrant)


@both_kinds
def test_a_torch_generator_that_each_pass_makes_anew(reentrant, device):
    def region(x):
        generator = torch.Generator(device).manual_seed(3)
        for draw in pr.gaussian, torch.rand, pr.uniform:
            x = x * draw(30, generator=generator, device=device)
        return x

    check_gradient_is_output(pr.checkpoint, region, ones(device), use_reentrant=reentrant)


def test_a_recomputation_does_not_choose_the_followed_generator_again():
    y = pr.checkpoint(lambda x: pr.follow_torch("cpu") or x * x, ones(), use_reentrant=False)
    pr.follow_torch()
    y.sum().backward()
    assert not pr.get_rng_state()["follows_cpu"]


# torch 2.11 complains too, when it pops its own hooks in the other thread.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_failed_forward_pass_stops_recording_when_another_thread_frees_it():
    def draw():
        with pr.use(generator := pr.Generator(1)):
            pr.gaussian(3)
        return weakref.ref(generator.state)  # A tape that recorded the draw would keep it alive.

    pr.take_over_torch()
    with ThreadPoolExecutor(1) as pool:
        failed = pool.submit(checkpoint, lambda x: 1 / 0, ones(), use_reentrant=False)
        assert isinstance(failed.exception(), ZeroDivisionError)
        pool.submit(int).result()
        del failed
        gc.collect()
        reference = pool.submit(draw).result()
        gc.collect()
        assert reference() is None


@pytest.mark.parametrize("later", ["a new generator", "the same generator twice"])
def test_a_recomputation_that_skips_a_draw_is_refused_if_its_own_is_in_doubt(later):
    def layer(x):
        if not cache:
            cache.extend([pr.uniform(30), pr.gaussian(30, generator=kept)])
        own = pr.Generator(2) if later == "a new generator" else kept
        return x * cache[0] * cache[1] * pr.gaussian(30, generator=own)

    kept, cache = pr.Generator(1), []
    with pytest.raises(RuntimeError, match="must draw alike"):
        check_gradient_is_output(pr.checkpoint, layer, ones(), use_reentrant=False)


@both_kinds
@pytest.mark.parametrize("shape", [(30,), (5, 30)])
@pytest.mark.parametrize("later", ["global", "a new generator"])
def test_a_layer_that_keeps_a_draw_from_its_own_generator(later, shape, reentrant, device):
    def seeded(seed, shape):
        return torch.randn(
            shape, device=device, generator=torch.Generator(device).manual_seed(seed)
        )

    def layer(x):
        if not cache:
            cache.append(seeded(1, shape).view(-1, 30)[0])
        for seed in 2, 3:
            x = x * (torch.randn_like(x) if later == "global" else seeded(seed, 30))
        return x * cache[0]

    cache = []
    pr.take_over_torch()
    check_gradient_is_output(checkpoint, layer, ones(device), use_reentrant=reentrant)


@both_kinds
def test_a_layer_that_keeps_a_global_draw_of_another_kind(reentrant):
    def layer(x):
        if not cache:
            cache.append(torch.randn(30))
        return F.dropout(x * cache[0])

    cache = []
    pr.take_over_torch()
    check_gradient_is_output(checkpoint, layer, ones(), use_reentrant=reentrant)


@pytest.mark.parametrize("source", ["torch", "pr.seed", "per_sample"])
@pytest.mark.parametrize("call", [checkpoint, pr.checkpoint], ids=["torch's", "ours"])
@pytest.mark.parametrize("saved", range(16))
def test_a_policy_that_saves_some_of_four_like_draws(saved, call, source, device):
    def function(x):
        for _ in range(4):
            x = (x * torch.rand(2, 9, device=device)).sin()
        return x

    def contexts():
        choices = {is_recompute: iter(range(4)) for is_recompute in (False, True)}

        def policy(context, op, *args, **kwargs):
            is_draw = op is torch.ops.aten.rand.default
            return is_draw and bool(saved >> next(choices[context.is_recompute]) & 1)

        return create_selective_checkpoint_contexts(policy)

    def gradient(run):
        pr.seed(0) if source == "pr.seed" else torch.manual_seed(0)
        x = torch.ones(2, 9, device=device, requires_grad=True)
        block = pr.per_sample(pr.key(0), [1, 2])
        with block if source == "per_sample" else contextlib.nullcontext():
            y = run(x)
        return torch.autograd.grad(y.sum(), x)[0]

    pr.take_over_torch()
    actual = gradient(lambda x: call(function, x, use_reentrant=False, context_fn=contexts))
    same(actual, gradient(function))


@pytest.mark.parametrize("source", ["torch", "pr.seed"])
@pytest.mark.parametrize("calls_torchs", [False, True])
def test_a_subclass_of_checkpoint_function_keeps_its_forward(calls_torchs, source):
    class Doubling(CheckpointFunction):
        @staticmethod
        def forward(context, function, preserves, x):
            if calls_torchs:
                return 2 * CheckpointFunction.forward(context, function, preserves, x)
            state = torch.get_rng_state()
            CheckpointFunction.forward(context, torch.clone, preserves, x)
            context.run_function, context.fwd_cpu_state = function, state
            return 2 * function(x)

    pr.take_over_torch()
    Source(source)
    (y := Doubling.apply(F.dropout, True, x := ones())).sum().backward()
    same(2 * x.grad, y.detach())


def test_the_composable_checkpoint(device):
    pr.take_over_torch()
    model = _composable.checkpoint(torch.nn.Sequential(Noise(device), torch.nn.Dropout()))
    pr.seed(0, "portable")
    check_gradient_is_output(lambda model, x: model(x), model, ones(device))


class Noise(Source):
    def __init__(self, device):
        super().__init__("Generator", device)

    def forward(self, x):
        return x * super().forward(x)


def test_two_threads_recompute_at_once():
    """Autograd has a thread for each GPU, so DataParallel's replicas do so."""

    def replica():
        passes = iter([lambda: None, both_recompute.wait])
        check_gradient_is_output(
            checkpoint, lambda x: (next(passes)(), F.dropout(x))[1], ones(), use_reentrant=False
        )

    pr.take_over_torch()
    both_recompute = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        for each in [pool.submit(replica), pool.submit(replica)]:
            each.result()


def _seeded_in_a_fork(seed, device, _):
    with torch.random.fork_rng([0] * (device == "cuda")):
        torch.manual_seed(seed)
        return torch.rand(30, device=device)


def _drawn_in_a_fork(_, device, __):
    with torch.random.fork_rng([0] * (device == "cuda")):
        return torch.rand(30, device=device)


TABLES = {
    "a seed in a fork": _seeded_in_a_fork,
    "a fork": _drawn_in_a_fork,
    "one generator": lambda seed, device, kept: torch.rand(
        30, device=device, generator=kept.manual_seed(seed)
    ),
    "new generators": lambda seed, device, _: torch.rand(
        30, device=device, generator=torch.Generator(device).manual_seed(seed)
    ),
}


@both_kinds
@pytest.mark.parametrize("source", ["stock", "torch", "pr.seed"])
@pytest.mark.parametrize(
    ("table", "drawn_in"),
    [
        ("a fork", "forward"),
        *itertools.product(sorted(TABLES.keys() - {"a fork"}), ["forward", "backward"]),
    ],
)
def test_a_cached_table_that_only_one_pass_draws(table, drawn_in, source, reentrant, device):
    """Stock torch is right. After pr.seed, where the order of draws leaves doubt, we refuse."""

    def layer(x):
        x = x * cached(1) * torch.rand_like(x) * torch.rand_like(x)
        if drawn_in == "backward":
            cached.cache_clear()
        return x * (1 if table == "a fork" else TABLES[table](2, device, kept))

    if source != "stock":
        pr.take_over_torch()
        Source(source)
    kept = torch.Generator(device)
    cached = functools.cache(lambda seed: TABLES[table](seed, device, kept))
    if drawn_in == "backward":
        cached(1)
    try:
        check_gradient_is_output(checkpoint, layer, ones(device), use_reentrant=reentrant)
    except RuntimeError as error:
        assert source == "pr.seed" and "fork" in table and "must draw alike" in str(error)


def test_a_recomputation_may_end_with_one_more_draw():
    def layer(x):
        return x * torch.rand(30), torch.is_grad_enabled() and torch.rand(30) is not None

    pr.take_over_torch()
    check_gradient_is_output(lambda f, x: checkpoint(f, x, use_reentrant=True)[0], layer, ones())


@both_kinds
@pytest.mark.parametrize("source", ["torch", "pr.seed"])
@pytest.mark.parametrize("preserves", [False, True])
@pytest.mark.parametrize(
    "way", ["a seed after it", "a fork around its test", "the generator's seed"]
)
def test_a_kept_draw_that_seeding_or_a_fork_cuts_off(way, preserves, source, reentrant, device):
    def layer(x):
        with torch.random.fork_rng([0] * (device == "cuda"), enabled="fork" in way):
            if not cache:
                cache.append(torch.rand(30, device=device))
                cache[0] *= torch.rand(30, device=device)
        if way == "the generator's seed" and (source, device) == ("torch", "cpu"):
            torch.default_generator.manual_seed(2)
        elif "seed" in way:
            torch.manual_seed(2)
        return x * cache[0] * torch.rand_like(x) * torch.rand_like(x)

    pr.take_over_torch()
    Source(source)
    cache, preserves = [], preserves or "fork" in way
    check_gradient_is_output(
        checkpoint, layer, ones(device), use_reentrant=reentrant, preserve_rng_state=preserves
    )


@both_kinds
@pytest.mark.parametrize("switch", [pr.take_over_torch, pr.release_torch])
def test_a_take_over_or_release_between_the_passes_is_refused(switch, reentrant, device):
    if switch is pr.release_torch:
        pr.take_over_torch()
    drawing, plain = (
        checkpoint(f, ones(device), use_reentrant=reentrant) for f in (F.dropout, torch.sin)
    )
    switch()
    plain.sum().backward()
    with pytest.raises(RuntimeError, match=switch.__name__):
        drawing.sum().backward()
