"""The numbers inside pr.per_sample and pr.use, in eager mode, checkpoints and compiled graphs."""

import io
import re
import threading
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from functorch.compile import make_boxed_func
from support import same
from support.torch_calls import CALLS, an_input, assert_alike
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import paddle_rng as pr

KEY = pr.key(11)
IDS = [5, -2, 2**40]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def keys_of(ids, place):
    """Those of draws with one axis or two, as the manual defines them."""
    return pr.split(pr.fold_in(KEY, ids), 1)[:, 0] ^ pr.split(KEY, place + 1)[place]


def test_draws_with_few_axes_have_the_numbers_of_release_0_2(device):
    with pr.per_sample(KEY.to(device), torch.tensor(IDS)):
        drawn = [pr.gaussian(shape, device=device) for shape in ((3, 5), (3,), ())]
        order, orders = pr.randperm(3, device=device), pr.randperm(20, batch=3, device=device)
        wide = pr.gaussian((3, 5), dtype=torch.complex64, device=device)
    places = pr.split(KEY, 4)
    same(drawn[0], pr.gaussian((3, 5), key=keys_of(IDS, 0)))
    same(drawn[1], pr.gaussian(3, key=keys_of(IDS, 1)))
    same(drawn[2], pr.gaussian((), key=places[2]))
    same(order, pr.randperm(3, key=places[3]))
    same(orders, pr.randperm(20, key=keys_of(IDS, 4)))
    same(wide, pr.gaussian((3, 5), dtype=torch.complex64, key=keys_of(IDS, 5)))


def test_use_with_a_key_counts_its_draws(device):
    pr.take_over_torch()
    block, keys = pr.use(KEY), pr.split(KEY, 3)
    for _ in range(2):  # Each `with` starts again.
        with block:
            drawn = torch.rand((), device=device), torch.randn(2, 3, device=device), pr.randperm(9)
        same(drawn[0], pr.uniform((), key=keys[0]))
        same(drawn[1], pr.gaussian((2, 3), key=keys[1]))
        same(drawn[2], pr.randperm(9, key=keys[2]))


def test_a_region_and_a_gradient_change_no_number(device):
    mean = torch.zeros(3, 5, device=device, requires_grad=True)
    drawn = []
    for options in {"device": device}, {"mean": mean}, {"region": slice(1, 3), "device": device}:
        with pr.per_sample(KEY, IDS):
            drawn.append(pr.gaussian((3, 5), **options).detach())
    same(drawn[1], drawn[0])
    same(drawn[2], drawn[0][1:])


# These have no axis for the batch, or use one sample's values for all.
NOT_BY_SAMPLE = ("randperm", "randint below a size", "bernoulli_ of a tensor", "normal of both")


@pytest.mark.parametrize("name", [name for name in CALLS if name not in NOT_BY_SAMPLE])
def test_a_routed_call_ignores_the_rest_of_the_batch(name, device):
    pr.take_over_torch()

    def draw(rows):
        with pr.per_sample(KEY, [IDS[row] for row in rows]):
            torch.rand(())
            return CALLS[name][0](an_input(device, batch=3)[rows])

    whole = draw([0, 1, 2])
    assert_alike(name, draw([2, 0]), whole[[2, 0]])
    assert_alike(name, draw([1]), whole[[1]])


@pytest.mark.parametrize("batch_first", [False, True])
def test_recurrent_layers_find_their_batch_axis(batch_first):
    pr.take_over_torch()
    rnn, axis = nn.LSTM(6, 7, 3, dropout=0.5, batch_first=batch_first), 1 - batch_first
    x = an_input()[0, :3].movedim(0, axis)
    with pr.per_sample(KEY, IDS):
        whole = rnn(x)[0]
        with pytest.raises(ValueError, match="padded"):
            rnn(nn.utils.rnn.pack_sequence(list(an_input()[0, :3])))
    with pr.per_sample(KEY, IDS[1:2]):
        torch.testing.assert_close(rnn(x.narrow(axis, 1, 1))[0], whole.narrow(axis, 1, 1))


BLOCKS = {
    "per_sample": lambda seed=11: pr.per_sample(pr.key(seed), IDS),
    "key": lambda seed=11: pr.use(pr.key(seed)),
    "Generator": lambda seed=11: pr.use(pr.Generator(seed)),
    "portable Generator": lambda seed=11: pr.use(pr.Generator(seed, "portable")),
    "torch.Generator": lambda seed=11: pr.use(torch.Generator().manual_seed(seed)),
}


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("stream", [None, "paddle"])
def test_the_global_source_waits_even_through_an_error(block, stream):
    def next_draw(run):
        pr.seed(1, stream) if stream else torch.manual_seed(1)
        with pytest.raises(ZeroDivisionError):
            run()
        return pr.gaussian(3)

    def failing():
        with BLOCKS[block]():
            pr.gaussian(3) + 1 / 0

    same(next_draw(failing), next_draw(lambda: 1 / 0))


@pytest.mark.parametrize("stream", ["paddle", "portable"])
def test_use_serves_plain_and_routed_calls_and_nests(stream, device):
    pr.take_over_torch()
    generator, twin = (pr.Generator(3, stream, device=device) for _ in range(2))
    with pr.use(generator):
        first = torch.randn(4, device=device)
        with pr.per_sample(KEY, IDS):
            inner = pr.gaussian(3)
        explicit = pr.gaussian(3, key=KEY)
        second = pr.uniform(4, device=device)
    same(first, pr.gaussian(4, generator=twin))
    same(second, pr.uniform(4, generator=twin))
    same(inner, pr.gaussian(3, key=keys_of(IDS, 0)))
    same(explicit, pr.gaussian(3, key=KEY))
    same(generator.get_state(), twin.get_state())


def test_each_thread_has_its_own_block():
    barrier, found = threading.Barrier(2), {}

    def draw(sample):
        with pr.per_sample(KEY, [sample]):
            barrier.wait()
            found[sample] = pr.gaussian(1)
            barrier.wait()

    threads = [threading.Thread(target=draw, args=[sample]) for sample in (1, 2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    for sample in 1, 2:
        same(found[sample], pr.gaussian(1, key=keys_of([sample], 0)))


def test_a_worker_that_is_forked_inside_a_block_is_outside_it():
    loader = DataLoader(
        range(2), num_workers=2, collate_fn=lambda _: pr.gaussian(1), multiprocessing_context="fork"
    )
    with BLOCKS["per_sample"]():
        first, second = loader
    assert first != second


def _noisy(x):
    return pr.dropout(x * pr.gaussian_like(x), 0.3)


class ForeignCheckpoint(torch.autograd.Function):
    """It knows only of torch's generator, and its copy of the state cannot lead it to a block."""

    @staticmethod
    def forward(ctx, function, x):
        ctx.function, ctx.x, ctx.state = function, x, torch.get_rng_state().clone()
        return function(x)

    @staticmethod
    def backward(ctx, gradient):
        x = ctx.x.detach().requires_grad_()
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.set_rng_state(ctx.state)
            return None, *torch.autograd.grad(ctx.function(x), x, gradient)


CHECKPOINTS = {
    "torch's": lambda f, x: checkpoint(f, x, use_reentrant=False),
    "reentrant": lambda f, x: checkpoint(f, x, use_reentrant=True),
    "ours": lambda f, x: pr.checkpoint(f, x, use_reentrant=False),
}


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("kind", CHECKPOINTS)
@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_two_blocks_forwards_and_then_their_backwards(block, kind, device):
    def gradient(wrap):
        x, losses = an_input(device, batch=3).requires_grad_(), []
        for seed in 1, 2:
            with BLOCKS[block](seed):
                losses.append(wrap(lambda x: wrap(_noisy, _noisy(x)), _noisy(x)).sum())
        losses[0].backward()
        with BLOCKS[block](3):  # Another block has no say in it.
            losses[1].backward()
        return x.grad

    same(gradient(CHECKPOINTS[kind]), gradient(lambda f, x: f(x)))


@pytest.mark.parametrize("block", BLOCKS)
def test_a_recomputation_that_has_lost_its_block_is_refused(block, device):
    pr.follow_torch("cpu")
    x = an_input(device, batch=3).requires_grad_()
    with BLOCKS[block]():
        inside = ForeignCheckpoint.apply(_noisy, x)
        with pytest.raises(RuntimeError, match=r"inside pr.per_sample or pr.use"):
            inside.sum().backward(retain_graph=True)
    with pytest.raises(RuntimeError, match=r"inside pr.per_sample or pr.use"):
        inside.sum().backward()
    outside = ForeignCheckpoint.apply(_noisy, x)
    torch.testing.assert_close(torch.autograd.grad(outside.sum(), x)[0] * x, outside)


def test_a_block_inside_a_recomputed_function_is_right():
    def function(x):
        with BLOCKS["per_sample"]():
            return _noisy(x)

    x = an_input(batch=3).requires_grad_()
    result = ForeignCheckpoint.apply(function, x)
    torch.testing.assert_close(torch.autograd.grad(result.sum(), x)[0] * x, result)


def _model(x):
    x = checkpoint(
        lambda x: F.dropout(x + torch.randn(x.shape[1:]).to(x), 0.3), x, use_reentrant=False
    )
    return _noisy(x.flatten(0, 1)) + pr.gumbel((), device=x.device) + pr.gamma(x.abs() + 1).mean()


@torch._dynamo.config.patch(error_on_recompile=True)
def test_it_compiles_once_for_all_ids_and_batch_sizes(device):
    pr.take_over_torch()
    compiled = torch.compile(_model, fullgraph=True, dynamic=True)

    def step(function, ids):
        x = an_input(device, batch=len(ids)).requires_grad_()
        with pr.per_sample(pr.key(len(ids)), ids, batch_axis=0, others="shared"):
            result = function(x)
        return result, torch.autograd.grad(result.sum(), x)

    for ids in IDS, [7, 8, 9], range(9), [1, 2]:
        torch.testing.assert_close(step(compiled, ids), step(_model, ids), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_compiled_function_follows_the_block_that_it_runs_in(block):
    def entering(x):
        with BLOCKS[block]():
            return _noisy(x)

    x, compiled = an_input(batch=3), torch.compile(_noisy, fullgraph=True, backend="aot_eager")
    compiled(x)
    with BLOCKS[block]():
        inside = compiled(x)
    same(inside, entering(x))
    same(torch.compile(entering, backend="aot_eager")(x), inside)


class _Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def test_an_exported_program_follows_the_block_or_is_refused():
    def exported(function):
        program = torch.export.export(_Calling(function), (x,)).run_decompositions()
        torch.export.save(program, file := io.BytesIO())
        return torch.export.load(io.BytesIO(file.getvalue())).module()

    x = an_input(batch=3)
    follows, refused = exported(_noisy), exported(lambda x: pr.gamma(x))
    with BLOCKS["per_sample"]():
        inside = follows(x)
        with pytest.raises(RuntimeError, match=r"traced outside pr.per_sample"):
            refused(x)
    with BLOCKS["per_sample"]():
        same(inside, _noisy(x))


def test_vmap_over_the_batch_is_right_or_refused():
    x = an_input(batch=3)
    with BLOCKS["per_sample"]():
        mapped = torch.vmap(_noisy, randomness="different")(x)
        with pytest.raises(RuntimeError, match="would depend on the batch"):
            torch.vmap(pr.gamma, randomness="different")(x)
    with BLOCKS["per_sample"]():
        same(mapped, _noisy(x))


def test_ids_are_copied_and_may_be_none_at_all():
    ids = torch.tensor(IDS)
    with pr.per_sample(KEY, ids):
        ids.zero_()
        same(pr.gaussian(3), pr.gaussian(3, key=keys_of(IDS, 0)))
    with pr.per_sample(KEY, []):
        assert pr.gaussian((0, 3)).shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pr.per_sample(3, [1]), TypeError, "key must be an int64 tensor"),
        (lambda: pr.per_sample(pr.split(KEY, 2), [1]), ValueError, "key must be one key"),
        (lambda: pr.per_sample(KEY, 3), TypeError, "ids must be a tensor or a sequence"),
        (lambda: pr.per_sample(KEY, [0.5]), TypeError, "an id"),
        (lambda: pr.per_sample(KEY, torch.ones(2)), TypeError, "ids must be integers"),
        (lambda: pr.per_sample(KEY, KEY[None]), ValueError, r"got shape \[1, 2\]"),
        (lambda: pr.use(3), TypeError, "generator must be"),
        (lambda: pr.use(pr.split(KEY, 2)), ValueError, "key must be one key"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_call_that_names_another_stream_than_the_blocks_is_refused():
    with BLOCKS["per_sample"](), pytest.raises(ValueError, match=r"pr.per_sample gives 'portable'"):
        pr.gaussian(3, stream="paddle")
    with BLOCKS["Generator"](), pytest.raises(ValueError, match=r"pr.use gives 'paddle'"):
        pr.gaussian(3, stream="portable")


@pytest.mark.parametrize("source", ["pr.seed", "torch", "Generator", "per_sample"])
def test_a_compiled_exported_program_gives_eager_numbers_through_pure_draws(source):
    def function(x):
        return pr.poisson(x.abs()) + pr.gaussian(x.shape, region=slice(1, 2)) + pr.randperm(6)

    def run(model):
        pr.seed(3, "portable") if source == "pr.seed" else torch.manual_seed(3)
        with BLOCKS.get(source.replace("Gen", "portable Gen"), nullcontext)():
            return model(x)

    def note_operators(graph, inputs):
        operators.update(re.findall(r"paddle_rng\.(\w+)", str(graph.graph)))
        return make_boxed_func(graph)

    x, operators = an_input(batch=3), set()
    program = torch.export.export(_Calling(function), (x,)).run_decompositions().module()
    compiled = torch.compile(program, backend=aot_autograd(fw_compiler=note_operators))
    same(run(compiled), run(function))
    assert "_sample" in operators and ("_sample_table" in operators) == (source == "per_sample")
