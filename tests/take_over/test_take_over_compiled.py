"""torch's own random operators, taken over, under torch.compile and torch.export."""

import io
import math
import threading

import pytest
import torch
import torch.nn.functional as F
from support import run_python, same, slow_except
from support.torch_calls import CALLS, IN_EVERY_STREAM, an_input, assert_alike
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch._inductor.utils import fresh_cache
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._mode_utils import no_dispatch
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr

# Dynamo cannot trace these, with us or without.
UNTRACEABLE = ("random_",)
TRACEABLE = [name for name in CALLS if name not in UNTRACEABLE]


@pytest.fixture(autouse=True)
def _taken_over():
    torch.compiler.reset()
    pr.take_over_torch()


def run(function, *args, stream=None):
    """The result, and the next draw, which shows how far the source has moved."""
    torch.manual_seed(5)
    pr.seed(5, stream, "A100") if stream else pr.follow_torch("cpu")
    return function(*args), pr.uniform(2)


def every(names):
    return lambda x: {name: CALLS[name][0](x) for name in names}


def assert_as_eager(function, compiled, x, stream=None):
    (actual, after), expected = (run(f, x, stream=stream) for f in (compiled, function))
    for name in actual:
        assert_alike(name, actual[name], expected[0][name])
    same(after, expected[1])


@pytest.mark.parametrize("stream", slow_except([None, "portable", "paddle"], None))
def test_inductor_gives_the_numbers_of_eager_mode(stream, device):
    function = every([n for n in TRACEABLE if stream != "paddle" or n in IN_EVERY_STREAM])
    assert_as_eager(function, torch.compile(function, fullgraph=True), an_input(device), stream)


@pytest.mark.every_torch
@pytest.mark.parametrize(
    "context", slow_except([torch.enable_grad, torch.inference_mode], torch.enable_grad)
)
def test_no_random_operator_of_torchs_is_left_in_a_graph_with_dynamic_shapes(context):
    graphs = []

    def keep(graph, inputs):
        graphs.append(graph)
        return graph

    function = every([name for name in TRACEABLE if name != "rand out"])
    backend = torch._dynamo.backends.common.aot_autograd(fw_compiler=keep)
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=backend)
    with context():
        for batch in 7, 9:
            assert_as_eager(function, compiled, an_input(batch=batch))
    (graph,) = graphs
    targets = [getattr(node.target, "tags", ()) for node in graph.graph.nodes]
    assert not any(torch.Tag.nondeterministic_seeded in tags for tags in targets)
    assert graph.code.count("_host_keys") == 1


def _noisy(x):
    x = F.dropout(x * torch.randn_like(x), 0.3)
    torch.rand(3)  # Unused, but it moves the source.
    return F.scaled_dot_product_attention(x, x, F.rrelu(x, training=True), dropout_p=0.2)


def _checkpointed(x):
    return _noisy(checkpoint(_noisy, x, use_reentrant=False))


def _with_gradient(function):
    def both(x):
        x = x.clone().requires_grad_()
        result = function(x)
        return result.detach().clone(), torch.autograd.grad(result.square().sum(), x)[0].clone()

    return both


def close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("stream", slow_except([None, "paddle_gpu"], "paddle_gpu"))
def test_a_compiled_checkpoint_has_the_right_gradient(stream, device):
    def seeded(function):
        pr.seed(5, stream, "A100") if stream else torch.manual_seed(5)
        return _with_gradient(function)(an_input(device)), pr.uniform(2)

    close(seeded(torch.compile(_checkpointed, fullgraph=True)), seeded(lambda x: _noisy(_noisy(x))))


def test_a_checkpoint_around_a_compiled_function_has_the_right_gradient(device):
    compiled = torch.compile(_noisy, backend="aot_eager")
    around = _with_gradient(lambda x: checkpoint(compiled, x, use_reentrant=False))
    for stream in None, "portable":
        x = an_input(device)
        close(run(around, x, stream=stream), run(_with_gradient(_noisy), x, stream=stream))


def test_a_draw_in_a_compiled_backward_comes_after_those_made_since_the_forward():
    class NoisyGradient(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + torch.rand_like(x))
        backward = staticmethod(lambda ctx, gradient: gradient + pr.gaussian(gradient.shape))

    def step(function):
        x = torch.ones(3, requires_grad=True)
        y, between = function(x), torch.rand(3)
        return y, between, torch.autograd.grad(y.sum(), x)

    compiled = torch.compile(lambda x: NoisyGradient.apply(x), fullgraph=True, backend="aot_eager")
    close(run(step, compiled), run(step, NoisyGradient.apply))


@pytest.mark.slow
def test_a_graph_has_room_for_any_number_of_keys():
    def many(x):
        return sum(torch.rand_like(x) for _ in range(260))

    compiled = torch.compile(many, fullgraph=True, backend="aot_eager")
    close(run(compiled, torch.ones(2)), run(many, torch.ones(2)))


def test_torchs_own_draws_keep_their_turn_when_it_is_only_followed():
    def mixed(x):
        return pr.gaussian_like(x), torch.randn_like(x), pr.gaussian_like(x)

    pr.release_torch()
    pr.follow_torch("cpu")
    compiled = torch.compile(mixed, fullgraph=True, backend="aot_eager")
    close(run(compiled, torch.ones(2)), run(mixed, torch.ones(2)))


@pytest.mark.every_torch
def test_one_compiled_function_follows_each_change_of_source_and_a_release():
    def function(x):
        return {"noise": F.rrelu(torch.randn_like(x), training=True) + pr.gaussian_like(x)}

    counter = CompileCounterWithBackend("aot_eager")
    compiled, x = torch.compile(function, fullgraph=True, backend=counter), an_input()
    for stream in None, "portable", "paddle_gpu", None, "portable":
        assert_as_eager(function, compiled, x, stream)
    assert counter.frame_count == 3
    pr.follow_torch("cpu")
    pr.release_torch()
    assert_as_eager(function, compiled, x)


CACHED = """
import sys, torch, paddle_rng as pr
def draw(function):
    torch.manual_seed(0)
    return function(torch.zeros(9))
function = lambda x: x + torch.randn_like(x)
compiled = torch.compile(function)
stock = draw(compiled)
pr.take_over_torch()
assert torch.equal(draw(compiled), draw(function))
with pr.per_sample(pr.key(1), range(9)):
    inside = draw(compiled)
with pr.per_sample(pr.key(1), range(9)):
    assert torch.equal(inside, draw(function))
pr.release_torch()
assert torch.equal(draw(compiled), stock)
"""


@pytest.mark.slow
def test_what_is_in_the_caches_does_not_matter(tmp_path):
    for _ in range(2):
        run_python("-c", CACHED, TORCHINDUCTOR_CACHE_DIR=str(tmp_path))


@torch.library.custom_op("paddle_rng_tests::noisy_gradient", mutates_args=())
def _noisy_gradient(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


_noisy_gradient.register_fake(torch.empty_like)
_noisy_gradient.register_autograd(lambda _, gradient: gradient * torch.rand_like(gradient))


@torch.compiler.allow_in_graph
class _OpaqueNoisyGradient(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: gradient * torch.rand_like(gradient))


@torch.compiler.allow_in_graph
def _opaque_function(x):
    return _OpaqueNoisyGradient.apply(x)


HIDDEN_DRAWS = {
    "operator": lambda x: _noisy_gradient(x),
    "in a subgraph": lambda x: checkpoint(lambda x: _noisy_gradient(x), x, use_reentrant=False),
    "autograd.Function": lambda x: _OpaqueNoisyGradient.apply(x),
    "function": lambda x: _opaque_function(x),
}


@pytest.mark.every_torch
@pytest.mark.parametrize("name", slow_except(HIDDEN_DRAWS, "operator"))
def test_a_graph_whose_only_draw_is_in_backward_is_cached_apart(name):
    def gradient(function):
        torch.manual_seed(5)
        return _with_gradient(function)(torch.ones(4))

    function, compiled = HIDDEN_DRAWS[name], torch.compile(HIDDEN_DRAWS[name], fullgraph=True)
    with fresh_cache():
        pr.release_torch()
        stock = gradient(compiled)
        for _ in "a cold cache", "a warm cache":
            pr.take_over_torch()
            close(gradient(compiled), gradient(function))
            pr.release_torch()
            close(gradient(compiled), stock)


class _NoisyInBackward(TwoTensor):
    """As a class of low-precision tensors may round at random."""

    @classmethod
    def __torch_dispatch__(cls, op, types, args, kwargs):
        result = super().__torch_dispatch__(op, types, args, kwargs)
        return (
            cls(torch.rand_like(result.a), result.b) if op is torch.ops.aten.cos.default else result
        )

    @staticmethod
    def __tensor_unflatten__(parts, _, size, stride):
        return _NoisyInBackward(parts["a"], parts["b"], size, stride)


@pytest.mark.slow
def test_a_graph_on_another_librarys_tensors_is_cached_apart():
    def gradient(function):
        torch.manual_seed(5)
        x = _NoisyInBackward(torch.ones(4), torch.ones(4)).requires_grad_()
        return torch.autograd.grad(function(x), x, x.detach())[0].a

    compiled = torch.compile(torch.sin, fullgraph=True)
    with fresh_cache():
        pr.release_torch()
        gradient(compiled)
        pr.take_over_torch()
        close(gradient(compiled), gradient(torch.sin))


@pytest.mark.every_torch
def test_a_graph_that_cannot_draw_is_compiled_once_for_all_sources():
    class Doubling(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, gradient: 2 * gradient)

    def function(x):
        x = checkpoint(layer, Doubling.apply(x), use_reentrant=False)[1:] / math.sqrt(len(x))
        return pr.dropout(torch.ops.aten.sin(x), key=key).sum()

    layer = torch.nn.Sequential(torch.nn.Linear(6, 6), torch.nn.GELU(), torch.nn.LayerNorm(6))
    key = pr.key(1)
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=counter)
    counts = []
    for stream in None, "portable", "paddle":
        run(compiled, torch.ones(3, 6, requires_grad=True), stream=stream)
        counts.append(counter.frame_count)
    assert counts[0] == counts[-1] > 0


@pytest.mark.slow
def test_taking_over_does_not_import_the_compiler():
    code = (
        "import sys, paddle_rng as pr; pr.take_over_torch(); print('torch._dynamo' in sys.modules)"
    )
    stock = "import sys, torch.distributed.tensor; print('torch._dynamo' in sys.modules)"
    assert run_python("-c", code) == run_python("-c", stock)


FIRST_GRAPH = """
import torch, paddle_rng as pr
pr.take_over_torch()
layer, x = torch.nn.Linear(3, 3), torch.ones(2, 3)
torch.testing.assert_close(torch.compile(layer)(x), layer(x))

def draw(function):
    torch.manual_seed(0)
    return function(x)
assert torch.equal(draw(torch.compile(torch.rand_like)), draw(pr.uniform_like))
"""


@pytest.mark.every_torch
def test_the_first_graph_of_a_process_may_have_no_draw():
    """Inductor traces its own patterns during the first graph that misses its caches."""
    run_python(
        "-c", FIRST_GRAPH, TORCHINDUCTOR_FX_GRAPH_CACHE="0", TORCHINDUCTOR_AUTOGRAD_CACHE="0"
    )


def test_it_holds_for_a_graph_that_another_thread_compiles():
    def function(x):
        return x + torch.rand_like(x)

    found, x = [], torch.zeros(9)
    thread = threading.Thread(target=lambda: found.append(run(torch.compile(function), x)))
    thread.start()
    thread.join()
    close(found[0], run(function, x))


@pytest.mark.parametrize("for_real", [unset_fake_temporarily, no_dispatch])
def test_a_compilers_own_inputs_do_not_move_paddles_sequence(for_real):
    def time_a_kernel(graph):  # As Inductor does on a GPU, to see if a product should be padded.
        with for_real():
            inputs.append(torch.randn(3))

    inputs = []
    options = {"joint_custom_pre_pass": time_a_kernel}
    compiled = torch.compile(torch.rand_like, options=options)
    close(*(run(f, torch.ones(3), stream="paddle") for f in (compiled, torch.rand_like)))
    assert [type(each) for each in inputs] == [torch.Tensor]


@pytest.mark.cuda
@pytest.mark.parametrize("scoped", [False, True])
def test_reduce_overhead_replays_with_the_numbers_of_eager_mode(scoped):
    def steps(function):
        for step in range(5):
            torch.compiler.cudagraph_mark_step_begin()
            block = pr.per_sample(pr.key(step), [step, 9], others="shared")
            with block if scoped else torch.enable_grad():
                yield _with_gradient(function)(an_input("cuda"))

    counters.clear()
    compiled = torch.compile(_checkpointed, fullgraph=True, mode="reduce-overhead")
    close(run(list, steps(compiled)), run(list, steps(_checkpointed)))
    assert counters["inductor"]["cudagraph_skips"] == 0


class _Model(torch.nn.Module):
    def forward(self, x):
        return _noisy(x) + torch.distributions.Gamma(x, 1, validate_args=False).sample()


@pytest.mark.every_torch
@pytest.mark.parametrize("decomposed", [False, True])
def test_an_exported_program_gives_the_numbers_of_eager_mode(decomposed, device):
    x = an_input(device)
    program = torch.export.export(_Model(), (x,))
    torch.export.save(program.run_decompositions() if decomposed else program, file := io.BytesIO())
    file.seek(0)
    module = torch.export.load(file).module()
    for stream in None, "portable":
        close(run(module, x, stream=stream), run(_Model(), x, stream=stream))


@pytest.mark.parametrize("routed", [False, True])
def test_onnx_export_of_a_draw_is_refused(routed):
    pytest.importorskip("onnxscript")
    model = _Model() if routed else torch.nn.Sequential(pr.nn.GaussianNoise())
    with pytest.raises(RuntimeError, match="ONNX has no operator with paddle_rng's numbers"):
        torch.onnx.export(model, (an_input(),), verbose=False)


def test_a_model_that_draws_nothing_still_exports_to_onnx():
    pytest.importorskip("onnxscript")
    model = torch.nn.TransformerEncoderLayer(6, 2, 8, dropout=0.5, batch_first=True).eval()
    program = torch.onnx.export(model, (an_input()[0],), verbose=False)
    assert "Softmax" in {node.op_type for node in program.model.graph}
