"""What a compiled graph with draws saves, how it is cached, and where a draw may stand in it."""

from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from support import same, slow_except
from support.offline import fusing_on
from torch._dynamo.utils import counters
from torch._higher_order_ops import while_loop
from torch._inductor.utils import fresh_cache, is_cudagraph_unsafe_op

import paddle_rng as pr
from paddle_rng._compiler import fusion

KINDS = ["plain", "pr.seed", "Generator", "key", "routed", "per_sample"]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


class Dropping:
    def __init__(self, kind, device="cpu"):
        self.kind, self.device = kind, device
        self.source = {
            "Generator": {"generator": pr.Generator(1, "portable", device=device)},
            "key": {"key": pr.key(1, device)},
        }.get(kind, {})
        if kind in ("routed", "per_sample"):
            pr.take_over_torch()

    def __call__(self, x):
        return F.dropout(x, 0.3) if self.kind == "routed" else pr.dropout(x, 0.3, **self.source)

    def step(self, function, rows=6):
        """The result, its gradient, and the source's next draw."""
        pr.seed(2, "portable") if self.kind == "pr.seed" else torch.manual_seed(2)
        if self.kind == "Generator":
            self.source["generator"].manual_seed(2)
        x = torch.ones(rows, 500, device=self.device, requires_grad=True)
        with (
            pr.per_sample(pr.key(1), range(rows), others="shared")
            if self.kind == "per_sample"
            else torch.enable_grad()
        ):
            y = function(x)
        return y, torch.autograd.grad(y.sum(), x), self(torch.ones(9, device=self.device))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_dropout_saves_its_key_and_not_its_mask(kind, dynamic, device):
    def function(x):
        return drop(drop(x).t()) * 2

    def measured(x):
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            return compiled(x)

    drop, saved = Dropping(kind, device), []
    compiled = torch.compile(
        function, fullgraph=True, dynamic=dynamic, backend="aot_eager_decomp_partition"
    )
    for rows in 6, 9:
        torch.testing.assert_close(drop.step(measured, rows), drop.step(function, rows))
    assert {each.dtype for each in saved} == {torch.int64}
    assert max(each.numel() for each in saved) <= 3 * 500  # A key and a shift for each row.


@pytest.mark.parametrize("inside", [False, True])
def test_a_key_may_be_overwritten_before_backward(inside, device):
    def function(x, key):
        y = pr.dropout(x, key=key)
        if inside:
            key.add_(1)
        return y

    x, key = torch.ones(99, device=device, requires_grad=True), pr.key(1, device)
    y = torch.compile(function, fullgraph=True)(x, key)
    key.add_(1)
    same(torch.autograd.grad(y.sum(), x)[0], y.detach())


def test_a_key_may_be_mixed_along_more_paths_than_could_be_walked():
    def function(x, key):
        for _ in range(60):  # Each round doubles the paths to the graph's input.
            key = key ^ (key >> 7)
        return pr.dropout(x, key=key)

    x, key = torch.ones(99, requires_grad=True), pr.key(1)
    y = torch.compile(function, fullgraph=True, backend="aot_eager")(x, key)
    same(y, function(x, key))
    same(torch.autograd.grad(y.sum(), x)[0], y.detach())


@pytest.mark.slow
def test_a_chain_of_cheap_operators_may_be_longer_than_pythons_stack():
    def function(x):
        for _ in range(1100):  # By default it holds 1000 frames.
            x = -x
        return x.sin()

    x = torch.ones(8, requires_grad=True)
    torch.compile(pr.dropout, backend="aot_eager")(x)  # From now on the partitioner is wrapped.
    y = torch.compile(function, fullgraph=True, backend="aot_eager")(x)
    same(*(torch.autograd.grad(each.sum(), x)[0] for each in (y, function(x))))


@pytest.mark.every_torch
@pytest.mark.parametrize("kind", slow_except(KINDS, "routed"))
def test_a_graph_is_cached_until_the_lowering_changes(kind, device, monkeypatch):
    def function(x):
        return drop(x) * 2

    def hits():
        counters.clear()
        torch.compiler.reset()
        torch.testing.assert_close(drop.step(torch.compile(function)), drop.step(function))
        return counters["aot_autograd"]["autograd_cache_hit"], counters["inductor"][
            "fxgraph_cache_hit"
        ]

    drop = Dropping(kind, device)
    with fresh_cache():
        assert hits() == (0, 0)
        assert hits() == (1, 2)
        monkeypatch.setattr(fusion, "version", lambda: 1)
        assert hits() == (0, 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("backend", slow_except(["aot_eager", "inductor"], "aot_eager"))
def test_a_nested_region(kind, backend, device):
    drop = Dropping(kind, device)
    region = torch.compiler.nested_compile_region(lambda x: drop(x.sin()))

    def function(x):
        region(x)  # Unused, but it moves the source.
        return region(region(x)) + region(x) + 2 * region(x) + drop(x)

    compiled = torch.compile(function, fullgraph=True, backend=backend)
    with fusing_on(device) if kind == "key" else nullcontext():
        torch.testing.assert_close(drop.step(compiled), drop.step(function))


def test_a_graph_may_read_and_write_a_state_between_its_draws():
    def function(x, state):
        def draw():
            return torch.ops.paddle_rng.uniform_like(x, state=state, stream="portable")

        first, saved, second = draw(), state.clone(), draw()
        state.copy_(saved)
        return first, second, draw()

    def run(function):
        return torch.stack(function(torch.ones(5), pr.Generator(1, "portable").state))

    same(run(torch.compile(function, fullgraph=True, backend="aot_eager")), run(function))


def test_keys_from_the_host_are_marked_to_stay_outside_cuda_graphs():
    def note(nodes):
        marks.extend(
            is_cudagraph_unsafe_op(each.node) for each in nodes if "paddle_rng" in name(each)
        )
        return nodes

    def name(node):
        return str(getattr(node.node, "op_overload", ""))

    drop, marks = Dropping("per_sample"), []
    with fusing_on("cpu"), torch._inductor.config.patch(_pre_fusion_custom_pass=note):
        drop.step(torch.compile(lambda x: drop(x), fullgraph=True))
    assert marks == [True, True]  # The rows' keys, and the draw's.


def test_only_a_region_that_advances_a_source_is_inlined():
    def backend(graph, inputs):
        targets.extend(node.target for node in graph.graph.nodes)
        return graph

    targets, key = [], pr.key(1)
    pure = torch.compiler.nested_compile_region(lambda x: pr.dropout(x, key=key))
    stateful = torch.compiler.nested_compile_region(lambda x: pr.dropout(x))
    torch.compile(lambda x: pure(stateful(pure(x))), fullgraph=True, backend=backend)(torch.ones(3))
    assert targets.count(torch.ops.higher_order.invoke_subgraph) == 2


def _branch(draw, x):
    return torch.cond(x.sum() > 0, draw, torch.sin, (x,))


def _loop(draw, x):
    return while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, draw(x)), (torch.tensor(0), x))[1]


@pytest.mark.every_torch
@pytest.mark.parametrize(
    ("flow", "kind"),
    [
        (_branch, "plain"),
        (_branch, "routed"),
        *[(_loop, kind) for kind in ("plain", "Generator", "routed")],
    ],
)
def test_a_stateful_draw_in_control_flow_is_refused_with_the_cure(flow, kind):
    drop = Dropping(kind)
    compiled = torch.compile(
        lambda x: flow(lambda x: drop(x), x), fullgraph=True, backend="aot_eager"
    )
    with pytest.raises(RuntimeError, match=r"Take key = pr\.next_key\(\) before it"):
        compiled(torch.ones(9))


@pytest.mark.slow
def test_the_cure_for_control_flow():
    def function(x):
        key = pr.next_key()

        def body(step, x):
            return step + 1, x + pr.gaussian(9, key=pr.fold_in(key, step))

        x = _branch(lambda x: pr.dropout(x, key=key), x)
        return while_loop(lambda step, x: step < 3, body, (torch.tensor(0), x))[1]

    actual = torch.compile(function, fullgraph=True)(torch.ones(9))
    torch.manual_seed(0)
    key = pr.next_key()
    noise = sum(pr.gaussian(9, key=pr.fold_in(key, step)) for step in range(3))
    torch.testing.assert_close(actual, pr.dropout(torch.ones(9), key=key) + noise)


def test_a_bad_argument_is_named_where_no_graph_may_break():
    compiled = torch.compile(lambda key: pr.gaussian(8, std=-1, key=key), fullgraph=True)
    with pytest.raises(RuntimeError, match="std must not be negative"):
        compiled(pr.key(1))
