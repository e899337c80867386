"""Attention dropout without the weights in memory, against attention written out in float64."""

import itertools
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from packaging.version import Version
from support import ROOT, run_python, slow, slow_except
from torch.nn.attention import SDPBackend, sdpa_kernel

import paddle_rng as pr
from paddle_rng._attention import hooks
from take_over.attention_cases import (
    BACKENDS,
    CASES,
    LARGE_CASES,
    OTHER_CHECKS,
    POSITIONED,
    check,
    check_around_the_compiler,
    check_strides,
    checkpointed,
    choosing,
    results,
    routed,
    written_out,
)

triton = pytest.importorskip("triton")
compilation = pytest.importorskip("paddle_rng._attention.compilation")
DTYPES = [torch.float32, torch.bfloat16, torch.float16]


@pytest.fixture(autouse=True)
def _taken_over():
    pr.take_over_torch()


@pytest.mark.skipif(
    Version(triton.__version__) < Version("3.7") and Version(np.__version__) >= Version("2.4"),
    reason="this Triton's interpreter cannot run a loop with this NumPy",
)
@pytest.mark.parametrize(
    "mode",
    slow_except(
        [
            "eager",
            "every case",
            "mixed tiles",
            "compiled",
            "long enough for descriptors",
            *LARGE_CASES,
        ],
        "eager",
    ),
)
def test_in_tritons_interpreter(mode):
    run_python(ROOT / "tests/take_over/attention_cases.py", mode, TRITON_INTERPRET="1")


@pytest.mark.cuda
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("dtype", "scoped"), [(torch.float32, False), (torch.bfloat16, True)])
def test_on_the_gpu(name, dtype, scoped):
    check(name, "cuda", dtype, scoped)


@pytest.mark.cuda
@pytest.mark.parametrize("name", LARGE_CASES)
@pytest.mark.parametrize("scoped", [False, "packed"])
def test_large_cases_on_the_gpu(name, scoped):
    check(name, "cuda", torch.float16, scoped)


@pytest.mark.cuda
@pytest.mark.parametrize("width", [40, 64, 128, 256])
@pytest.mark.parametrize("length", [128, 449, 1030])
def test_the_tuned_tiles_are_right_and_repeat(width, length, monkeypatch):
    sizes = 3, 6, 3, length, length, width
    for options in {"is_causal": True}, {"attn_mask": torch.arange(length)[None] % 7 < 5}:
        monkeypatch.setitem(CASES, "tuned", (sizes, {"enable_gqa": True, **options}))
        check("tuned", "cuda", torch.float16, scoped=False)
        once, again = (results(routed, "tuned", "cuda", torch.float16, False) for _ in range(2))
        assert all(map(torch.equal, once, again))


@pytest.mark.cuda
@pytest.mark.parametrize(("name", "scoped"), POSITIONED)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_with_positions_on_the_gpu(name, scoped, dtype):
    check(name, "cuda", dtype, scoped)


@pytest.mark.cuda
@pytest.mark.parametrize("scoped", [False, True, "left-padded"])
@pytest.mark.parametrize("compiled", [False, True])
def test_checkpointed_and_compiled(compiled, scoped):
    function = (
        torch.compile(checkpointed, fullgraph=True, dynamic=True) if compiled else checkpointed
    )
    for name in "padded", "grouped":
        check(name, "cuda", torch.float16, scoped, function)


@pytest.mark.cuda
@pytest.mark.parametrize("one_check", [*OTHER_CHECKS, check_around_the_compiler])
def test_the_other_checks_on_the_gpu(one_check):
    one_check("cuda")


def test_the_written_out_form_takes_a_mask_beside_is_causal_where_torch_does(device):
    def with_paddles_mask(function):
        pr.seed(1)
        return results(function, "padded and causal", device, torch.float32, False)

    with choosing(SDPBackend.EFFICIENT_ATTENTION, device):
        actual = with_paddles_mask(routed)
    torch.testing.assert_close(actual, with_paddles_mask(written_out), rtol=2e-5, atol=2e-5)


@pytest.mark.every_torch
@pytest.mark.parametrize("stream", ["portable", "paddle_gpu"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_result_has_the_strides_of_the_kernel_that_torch_would_choose(backend, stream, device):
    check_strides(device, backend, stream)


@pytest.mark.parametrize(
    ("backend", "stream"),
    [("EFFICIENT_ATTENTION", "portable"), slow("FLASH_ATTENTION", "paddle_gpu")],
)
def test_a_compiled_result_has_those_strides_too(backend, stream, device):
    torch.compiler.reset()
    compiled = torch.compile(routed, fullgraph=True, dynamic=True, backend="aot_eager")
    check_strides(device, backend, stream, compiled)


def test_three_axes_are_a_batch_of_one_where_a_fused_kernel_takes_them():
    x, mask = _ones(5, 3, 8).transpose(0, 1), _ones(1, 3, 5, 5, dtype=torch.bool)
    for backend in SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION:
        with choosing(backend):
            in_a_batch = routed(x[None], x[None], x[None], 0.5)
            assert routed(x, x, x, 0.5, attn_mask=mask).stride() == in_a_batch[0].stride()


def _outcome(call):
    try:
        result = call()
    except (RuntimeError, IndexError) as error:
        return type(error), str(error)
    return (
        result.dtype,
        result.shape,
        [s for s, n in zip(result.stride(), result.shape, strict=True) if n > 1],
    )


def _unusual_calls(device, dtype):
    def ones(*shape, dtype=dtype):
        return torch.ones(shape, device=device, dtype=dtype)

    def attend(query, key, value, backends=None, **options):
        with sdpa_kernel(backends) if backends else nullcontext():
            return routed(query, key, value, 0.25, **options)

    x, few, flat = ones(2, 16, 4, 8).transpose(1, 2), ones(2, 2, 24, 8), ones(2, 16, 8)
    mask = ones(16, 16, dtype=torch.bool)
    calls = {
        "more keys": partial(attend, x.contiguous(), *[ones(2, 4, 24, 8)] * 2, is_causal=True),
        "groups": partial(attend, x, few, few, enable_gqa=True),
        "groups, not asked for": partial(attend, x, few, few),
        "groups that do not divide": partial(attend, x, *[ones(2, 3, 24, 8)] * 2, enable_gqa=True),
        "wider values": partial(attend, x, x, ones(2, 4, 16, 16)),
        "keys that broadcast": partial(attend, x, x[:1], x[:1]),
        "features apart": partial(attend, ones(2, 4, 8, 16).mT, x, x),
        "three axes, heads inside": partial(attend, *[x[0]] * 3),
        "five axes": partial(attend, *[x[None]] * 3),
        "a mask": partial(attend, x, x, x, attn_mask=mask),
        "a learnt bias": partial(attend, x, x, x, attn_mask=ones(2, 4, 16, 16).requires_grad_()),
        "a mask of integers": partial(attend, x, x, x, attn_mask=mask.long()),
        "both masks": partial(attend, x, x, x, attn_mask=mask, is_causal=True),
        "both masks, three axes": partial(attend, *[flat] * 3, attn_mask=mask, is_causal=True),
        "both masks, math": partial(
            attend, x, x, x, SDPBackend.MATH, attn_mask=mask, is_causal=True
        ),
        "too large a mask": partial(attend, *[flat[0]] * 3, attn_mask=mask.expand(3, 16, 16)),
        "a scalar bias from the CPU": partial(attend, *[flat[0]] * 3, attn_mask=torch.tensor(1.0)),
        "flash with a mask": partial(attend, x, x, x, SDPBackend.FLASH_ATTENTION, attn_mask=mask),
    }
    for name in BACKENDS:
        calls[f"{name}, three axes"] = partial(attend, *[flat] * 3, getattr(SDPBackend, name))
    return calls


@pytest.mark.every_torch
@pytest.mark.filterwarnings("ignore::UserWarning")  # torch says why each kernel is not used.
@pytest.mark.parametrize("stream", ["portable", "paddle"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_errors_and_strides_are_those_of_stock_torch(dtype, stream, device):
    calls = _unusual_calls(device, dtype)
    pr.seed(1, stream)
    actual = {name: _outcome(call) for name, call in calls.items()}
    pr.release_torch()
    assert actual == {name: _outcome(call) for name, call in calls.items()}


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("extra", [{}, {"add_bias_kv": True, "add_zero_attn": True}], ids=len)
def test_multihead_attention_that_drops_nothing_is_stock_torchs(extra, batch_first, device):
    layer = torch.nn.MultiheadAttention(16, 2, 1e-12, batch_first=batch_first, **extra).to(device)
    x = pr.gaussian((5, 5, 16), key=pr.key(1, device)).requires_grad_()
    later = torch.ones(5, 5, dtype=torch.bool, device=device).triu(1)
    masks = [
        {},
        {"attn_mask": later, "is_causal": True},
        {"attn_mask": later.expand(10, 5, 5)},
        {"key_padding_mask": later},
        {"key_padding_mask": later, "attn_mask": later, "is_causal": True},
    ]

    def outcomes():
        for mask, need_weights in itertools.product(masks, [False, True]):
            output, weights = layer(x, x, x, need_weights=need_weights, **mask)
            yield output, output.stride(), weights, torch.autograd.grad(output.sin().sum(), x)

    actual = list(outcomes())
    pr.release_torch()
    torch.testing.assert_close(actual, list(outcomes()), rtol=1e-4, atol=1e-4)


@pytest.mark.cuda
def test_an_expanded_boolean_mask_needs_no_more_memory_than_in_stock_torch():
    mask = torch.ones(1, 1, 2048, 2048, dtype=torch.bool, device="cuda").expand(4, 16, -1, -1)
    x = torch.ones(4, 16, 2048, 64, device="cuda", dtype=torch.bfloat16)

    def peak():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        routed(x, x, x, 0.1, attn_mask=mask)
        return torch.cuda.max_memory_allocated() - before

    taken_over = peak()
    pr.release_torch()
    assert taken_over <= peak()


@pytest.mark.cuda
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("length", [4096, 4097, 2**14])
def test_the_mask_has_its_stated_share_of_memory(length, is_causal):
    x = torch.ones(1, 8, length, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    output = routed(x, x, x, 0.1, is_causal=is_causal)
    saved = (torch.cuda.memory_allocated() - before) / x.nbytes - 1
    assert saved < 0.2 + (0 if length > 4096 else 2 if is_causal else 4)
    output.backward(x)
    # Beside the mask or its strip, there are the output, three gradients and their sum.
    assert (torch.cuda.max_memory_allocated() - before) / x.nbytes < 5.3 + max(saved, 2)


@pytest.mark.cuda
def test_a_mask_of_more_than_2_to_the_34_elements_is_right():
    length, last = 2**15 + 1, slice(-2, None)
    x = pr.gaussian((1, 17, length, 16), std=2.0, key=pr.key(1, "cuda"), dtype=torch.float16)
    with pr.fork_rng():
        output = routed(x, x.flip(2), x, 0.5)
    whole, rows = (1, 17, length, length), (slice(None), slice(None), last)
    weights = (x[rows].double() @ x.flip(2).double().mT / 4).softmax(-1)
    expected = pr.dropout(weights, 0.5, region=rows, full_shape=whole) @ x.double()
    torch.testing.assert_close(output[rows].double(), expected, rtol=0, atol=2e-2)


def _ones(*shape, **options):
    return torch.ones(shape or (2, 2, 4, 8), **options)


def _with_tangent():
    with torch.autograd.forward_ad.dual_level():
        x = torch.autograd.forward_ad.make_dual(_ones(), _ones())
        routed(x, x, x, 0.5)


def _under(context):
    with context:
        routed(_ones(), _ones(), _ones(), 0.5)


LEFT_TO_THE_WRITTEN_OUT_FORM = {
    "three axes": lambda: routed(*[_ones(2, 4, 8)] * 3, 0.5),
    "float64": lambda: routed(*[_ones(dtype=torch.float64)] * 3, 0.5),
    "very wide heads": lambda: routed(*[_ones(1, 1, 2, 257)] * 3, 0.5),
    "values of another width": lambda: routed(_ones(), _ones(), _ones(2, 2, 4, 3), 0.5),
    "keys that broadcast": lambda: routed(_ones(), *[_ones(1, 2, 4, 8)] * 2, 0.5),
    "a rate of one": lambda: routed(*[_ones()] * 3, 1.0),
    "vmap": lambda: torch.vmap(lambda x: routed(x, x, x, 0.5), randomness="same")(_ones()[None]),
    "forward mode": _with_tangent,
    "torch's math backend": lambda: _under(sdpa_kernel(SDPBackend.MATH)),
    "a Paddle stream": lambda: _under(pr.use(pr.Generator(1))),
}


@pytest.mark.parametrize("name", LEFT_TO_THE_WRITTEN_OUT_FORM)
def test_what_the_kernels_cannot_serve_is_written_out(name, monkeypatch):
    monkeypatch.setattr(hooks, "has_kernels", lambda _: True)
    monkeypatch.setattr(compilation, "interpret", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        routed(_ones(), _ones(), _ones(), 0.5)
    LEFT_TO_THE_WRITTEN_OUT_FORM[name]()


def _kind(argument):
    """As csrc/torch/attention/triton.cpp names it, if every size is treated as a stride."""
    if isinstance(argument, torch.Tensor):
        return f"*{str(argument.dtype)[6:].replace('float', 'fp').replace('int', 'i')}:16".replace(
            "bfp", "bf"
        )
    if isinstance(argument, float):
        return "fp32"
    return "1" if argument == 1 else "i32:8" if argument % 8 == 0 else "i32"


SHARED_KIB = {80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}  # The most for a program.
QUICK = [(90, torch.bfloat16, 128, False), (86, torch.bfloat16, 64, True)]


@pytest.mark.every_torch
@pytest.mark.parametrize(
    ("capability", "dtype", "width", "has_bias"),
    [
        case if case in QUICK else slow(*case)
        for case in itertools.product(SHARED_KIB, DTYPES[:2], [64, 128, 256], [False, True])
    ],
    ids=str,
)
def test_the_kernels_compile_and_fit(capability, dtype, width, has_bias, monkeypatch):
    def compile_instead(name, groups, facts, _):
        kinds = [[*map(_kind, group)] for group in groups]
        kernel = compilation.compile_for(card, name, kinds, facts)
        assert kernel.shared_bytes <= card.shared_bytes
        # The launcher passes these, and then two pointers that Triton adds.
        passed = [8 if kind[0] == "*" else 4 for group in kinds for kind in group if kind != "1"]
        assert kernel.parameter_bytes == [*passed, 8, 8]
        assert (kernel.scratch_bytes > 0) <= (capability == 90)
        compiled.append(name)

    compiled, card = [], compilation.Card(capability, SHARED_KIB[capability] * 1024)
    monkeypatch.setattr(compilation, "interpret", compile_instead)
    monkeypatch.setattr(hooks, "has_kernels", lambda _: True)
    x = torch.zeros(2, 4, 2048, width, dtype=dtype, requires_grad=True)
    bias = torch.zeros(2048, 2048, requires_grad=True)
    options = {"attn_mask": bias} if has_bias else {"is_causal": True}
    routed(x, x[:, :2], x[:, :2], 0.1, enable_gqa=True, **options).backward(x)
    assert len(compiled) == 3 + has_bias
