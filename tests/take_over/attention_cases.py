"""Checks of the attention kernels. Run as a program, it makes them in Triton's interpreter."""

import sys
import warnings
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch.autograd.functional import hessian, jacobian
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import paddle_rng as pr
from paddle_rng._attention import hooks


def _padding(batch, length):
    return (torch.arange(length) < length - 3 * torch.arange(batch)[:, None])[:, None, None]


def _with_an_empty_row(queries, length):
    return (torch.arange(length) % 3 < 2) & (torch.arange(queries)[:, None] != 1)


def _least_floats(queries, length):
    return ~_with_an_empty_row(queries, length) * torch.finfo(torch.float16).min


def _learnt(*shape):
    return pr.gaussian(shape, key=pr.key(9)).requires_grad_()


_GROUPED = {"enable_gqa": True}
# name: the sizes (batch, heads, key heads, queries, keys, features), and the keywords.
CASES = {
    "whole tiles": ((2, 2, 2, 64, 128, 16), {}),
    "one element": ((1, 1, 1, 1, 1, 1), {}),
    "odd sizes": ((2, 3, 3, 67, 71, 24), {"scale": 0.3}),
    "causal": ((2, 2, 2, 132, 132, 16), {"is_causal": True}),
    "causal, more keys": ((1, 2, 2, 9, 70, 8), {"is_causal": True}),
    "causal, more queries": ((1, 2, 2, 70, 10, 8), {"is_causal": True}),
    "grouped": ((2, 6, 2, 20, 37, 16), {"enable_gqa": True, "is_causal": True}),
    "one head of keys": ((2, 3, 1, 9, 12, 16), {}),
    "padded": ((3, 2, 2, 9, 68, 16), {"attn_mask": _padding(3, 68)}),
    "padded and causal": ((3, 2, 2, 70, 70, 16), {"attn_mask": _padding(3, 70), "is_causal": True}),
    "a row that sees nothing": ((2, 2, 2, 5, 70, 16), {"attn_mask": _with_an_empty_row(5, 70)}),
    "a bias": ((2, 2, 2, 5, 70, 16), {"attn_mask": _least_floats(5, 70) + torch.arange(70) / 32}),
    "wide heads": ((1, 2, 2, 33, 40, 256), {}),
    "a negative scale": ((1, 2, 2, 9, 70, 16), {"scale": -0.3}),
    "long enough for descriptors": ((1, 4, 2, 200, 261, 104), {"is_causal": True, **_GROUPED}),
    "a learnt bias": ((2, 2, 2, 70, 67, 16), {"attn_mask": _learnt(2, 2, 70, 67)}),
    "a bias for each head": ((3, 4, 2, 9, 72, 16), {"attn_mask": _learnt(4, 9, 72), **_GROUPED}),
    "a bias for each sample": ((2, 3, 3, 9, 12, 16), {"attn_mask": _learnt(2, 1, 1, 12)}),
    "a bias for each query": ((2, 2, 2, 9, 12, 16), {"attn_mask": _learnt(9, 1)}),
    "a causal bias": ((2, 2, 2, 70, 140, 16), {"attn_mask": _learnt(70, 140), "is_causal": True}),
}
# These are too long for their masks to be saved, or have more samples than a bias has programs.
LARGE_CASES = {
    "strips": ((1, 2, 1, 2049, 2179, 16), {"attn_mask": _learnt(2, 2049, 2179)}),
    "causal strips": ((1, 1, 1, 2179, 2051, 16), {"is_causal": True}),
    "a few heads at a time": ((3, 2, 1, 2049, 2049, 16), {"is_causal": True}),
    "many windows": ((301, 2, 2, 7, 7, 16), {"attn_mask": _learnt(1, 2, 7, 7)}),
}
# With more keys than queries, only the queries have positions.
POSITIONED = [
    ("causal", "left-padded"),
    ("causal", "packed"),
    ("padded and causal", "left-padded"),
    ("odd sizes", "packed"),
    ("wide heads", "left-padded"),
]


@contextmanager
def choosing(backend, device="cpu"):
    """torch chooses this kernel. On the CPU, which has none with dropout, it only says so."""
    if device == "cuda":
        with sdpa_kernel(backend):
            yield
        return
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of the kernel that this replaces.
            library.impl("_fused_sdp_choice", lambda *args, **kwargs: int(backend), "CPU")
        yield


def written_out(
    query, key, value, p, attn_mask=None, is_causal=False, scale=None, enable_gqa=False
):
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = query @ key.mT * (scale or query.shape[-1] ** -0.5)
    if is_causal:
        earlier = torch.ones_like(scores, dtype=torch.bool).tril()
        if attn_mask is not None and attn_mask.is_floating_point():
            scores, attn_mask = scores + attn_mask, None
        attn_mask = earlier if attn_mask is None else earlier & attn_mask
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        least = torch.finfo(scores.dtype).min
        weights = scores.masked_fill(~attn_mask, least).softmax(-1) * attn_mask
    else:
        weights = (scores if attn_mask is None else scores + attn_mask).softmax(-1)
    return pr.dropout(weights, p) @ value


def routed(query, key, value, p, **options):
    return F.scaled_dot_product_attention(query, key, value, dropout_p=p, **options)


def checkpointed(*arguments, **options):
    return checkpoint(routed, *arguments, use_reentrant=False, **options)


def block_for(scoped, batch, length):
    """`scoped` is False, True, or the kind of positions that the block has."""
    if scoped in (False, True):
        return pr.per_sample(pr.key(4), range(7, 7 + batch)) if scoped else nullcontext()
    places, rows = torch.arange(length), torch.arange(batch)[:, None]
    if scoped == "left-padded":
        return pr.per_sample(pr.key(4), rows[:, 0], positions=(places - 5 * rows).clamp_min(-1))
    is_second = places >= length // 3 + rows
    positions = places - is_second * (length // 3 + rows)
    return pr.per_sample(pr.key(4), 2 * rows + is_second, positions=positions)


def results(function, name, device, dtype, scoped, in_dtype=None):
    """The output, the gradients and the next draw."""
    (batch, heads, key_heads, queries, length, width), options = (CASES | LARGE_CASES)[name]
    shapes = [
        (batch, n, h, width)
        for n, h in [(queries, heads), *[(length, key_heads)] * 2, (queries, heads)]
    ]
    *inputs, gradient = (
        pr.gaussian(shape, key=pr.key(seed), dtype=dtype).to(device, in_dtype).transpose(1, 2)
        for seed, shape in enumerate(shapes)
    )
    wanted = [x.requires_grad_() for x in inputs]
    if (mask := options.get("attn_mask")) is not None:
        own = mask.detach().to(dtype).to(in_dtype) if mask.is_floating_point() else mask
        options = {**options, "attn_mask": own.to(device).requires_grad_(mask.requires_grad)}
        wanted += [options["attn_mask"]] * mask.requires_grad
    torch.manual_seed(1)
    with block_for(scoped, batch, queries):
        output, after = function(*inputs, 0.3, **options), pr.uniform(())
    return [x.double() for x in (output, *torch.autograd.grad(output, wanted, gradient), after)]


@contextmanager
def _with_nan_in_new_memory():
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def check(name, device, dtype, scoped, function=routed):
    """One wrong element of the mask would be off by far more than these roundings."""
    error = {torch.float32: 2e-5, torch.float16: 6e-3, torch.bfloat16: 5e-2}[dtype]
    if name == "a bias":
        error = max(error, 1e-2)  # float32 rounds a score to 1/256 beside the least float16.
    on_the_host = [torch.profiler.ProfilerActivity.CPU]
    with _with_nan_in_new_memory(), torch.profiler.profile(activities=on_the_host) as profile:
        actual = results(function, name, device, dtype, scoped)
    assert "paddle_rng::_attention_backward" in {event.name for event in profile.events()}
    expected = results(written_out, name, device, dtype, scoped, torch.float64)
    torch.testing.assert_close(actual, expected, rtol=error, atol=error)


def check_odd_strides(device):
    """Few of the mask's pages are touched, and its last column lies 2^31 elements on."""
    x = pr.gaussian((1, 2, 8, 17), key=pr.key(1, device), dtype=torch.float16).mT
    mask = torch.empty_strided((17, 17), (1, 2**27), dtype=x.dtype, device=device)
    mask.copy_(x[0, 0] @ x[0, 1].T)
    with pr.fork_rng():
        output = routed(x, x, x, 0.3, attn_mask=mask)
    assert output.is_contiguous()
    expected = written_out(*[x.double()] * 3, 0.3, attn_mask=mask.double())
    torch.testing.assert_close(output.double(), expected, rtol=6e-3, atol=6e-3)


def check_record(device):
    """It is the written-out form's, and backward may come after its block."""

    def recorded(backends):
        x = torch.ones(2, 2, 5, 8, device=device, dtype=torch.float16, requires_grad=True)
        torch.manual_seed(1)
        with sdpa_kernel(backends):
            with pr.per_sample(pr.key(1), [3, 4]), pr.record_draws() as draws:
                output = checkpointed(x, x[:, :, 1:], x[:, :, 1:], 0.3)
            output.sum().backward()
        return draws, "PortableAttention" in output.grad_fn.name()

    draws, is_fused = recorded([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH])
    assert is_fused and (draws, False) == recorded(SDPBackend.MATH)
    assert draws[0].shape == (2, 2, 5, 4)


def check_higher_derivatives(device):
    """torch has them wherever it would use its math kernel, as for groups in float32."""

    def derivatives(function, dtype, scoped, **options):
        x = pr.gaussian((2, 4, 5, 8), std=0.5, key=pr.key(1)).to(device, dtype).requires_grad_()
        torch.manual_seed(1)
        with block_for(scoped, 2, 5):
            shared = x[:, :2] if options.get("enable_gqa") else x
            if options.pop("learns_bias", False):
                options["attn_mask"] = x[0, :, :, :5]
            found = [function(x, shared, shared, 0.3, **options)]
        assert function is written_out or "PortableAttention" in found[0].grad_fn.name()
        # The first gradient that backward gets is a constant in one case, and not in the other.
        for order in range(3):
            loss = found[-1].sum() if scoped and order == 0 else found[-1].sin().mean()
            found += torch.autograd.grad(loss, x, create_graph=order < 2)
        return [(each / each.abs().max()).double() for each in found]

    for scoped, options in [
        (False, {"enable_gqa": True, "is_causal": True}),
        (True, {"attn_mask": _with_an_empty_row(5, 5).to(device), "scale": 0.6}),
        ("packed", {"learns_bias": True}),
    ]:
        actual = derivatives(routed, torch.float32, scoped, **options)
        expected = derivatives(written_out, torch.float64, scoped, **options)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def check_batched_gradients(device):
    def derivatives(function, dtype):
        def attend(x, bias=None):
            torch.manual_seed(1)
            return function(x, x, x, 0.3, attn_mask=bias).sin().sum(-1)

        x = pr.gaussian((1, 1, 3, 8), std=0.5, key=pr.key(1)).to(device, dtype)
        for inputs in (x,), (x, x[0, 0, :, :3]):
            yield jacobian(attend, inputs, vectorize=True)
            yield hessian(lambda *each: attend(*each).sum(), inputs, vectorize=True)
        output = attend(x.requires_grad_())
        rows = torch.eye(3).to(output).view(3, 1, 1, 3)
        yield torch.vmap(lambda row: torch.autograd.grad(output, x, row))(rows)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There is a performance drop")
        actual = [*derivatives(routed, torch.float32)]
    expected = [*derivatives(written_out, torch.float64)]
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_dtype=False)


def check_no_weights_are_saved_for_a_second_derivative(device):
    x, saved = torch.ones(1, 1, 64, 8, device=device, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        (gradient,) = torch.autograd.grad(routed(x, x, x, 0.3).sum(), x, create_graph=True)
    assert gradient.requires_grad and max(each.numel() for each in saved) == x.numel()


def check_expanded_mask(device):
    """Only its own elements are converted."""
    x, saved = pr.gaussian((3, 2, 9, 8), key=pr.key(1, device)).requires_grad_(), []
    mask = _padding(3, 9).to(device).expand(3, 2, 9, 9)
    with (
        pr.fork_rng(),
        torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t),
    ):
        output = routed(x, x, x, 0.3, attn_mask=mask)
    assert [each.nbytes for each in saved if each.shape[-1] == 9 and len(each) == 3] == [3 * 9 * 4]
    expected = written_out(*[x.double()] * 3, 0.3, attn_mask=mask)
    torch.testing.assert_close(output.double(), expected, rtol=2e-5, atol=2e-5)


def check_a_boolean_mask_may_be_overwritten_before_backward(device):
    x = pr.gaussian((3, 2, 16, 8), key=pr.key(1, device)).requires_grad_()
    mask = _padding(3, 16).to(device)
    with pr.fork_rng():
        output = routed(x, x, x, 0.3, attn_mask=mask)
    expected = torch.autograd.grad(written_out(x, x, x, 0.3, attn_mask=mask).sum(), x)
    mask.fill_(True)
    torch.testing.assert_close(torch.autograd.grad(output.sum(), x), expected, rtol=1e-4, atol=1e-4)


def check_each_element_of_an_expanded_bias_has_its_own_gradient(device):
    x = pr.gaussian((3, 2, 9, 8), key=pr.key(1, device))
    bias = x[0, 0, :, :1].expand(3, 2, 9, 9).requires_grad_()
    with pr.fork_rng():
        actual = torch.autograd.grad(routed(x, x, x, 0.3, attn_mask=bias).sum(), bias)
    expected = torch.autograd.grad(written_out(x, x, x, 0.3, attn_mask=bias).sum(), bias)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def _queries(device):
    """Of one shape, and in the layouts that models make."""
    x = pr.gaussian(3 * 2 * 4 * 16 * 8, key=pr.key(1, device), dtype=torch.float16)
    return {
        "contiguous": x[:1024].view(2, 4, 16, 8),
        "heads inside": x[:1024].view(2, 16, 4, 8).transpose(1, 2),
        "packed": x.view(2, 16, 3, 4, 8)[:, :, 0].transpose(1, 2),
        "time first": x[:1024].view(16, 2, 4, 8).permute(1, 2, 0, 3),
        "one for the batch": x[:512].view(16, 4, 8).expand(2, -1, -1, -1).transpose(1, 2),
    }


def _strides_in_torch(backend, x):
    if x.is_cuda:
        return routed(x, x.contiguous(), x.contiguous(), 0.0).stride()
    aten, x = torch.ops.aten, torch.empty_strided(x.shape, x.stride(), device="meta")
    kernel, *arguments = {
        SDPBackend.MATH: [aten._scaled_dot_product_attention_math],
        SDPBackend.FLASH_ATTENTION: [aten._scaled_dot_product_flash_attention],
        SDPBackend.EFFICIENT_ATTENTION: [aten._scaled_dot_product_efficient_attention, None, False],
        SDPBackend.CUDNN_ATTENTION: [aten._scaled_dot_product_cudnn_attention, None, False],
    }[backend]
    return kernel(x, x, x, *arguments)[0].stride()


BACKENDS = "MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"


def check_strides(device, name, stream="portable", function=routed):
    backend = getattr(SDPBackend, name)
    for layout, x in _queries(device).items():
        with choosing(backend, device):
            pr.seed(1, stream, "A100")
            output = function(x, x, x, 0.25)
            assert output.stride() == _strides_in_torch(backend, x), (name, layout)
        pr.seed(1, stream, "A100")
        expected = written_out(*[x.float()] * 3, 0.25)
        torch.testing.assert_close(output.float(), expected, rtol=6e-3, atol=6e-3)
    pr.follow_torch("cpu")


def check_cudnn_is_served_by_the_kernels(device):
    x = _queries(device)["contiguous"].requires_grad_()
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION), choosing(SDPBackend.CUDNN_ATTENTION, device):
        assert "PortableAttention" in routed(x, x, x, 0.25).grad_fn.name()


OTHER_CHECKS = [
    check_odd_strides,
    check_record,
    check_higher_derivatives,
    check_batched_gradients,
    check_no_weights_are_saved_for_a_second_derivative,
    check_expanded_mask,
    check_a_boolean_mask_may_be_overwritten_before_backward,
    check_each_element_of_an_expanded_bias_has_its_own_gradient,
    check_cudnn_is_served_by_the_kernels,
]


def check_mixed_tiles():
    """A kernel whose best tiles do not fit a card takes smaller ones, whatever the others do."""
    from paddle_rng._attention import compilation

    for small in "attend", "query_gradient", "key_and_value_gradients", "bias_gradient":

        def tunings(name, *_, small=small):
            yield compilation.Tuning(*[16 if name == small else 64] * 2)

        with patch.object(compilation, "_tunings", tunings):
            for case in "a bias for each head", "causal, more queries":
                check(case, "cpu", torch.float32, scoped=False)


def check_around_the_compiler(device):
    """From a frame that Dynamo skips, and with backward compiled by itself."""
    case = "padded", device, torch.float32, False
    expected = results(written_out, *case, torch.float64)
    skipped = torch.compiler.disable(routed, recursive=False)
    graphs = []
    outer = torch.compile(
        lambda *a, **k: skipped(*a, **k), backend=lambda g, _: graphs.append(g) or g
    )
    torch.testing.assert_close(results(outer, *case), expected, rtol=2e-5, atol=2e-5)
    assert not graphs
    with torch._dynamo.compiled_autograd._enable(
        torch.compile(backend="aot_eager", fullgraph=True)
    ):
        actual = results(routed, *case)
    torch.testing.assert_close(actual, expected, rtol=2e-5, atol=2e-5)


if __name__ == "__main__":
    hooks.has_kernels = lambda _: True
    pr.take_over_torch()
    if sys.argv[1] == "every case":
        with choosing(SDPBackend.EFFICIENT_ATTENTION):
            for number, case in enumerate(CASES):
                check(case, "cpu", torch.float32, scoped=number % 2 == 0)
            for case, scoped in POSITIONED:
                check(case, "cpu", torch.float32, scoped)
        for name in BACKENDS:
            check_strides("cpu", name)
    elif (case := sys.argv[1]) in CASES | LARGE_CASES:
        with choosing(SDPBackend.EFFICIENT_ATTENTION):
            check(case, "cpu", torch.float16, "packed" if "causal" in case else False)
    elif sys.argv[1] == "mixed tiles":
        check_mixed_tiles()
    elif sys.argv[1] == "eager":
        with choosing(SDPBackend.EFFICIENT_ATTENTION):
            check("padded and causal", "cpu", torch.float32, scoped=True)
            check("causal", "cpu", torch.float32, "packed")
            check("a bias for each head", "cpu", torch.float32, scoped=False)
        check("grouped", "cpu", torch.float16, False, checkpointed)
        for one_check in OTHER_CHECKS:
            one_check("cpu")
    else:
        compiled = torch.compile(checkpointed, fullgraph=True, dynamic=True)
        for case, in_block in ("padded", True), ("grouped", False), ("causal", "packed"):
            check(case, "cpu", torch.float32, in_block, compiled)
        check("a bias for each head", "cpu", torch.float32, False, compiled)
        check_around_the_compiler("cpu")
        compiled = torch.compile(routed, fullgraph=True, dynamic=True, backend="aot_eager")
        check_strides("cpu", "FLASH_ATTENTION", function=compiled)
