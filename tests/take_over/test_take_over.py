"""torch's own random operators, taken over, in eager mode."""

import copy
import threading
import warnings

import pytest
import torch
import torch.nn.functional as F
from streams.portable_model import block
from support import run_python, same, slow, through_a_file
from support.torch_calls import CALLS, IN_EVERY_STREAM, PORTABLE_ONLY, an_input, assert_alike
from torch import distributions, nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, random_split
from torch.utils.flop_counter import FlopCounterMode

import paddle_rng as pr
from paddle_rng._extension.library import control

pytestmark = pytest.mark.every_torch

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def _taken_over():
    pr.take_over_torch()


def seeded(function, *args, seed=5):
    """The result, and the next draw, which shows how far the source has moved."""
    torch.manual_seed(seed)
    return function(*args), pr.uniform(2)


@pytest.mark.parametrize("name", CALLS)
def test_a_routed_call_on_any_device_gives_our_numbers_of_the_cpu(name, device):
    theirs, ours = CALLS[name]
    (actual, after), expected = seeded(theirs, an_input(device)), seeded(ours, an_input())
    assert_alike(name, actual, expected[0])
    same(after, expected[1])


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("context", [torch.inference_mode, lambda: FlopCounterMode(display=False)])
def test_modes_change_no_number(name, context):
    theirs = CALLS[name][0]
    expected = seeded(theirs, an_input())[0]
    with context():
        assert_alike(name, seeded(theirs, an_input())[0], expected)


@pytest.mark.parametrize("name", CALLS)
def test_dtype_strides_and_the_having_of_a_gradient_are_torchs(name, device):
    def facts():
        x = an_input(device).to(memory_format=torch.channels_last).requires_grad_()
        try:
            result = CALLS[name][0](x)
        except RuntimeError as error:
            return str(error)
        return result.dtype, result.stride(), result.requires_grad, result._version > 0

    routed = facts()
    pr.release_torch()
    stock = facts()
    assert routed[:3] == stock[:3]


@pytest.mark.parametrize(
    "name", [n for n in CALLS if any(w in n for w in ("dropout", "attention", "rrelu", "gamma"))]
)
def test_gradients_belong_to_the_numbers_drawn(name, device):
    def gradient(function):
        x = an_input(device).requires_grad_()
        return torch.autograd.grad(seeded(function, x)[0], x, torch.ones_like(function(x)))[0]

    torch.testing.assert_close(*map(gradient, CALLS[name]))


def test_a_filled_tensor_counts_one_write():
    x = torch.zeros(3)
    x.normal_().random_(5)
    assert x._version == 2


def test_torch_func_gives_the_numbers_of_eager_mode():
    x = an_input()
    for name in "dropout", "dropout2d", "alpha_dropout", "attention":
        theirs = CALLS[name][0]
        result, _ = seeded(lambda f=theirs: torch.func.vjp(f, x))[0]
        assert_alike(name, result, seeded(theirs, x)[0])
    mapped = torch.vmap(CALLS["dropout"][0], randomness="different")
    same(seeded(mapped, x)[0], seeded(CALLS["dropout"][1], x)[0])
    mapped = torch.vmap(lambda row: torch.randn(3), randomness="same")
    same(seeded(mapped, x)[0], seeded(pr.gaussian, 3)[0].expand(2, 3))


DISTRIBUTIONS = {
    "Normal": lambda x: distributions.Normal(x, x),
    "Uniform": lambda x: distributions.Uniform(x, x + 1),
    "Bernoulli": distributions.Bernoulli,
    "Categorical": distributions.Categorical,
    "Multinomial": lambda x: distributions.Multinomial(7, x),
    "Gamma": lambda x: distributions.Gamma(x, x),
    "Beta": lambda x: distributions.Beta(x, x + 1),
    "Dirichlet": distributions.Dirichlet,
    "Binomial": lambda x: distributions.Binomial(30, x),
    "Poisson": distributions.Poisson,
    "Exponential": distributions.Exponential,
    "Cauchy": lambda x: distributions.Cauchy(x, x),
    "StudentT": lambda x: distributions.StudentT(x + 3),
    "Laplace": lambda x: distributions.Laplace(x, x),
    "Gumbel": lambda x: distributions.Gumbel(x, x),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_torchs_distributions_draw_only_from_the_global_source(name, device):
    def sample(device):
        pr.seed(3, "portable")
        return DISTRIBUTIONS[name](an_input(device)).sample((2,)).cpu()

    before = torch.default_generator.get_state()
    torch.testing.assert_close(sample(device), sample("cpu"), rtol=1e-4, atol=1e-5)
    same(torch.default_generator.get_state(), before)


def _layer_by_layer(rnn, x):
    """Time first."""
    for layer in range(rnn.num_layers):
        options = {"proj_size": rnn.proj_size} if rnn.proj_size else {}
        one = type(rnn)(x.shape[-1], rnn.hidden_size, bidirectional=True, device="meta", **options)
        weights = {name: getattr(rnn, name.replace("l0", f"l{layer}")) for name in one.state_dict()}
        x = torch.func.functional_call(one, weights, pr.dropout(x, 0.4) if layer else x)[0]
    return x


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN, "projection"])
def test_recurrent_layers_drop_between_layers(kind, batch_first, device):
    options = {"proj_size": 3} if kind == "projection" else {}
    kind = nn.LSTM if options else kind
    rnn = kind(6, 7, 3, batch_first=batch_first, dropout=0.4, bidirectional=True, **options)
    x = an_input()[0]
    expected = seeded(_layer_by_layer, rnn, x)[0]
    with warnings.catch_warnings(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        warnings.filterwarnings("error", ".*(flatten_parameters|no route)")
        given = (x.transpose(0, 1) if batch_first else x).to(device)
        output, last = seeded(copy.deepcopy(rnn).to(device), given)[0]
    output = output.transpose(0, 1) if batch_first else output
    torch.testing.assert_close(output.cpu(), expected, rtol=1e-4, atol=1e-5)
    hidden = last[0] if kind is nn.LSTM else last
    assert len(hidden) == 6
    same(hidden[-2], output[-1, :, : hidden.shape[-1]])


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.RNN, {}),
        (nn.RNN, {"nonlinearity": "relu", "batch_first": True}),
        (nn.GRU, {"bidirectional": True}),
        (nn.LSTM, {}),
        (nn.LSTM, {"proj_size": 3, "bidirectional": True}),
    ],
    ids=lambda each: getattr(each, "__name__", None) or "-".join(each),
)
@pytest.mark.parametrize(
    "form", ["padded", "packed", pytest.param("autocast", marks=pytest.mark.cuda)]
)
def test_recurrent_layers_that_drop_nothing_equal_stock_torchs(form, kind, options, bias, device):
    def outputs_and_gradients():
        is_packed = form == "packed"
        given = pack_padded_sequence(x, [5, 4, 4, 2, 1]) if is_packed else x
        with (
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
            torch.autocast("cuda", enabled=form == "autocast"),
        ):
            output, last = rnn(given)
        output = output.data if is_packed else output
        return output, last, torch.autograd.grad(output.square().sum(), [x, *rnn.parameters()])

    pr.release_torch()
    rnn = kind(6, 7, 3, bias=bias, dropout=1e-9, **options).to(device)
    x = torch.randn(5, 5, 6, device=device, requires_grad=True)
    expected = outputs_and_gradients()
    pr.take_over_torch()
    tolerance = 1e-2 if (form, device) == ("autocast", "cuda") else 1e-4
    torch.testing.assert_close(outputs_and_gradients(), expected, rtol=tolerance, atol=tolerance)


def test_a_packed_sequence_of_equal_lengths_is_dropped_as_a_padded_one(device):
    rnn, x = nn.GRU(6, 7, 2, dropout=0.4, device=device), an_input(device)[0]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        packed = seeded(rnn, pack_padded_sequence(x, [4] * 5))[0][0]
        torch.testing.assert_close(packed.data, seeded(rnn, x)[0][0].flatten(0, 1))


def test_a_given_generator_gives_the_portable_stream_and_the_default_one_is_none(device):
    def generator():
        return torch.Generator().manual_seed(9)

    pr.seed(1)
    same(
        torch.randn(5, generator=generator(), device=device), pr.gaussian(5, generator=generator())
    )
    same(torch.randperm(9, generator=generator()), pr.randperm(9, generator=generator()))
    same(torch.rand(5, generator=torch.default_generator), pr.uniform(5, generator=pr.Generator(1)))


def test_all_64_bits_of_the_seed_count(device):
    low, high = 12345, 77 << 32
    torch.manual_seed(low)
    state = torch.default_generator.get_state()
    pr.release_torch()
    # Two words of torch's engine, from its own operator.
    a, b = (
        int(w) + 2**63 * (int(w) < 0) * 2 for w in torch.empty(2).long().random_(-(2**63), None)
    )
    pr.follow_torch("cpu")
    for seed in low, low + high:
        torch.manual_seed(seed)
        same(torch.default_generator.get_state()[8:], state[8:])
        same(pr.next_key(device), key_of(block((a ^ (seed - low), 0), 3, b)))


def key_of(words):
    return torch.tensor([int(word) for word in words], dtype=torch.uint64).view(torch.int64)


def test_the_default_source_is_back_after_a_release(device):
    for before in None, "cpu":
        pr.release_torch()
        pr.follow_torch(before)
        expected = seeded(lambda: pr.gaussian(5, device=device), seed=2**40)[0]
        pr.take_over_torch()
        pr.take_over_torch("torch")
        pr.release_torch()
        same(seeded(lambda: pr.gaussian(5, device=device), seed=2**40)[0], expected)


def test_a_saved_state_names_the_generator_that_is_followed():
    torch.manual_seed(2**40)
    state, expected = through_a_file(pr.get_rng_state()), pr.gaussian(5)
    pr.follow_torch()
    pr.set_rng_state(state)
    same(pr.gaussian(5), expected)


STOCK = """
import torch
from support import torch_calls
def results():
    torch.manual_seed(1)
    return [theirs(torch_calls.an_input()) for theirs, _ in torch_calls.CALLS.values()]
def tables():
    names = sorted(n for n in torch._C._dispatch_get_all_op_names() if n.startswith("aten::"))
    return [torch._C._dispatch_dump(name) for name in names]
import paddle_rng as pr, torch.distributed.tensor, warnings
stock, kernels = results(), tables()
warnings.simplefilter("error")
pr.take_over_torch()
assert not any(map(torch.equal, results(), stock))
changed = sum(a != b for a, b in zip(tables(), kernels))
pr.release_torch()
assert all(map(torch.equal, results(), stock)) and tables() == kernels
print(changed)
"""


def test_only_random_operators_change_and_a_release_leaves_torch_as_it_was():
    treatments = _treatments()
    touched = sum(kind in ("leaf", "composite", "warns") for kind in treatments.values())
    assert int(run_python("-c", STOCK)) == touched


def _treatments():
    pr.release_torch()
    try:
        return control.take_over(True)
    finally:
        control.release(True)


KNOWN = {
    "leaf": """normal_ uniform_ exponential_ bernoulli_ cauchy_ log_normal_ geometric_ random_
        randperm bernoulli normal poisson _standard_gamma _sample_dirichlet binomial multinomial
        native_dropout rrelu_with_noise rrelu_with_noise_""",
    "composite": """dropout dropout_ feature_dropout feature_dropout_ alpha_dropout alpha_dropout_
        feature_alpha_dropout feature_alpha_dropout_ lstm gru rnn_tanh rnn_relu
        scaled_dot_product_attention""",
    "made of others": """rand randn randint randperm rand_like randn_like randint_like bernoulli
        binomial cauchy exponential geometric log_normal normal normal_functional poisson random
        uniform native_dropout rrelu rrelu_ rrelu_with_noise_functional _sample_dirichlet
        _standard_gamma _scaled_dot_product_attention_math _cudnn_rnn _fused_dropout _lstm_mps
        miopen_rnn""",
    "silent": """_cudnn_attention_backward _cudnn_init_dropout_state _fill_mem_eff_dropout_mask_
        _fused_sdp_choice _nested_tensor_softmax_with_shape
        _scaled_dot_product_cudnn_attention_backward
        _scaled_dot_product_efficient_attention_backward""",
    "warns": """_cudnn_attention_forward _cudnn_attention_forward_no_dropout_inplace _cudnn_rnn
        _efficient_attention_forward _flash_attention_forward
        _flash_attention_forward_no_dropout_inplace _fused_dropout _lstm_mps miopen_rnn
        _scaled_dot_product_attention_math_for_mps _scaled_dot_product_cudnn_attention
        _scaled_dot_product_efficient_attention _scaled_dot_product_flash_attention
        _scaled_dot_product_flash_attention_for_cpu
        _scaled_dot_product_fused_attention_overrideable _triton_scaled_dot_attention""",
}


def test_torch_has_added_no_seeded_operator():
    treatments = _treatments()
    for name in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = name.partition("::")
        base, _, overload = rest.partition(".")
        op = getattr(getattr(aten, base, None), overload or "default", None)
        if namespace == "aten" and torch.Tag.nondeterministic_seeded in getattr(op, "tags", ()):
            assert base in KNOWN[treatments[name]].split(), f"{name} needs a look"


def _arguments_for(op):
    x = an_input().flatten(1)
    given = {"size": [3, 4], "n": 9, "num_samples": 2, "low": 1, "from": 1, "high": 9, "to": 9}
    given |= {"count": (x * 9).floor(), "train": True, "training": True, "generator": None}
    given |= {"names": None, "out1": x.bool(), "p": 0.3, "mean": 0.5, "std": 0.5}
    arguments = {}
    for each in op._schema.arguments:
        if str(each.type) == "Tensor" and each.name not in ("count", "out1"):
            arguments[each.name] = torch.tensor(9) if each.name == "high" else x.clone()
        elif each.name in given:
            arguments[each.name] = given[each.name]
    if "out" in arguments:
        is_index = "multinomial" in op.name()
        shape = x.shape if op is aten.normal.Tensor_float_out else 0  # torch does not resize that.
        arguments["out"] = torch.empty(shape, dtype=torch.int64 if is_index else torch.float32)
    return arguments


def test_every_overload_that_ends_in_a_leaf_draws_from_the_global_source():
    treatments, tried = _treatments(), 0
    pr.take_over_torch()
    pr.seed(1, "portable")
    for name, kind in treatments.items():
        base, _, overload = name.removeprefix("aten::").partition(".")
        if kind not in ("leaf", "made of others") or base in KNOWN["warns"] or "attention" in base:
            continue
        op, before = (
            getattr(getattr(aten, base), overload or "default"),
            torch.default_generator.get_state(),
        )
        with pr.record_draws() as draws:
            op(**_arguments_for(op))
        assert [draw.source for draw in draws] == ["pr.seed"], name
        assert torch.equal(torch.default_generator.get_state(), before), name
        tried += 1
    assert tried > 100


def _fused_attention(x, p):
    if x.is_cuda:
        return aten._scaled_dot_product_efficient_attention(x, x, x, None, False, p)
    with pytest.raises(RuntimeError, match="dropout") if p else warnings.catch_warnings():
        aten._scaled_dot_product_flash_attention_for_cpu(x, x, x, p)


def test_an_operator_without_a_route_warns_once_by_name_and_only_if_it_draws(device, recwarn):
    x = torch.ones(1, 2, 8, 8, device=device)
    _fused_attention(x, 0.0)
    assert not recwarn
    for _ in range(2):
        _fused_attention(x, 0.5)
    messages = [str(each.message) for each in recwarn]
    assert sum("no route for aten::_scaled_dot_product_" in each for each in messages) == 1
    recwarn.clear()
    pr.take_over_torch(attention="torch")
    _fused_attention(x, 0.5)
    assert not recwarn


@pytest.mark.cuda
def test_attention_can_be_left_to_torchs_fused_kernels():
    x = torch.ones(1, 2, 64, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    pr.take_over_torch(attention="torch")
    with pr.record_draws() as draws:
        result = F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
    assert not draws and "ScaledDotProduct" in result.grad_fn.name()


def test_it_holds_in_other_threads_and_in_backward(device):
    found = []

    def in_a_thread():
        thread = threading.Thread(target=lambda: found.append(torch.randn(3, device=device)))
        thread.start()
        thread.join()

    def in_backward():
        x = torch.ones(3, device=device, requires_grad=True)
        x.register_hook(lambda gradient: found.append(torch.randn_like(gradient)))
        x.sum().backward()

    for function in in_a_thread, in_backward:
        seeded(function)
        same(found.pop(), seeded(pr.gaussian, 3)[0])


def _noisy(x):
    return F.dropout(x * torch.randn_like(x), 0.3)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("stream", [None, "paddle", "portable"])
def test_torchs_checkpoint_is_right_with_every_source(stream, reentrant, device):
    def run(wrap):
        pr.seed(4, stream) if stream else torch.manual_seed(4)
        x = an_input(device).requires_grad_()
        wrap(lambda x: wrap(_noisy, _noisy(x)), wrap(_noisy, x)).sum().backward()
        return x.grad, torch.rand(3, device=device)

    checkpointed = run(lambda f, x: checkpoint(f, x, use_reentrant=reentrant))
    torch.testing.assert_close(checkpointed, run(lambda f, x: f(x)), rtol=0, atol=0)


def test_a_checkpoint_that_fails_leaves_no_tape_behind():
    pr.seed(1)
    with pytest.raises(ZeroDivisionError):
        checkpoint(lambda x: _noisy(x) + 1 / 0, an_input().requires_grad_(), use_reentrant=False)
    pr.seed(2)
    same(torch.rand(3), pr.uniform(3, generator=pr.Generator(2)))


def test_fork_rng_puts_the_sequence_back(device):
    def forked():
        with torch.random.fork_rng(devices=[]):
            torch.randn(3, device=device)

    same(seeded(forked)[1], seeded(lambda: None)[1])


class _Noise:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        state = torch.get_rng_state()
        routed = torch.randn(3)
        torch.set_rng_state(state)
        return routed, pr.gaussian(3)


@pytest.mark.parametrize("method", ["fork", slow("spawn")])
def test_workers_are_taken_over_and_seeded_apart(method):
    loader = DataLoader(_Noise(), None, num_workers=2, multiprocessing_context=method)
    routed, ours = map(torch.stack, zip(*seeded(list, loader)[0], strict=True))
    same(routed, ours)
    assert len(routed.unique()) == routed.numel()


@pytest.mark.parametrize("name", IN_EVERY_STREAM)
def test_after_pr_seed_routed_calls_give_paddles_numbers(name, device):
    def run(function):
        pr.seed(2021)
        return function(an_input(device)), pr.uniform(2, device=device)

    (actual, after), expected = map(run, IN_EVERY_STREAM[name])
    assert_alike(name, actual, expected[0])
    same(after, expected[1])


@pytest.mark.parametrize("name", PORTABLE_ONLY)
def test_what_paddle_has_no_answer_for_is_refused_and_moves_nothing(name):
    pr.seed(1)
    before = torch.default_generator.get_state()
    with pytest.raises(ValueError, match="only the portable stream"):
        PORTABLE_ONLY[name][0](an_input())
    same(pr.uniform(3), pr.uniform(3, generator=pr.Generator(1)))
    same(torch.default_generator.get_state(), before)


def test_a_loaders_own_seeds_leave_paddles_sequence_alone():
    pr.seed(1)
    loader = DataLoader(range(50), 50, shuffle=True)
    first, second = (next(iter(loader)) for _ in range(2))
    assert not torch.equal(first, second)
    # Paddle's random_split does draw from it.
    assert (
        random_split(range(9), [9])[0].indices == pr.randperm(9, generator=pr.Generator(1)).tolist()
    )


def test_taking_over_leaves_a_pr_seed_alone():
    pr.release_torch()
    pr.seed(1)
    first = pr.uniform(3)
    pr.take_over_torch()
    second = torch.rand(3)
    pr.release_torch()
    generator = pr.Generator(1)
    for drawn in first, second, pr.uniform(3):
        same(drawn, pr.uniform(3, generator=generator))


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="attention must be 'exact' or 'torch', got 'fast'"):
        pr.take_over_torch("fast")
    with pytest.raises(ValueError, match="device must be 'cpu' or None, got 'cuda'"):
        pr.follow_torch("cuda")


@pytest.mark.cuda
def test_a_graph_that_is_captured_by_hand_gives_the_numbers_of_pr_seed():
    x = torch.empty(9, device="cuda").normal_()
    pr.seed(1, "portable")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        x.normal_()
    generator = pr.Generator(1, "portable")
    for _ in range(2):
        graph.replay()
        same(x, pr.gaussian(9, generator=generator))
