"""How the private parts of torch behave, where paddle_rng relies on more than their names.

A failure here names the part that changed. The tests of each feature show what the part is for.
"""

import inspect
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
import torch.distributed as dist
from functorch.compile import aot_function, nop
from support import ops, same
from torch._functorch import partitioners
from torch._higher_order_ops.effects import has_effects
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr
from paddle_rng._compiler import guards
from paddle_rng._sources import tapes
from paddle_rng._sources.children import is_starting_workers
from paddle_rng._torch_private.eager import run_while_tracing
from paddle_rng._torch_private.loader import SeedingLoader, running_batches

pytestmark = pytest.mark.every_torch


@pytest.mark.parametrize("name", ["default_partition", "min_cut_rematerialization_partition"])
def test_both_partitioners_end_in_the_function_that_we_wrap(name, monkeypatch):
    def wrapper(joint, saved, saved_sym_nodes, *args, **kwargs):
        seen.append((isinstance(joint, torch.fx.GraphModule), str(saved[0]), saved_sym_nodes))
        return split(joint, saved, saved_sym_nodes, *args, **kwargs)

    seen, split = [], partitioners._extract_fwd_bwd_modules
    monkeypatch.setattr(partitioners, "_extract_fwd_bwd_modules", wrapper)
    traced = aot_function(torch.sin, nop, partition_fn=getattr(partitioners, name))
    traced(torch.ones(3, requires_grad=True))
    assert seen == [(True, "primals_1", [])]


def test_our_mark_for_a_constant_function_is_dynamos():
    theirs, ours = torch.compiler.assume_constant_result(lambda: 1), run_while_tracing(lambda: 1)
    assert vars(ours).items() <= vars(theirs).items()


def test_global_draws_are_effects():
    assert has_effects(ops._draw_global.default) and has_effects(ops._next_seed.default)
    assert not has_effects(ops._draw_pure.default)


def test_the_direct_call_takes_plain_arguments_and_leaves_others_to_torch():
    assert type(torch.ops.paddle_rng.gaussian).__call__.__name__ == "call"
    assert len(inspect.signature(ops.gaussian).parameters) == 2  # Any arguments and keywords.
    expected = ops.gaussian.default([3], 1.0, seed=5)
    same(ops.gaussian.attempt(([3], 1), {"seed": 5}), expected)
    assert ops.gaussian.attempt(([np.int64(3)], 1), {"seed": 5}) is None
    same(ops.gaussian([np.int64(3)], 1, seed=5), expected)


def test_the_direct_call_leaves_modes_and_subclasses_their_turn():
    seen = []

    class Mode(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    class Subclass(torch.Tensor):
        pass

    with Mode():
        pr.gaussian(3)
    assert seen == [ops.gaussian]
    assert type(pr.poisson(torch.ones(3).as_subclass(Subclass))) is Subclass


def test_torchs_own_factories_still_follow_the_default_device():
    with torch.device("meta"):
        assert torch.ones(1).is_meta and ops.gaussian([1]).is_meta
        assert torch.compile(lambda: torch.ones(1), fullgraph=True, backend="eager")().is_meta


def test_module_conversions_go_through_apply():
    generator = pr.Generator(1).to_empty(device="cpu").type(torch.float16)
    same(generator.get_state(), pr.Generator(1).get_state())


def _noisy_checkpoint(x):
    return checkpoint(lambda x: x * pr.gaussian(x.shape), x, use_reentrant=False)


@pytest.mark.parametrize("fault", ["the wrapper is bypassed", "saved values are ignored"])
def test_a_partitioner_that_escapes_the_patch_is_refused(fault, monkeypatch):
    def gradient_is_right():
        torch.compiler.reset()
        x = torch.ones(9, requires_grad=True)
        y = torch.compile(_noisy_checkpoint, fullgraph=True, backend="aot_eager_decomp_partition")(
            x
        )
        return torch.equal(torch.autograd.grad(y.sum(), x)[0], y)

    pr.seed(1)
    with torch._functorch.config.patch(enable_autograd_cache=False):
        assert gradient_is_right()
        wrapper = partitioners._extract_fwd_bwd_modules

        class Unchanging(list):
            def __iadd__(self, more):
                return self

        def ignoring(joint, saved, *args, **kwargs):
            return wrapper(joint, Unchanging(saved), *args, **kwargs)

        split = wrapper.__wrapped__ if "bypassed" in fault else ignoring
        monkeypatch.setattr(partitioners, "_extract_fwd_bwd_modules", split)
        with pytest.raises(RuntimeError, match="could not make the partitioner"):
            gradient_is_right()


def test_a_loader_starts_its_workers_while_it_makes_its_iterator():
    seen = []

    class Sampler(list):
        def __iter__(self):
            seen.append(is_starting_workers())
            return super().__iter__()

    iter(torch.utils.data.DataLoader([0], None, sampler=Sampler([0])))
    assert seen[0] and not is_starting_workers()


@pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("persistent", "starts", "workers"), [(False, 2, [0, 1, 0] * 2), (True, 1, [0, 1] * 3)]
)
def test_a_loader_starts_workers_in_get_iterator_and_deals_by_a_cycle(persistent, starts, workers):
    seen = []

    class Loader(SeedingLoader):
        def _next_worker_init_fn(self):
            seen.append(id(self))
            return int

    def worker(_):
        return torch.utils.data.get_worker_info().id

    options = {"num_workers": 2, "collate_fn": worker, "multiprocessing_context": "fork"}
    loader = Loader(range(3), persistent_workers=persistent, **options)
    assert [*loader, *loader] == workers and len(seen) == starts


@pytest.mark.parametrize("reentrant", [False, True])
def test_torchs_checkpoint_looks_up_what_we_patch(reentrant, monkeypatch):
    made = []
    monkeypatch.setattr(tapes.control, "Tape", lambda: made.append(1) or 1 / 0)
    with tapes.taped(), pytest.raises(ZeroDivisionError):
        checkpoint(torch.sin, torch.ones(1, requires_grad=True), use_reentrant=reentrant)
    assert made == [1]


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize(
    ("workers", "asked_for"), [(0, [0, 0, 1, 1]), (1, [0, 0, 1, 1, 2, 2, 3, 3])]
)
def test_how_a_loader_counts_its_batches(workers, asked_for):
    found = []

    def indices():
        for index in range(20):
            found.append((batches := running_batches(), batches.formed()))
            yield index

    iterator = iter(
        torch.utils.data.DataLoader(
            range(20), 2, sampler=indices(), num_workers=workers, drop_last=True
        )
    )
    next(iterator), next(iterator)
    del iterator
    batches = found[0][0]
    assert [number for _, number in found] == asked_for
    assert (batches.delivered(), batches.least, batches.skips) == (2, 2, False)
    assert running_batches() is None


@pytest.mark.parametrize("reentrant", [False, True])
def test_torchs_checkpoint_is_known_by_its_frames(reentrant, monkeypatch):
    """So it does not read the source's state, which would wait for a GPU."""
    sources, read = [], tapes.control.torch_states.state_of_cpu
    monkeypatch.setattr(
        tapes.control.torch_states, "state_of_cpu", lambda s, n: sources.append(s) or read(s, n)
    )
    pr.take_over_torch()
    pr.seed(0)
    checkpoint(torch.sin, torch.ones(1, requires_grad=True), use_reentrant=reentrant).backward()
    torch.ops.higher_order.run_and_save_rng_state(torch.ops.aten.rand.default, [1], device="cpu")
    torch.get_rng_state()
    assert [source is None for source in sources] == [True, True, True, False]


def test_a_backend_runs_in_a_compile_context_and_under_our_tag():
    seen = []

    def backend(graph, inputs):
        seen.append((guards.is_compiler_at_work(), torch.compiler.config.cache_key_tag))
        return graph

    torch.compile(lambda: pr.gaussian(3), backend=backend, fullgraph=True)()
    ((at_work, tag),) = seen
    assert at_work and guards.circumstances() in tag and not guards.is_compiler_at_work()


def test_torchs_truncated_normal_ends_in_what_we_patch():
    with patch.object(torch.nn.init, "_no_grad_trunc_normal_") as stand_in:
        torch.nn.init.trunc_normal_(x := torch.empty(3), 0.5, 2.0, -1.0, 3.0)
    stand_in.assert_called_once_with(x, 0.5, 2.0, -1.0, 3.0, generator=None)


def test_dtensors_factories_and_operators_end_in_what_we_patch():
    from torch.distributed import tensor

    with patch.object(tensor._api, "_dtensor_init_helper") as stand_in:
        tensor.rand(3), tensor.randn(3)
    assert [call.args[0] for call in stand_in.mock_calls] == [torch.rand, torch.randn]

    handlers, sine = tensor.DTensor._op_dispatcher._custom_op_handlers, torch.ops.aten.sin.default
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        x = tensor.ones(3, device_mesh=tensor.init_device_mesh("cpu", (1,)))
        with patch.dict(handlers, {sine: (handler := Mock(return_value=x))}):
            x.sin()
    finally:
        dist.destroy_process_group()
    handler.assert_called_once_with(sine, (x,), {})
