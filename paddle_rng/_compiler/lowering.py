"""Tells Inductor how to compute a portable draw inside its own kernels.

A lowering turns one of a graph's nodes into Inductor's loops. A draw falls back to its operator's
kernel wherever its lowering does not apply, or would be slower. Importing this imports Inductor.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node

from .._extension.library import control, ops
from .._torch_private.names import INDUCTOR
from .._torch_private.operators import Arguments, by_name
from .nodes import READS_SAMPLES, TENSOR_PARAMETERS, arguments_of, is_elementwise, is_view
from .ptx_samplers import SAMPLERS, constants, element_program, scaling_program

V, scalar_ops, FloorDiv, Mod = INDUCTOR.V, INDUCTOR.scalar_ops, INDUCTOR.FloorDiv, INDUCTOR.Mod

Index = list[Any]  # A SymPy expression for each axis.


def can_run_ptx(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and torch.version.hip is None
        and torch.cuda.get_device_capability(device) >= (8, 0)  # For bfloat16's conversion.
    )


def _is_known(condition: Any) -> bool:
    """Whether it holds. On symbolic sizes it becomes a guard, except in backward, which cannot add
    guards: there it must follow from what is known."""
    sizes = V.graph.sizevars
    decide = sizes.statically_known_true if V.graph.is_backward else sizes.guard_or_false
    return bool(decide(sympy.sympify(condition)))


def _neighbours_share_a_thread(draw: Node, width: Any) -> bool:
    """Whether one GPU thread would compute all four elements of each Philox block.

    If not, a fused draw does four times the work, and is slower than a kernel of its own. The
    kernels that use the draw must go through it in C order, and a reduction needs aligned rows.
    """
    has_aligned_rows = V.graph.sizevars.statically_known_multiple_of(width, 16)
    seen, waiting = {draw}, [draw]
    while waiting:
        node = waiting.pop()
        # What any other operator reads is written to memory, so fusion ends there.
        goes_on = all(is_elementwise(user) or is_view(user) for user in node.users)
        for user in node.users.keys() - seen:
            reduces = torch.Tag.reduction in getattr(user.target, "tags", ())
            computed = [node, user] if is_elementwise(user) else [node] if reduces else []
            values = INDUCTOR.tree_leaves([each.meta["val"] for each in computed])
            if not all(each.is_contiguous() for each in values):
                return False
            if reduces and not has_aligned_rows:
                return False
            if goes_on and isinstance(user.meta["val"], torch.Tensor):
                seen.add(user)
                waiting.append(user)
    return True


def _starts_and_steps(shape: Index, region: Index) -> list[tuple[Any, Any]] | None:
    """The region's start and step on each axis, or None if a symbolic start's sign is unknown."""
    cuts = [(sympy.S.Zero, sympy.S.One)] * len(shape)
    for axis, (start, step) in enumerate(zip(region[::3], region[2::3], strict=True)):
        if _is_known(start < 0):
            start = sympy.Max(start + shape[axis], 0)
        elif not _is_known(start >= 0):
            return None
        cuts[axis] = start, step
    return cuts


def _blocks_ahead(strides: Index, cuts: Index, sizes: Index) -> Index | None:
    """By how many Philox blocks an element's logical index is ahead of its place in the result.

    The answer is a factor for each axis's index, and then a constant. It is None if one of those is
    not a whole number of blocks, since neighbours in the result would then not share a block.
    """
    constant = sum(start * stride for (start, _), stride in zip(cuts, strides, strict=True))
    strides = [step * stride for (_, step), stride in zip(cuts, strides, strict=True)]
    own_strides = INDUCTOR.contiguous_strides(sizes)
    pairs: list[Any] = [
        (0, 0) if n == 1 else each for n, *each in zip(sizes, strides, own_strides, strict=True)
    ]
    if pairs[-1][0] != pairs[-1][1]:
        return None
    terms = sympy.sympify([*pairs, (constant, 0)])
    if not all(_is_known(sympy.Eq(Mod(logical, 4), Mod(own, 4))) for logical, own in terms):
        return None
    return [FloorDiv(logical, 4) - FloorDiv(own, 4) for logical, own in terms]


def _weighted_sum(index: Index, weights: Index) -> Any:
    total = sum(a * b for a, b in zip(index, weights, strict=True))
    return scalar_ops.index_expr(sympy.sympify(total), torch.int32)


def _wide(number: int) -> Any:
    return scalar_ops.constant(number, torch.int64)


def _halves(wide: Any) -> list[Any]:
    return [wide, scalar_ops.bitwise_right_shift(wide, _wide(32))]


def _block_in_sample(block_in_row: Any, index: Index, cuts: Index, shift: Any) -> Any:
    """The 62-bit number of the Philox block: see SampleTables in csrc/torch/placement.h."""
    block = shift * _wide(constants.pitch_unit // 4)
    block += scalar_ops.to_dtype(block_in_row, torch.int64)
    for axis, (start, step) in enumerate(cuts[:-1]):
        coordinate = scalar_ops.index_expr(sympy.sympify(start + step * index[axis]), torch.int32)
        # This keeps Inductor from folding the pitch into the index, which has only 32 bits.
        coordinate = scalar_ops.bitwise_and(coordinate, scalar_ops.constant(2**31 - 1, torch.int32))
        pitch = constants.pitch_of(len(cuts) - 1 - axis) // 4
        block += scalar_ops.to_dtype(coordinate, torch.int64) * _wide(pitch)
    return scalar_ops.bitwise_and(block, _wide(2**62 - 1))


def _run(program: str, inputs: list[tuple[Any, str]], is_float: bool) -> Any:
    values, constraints = zip(*inputs, strict=True)
    return scalar_ops.inline_asm_elementwise(
        *values,
        asm=program,
        constraints=",".join(["=f" if is_float else "=r", *constraints]),
        dtype=torch.float32 if is_float else torch.int32,
    )


def _lower_sample(given: Arguments) -> Any:
    like, distribution, key = given["like"], given["distribution"], given["key"]
    node, dtype, device = V.graph.current_node, like.get_dtype(), like.get_device()
    tensors = [given[name] for name in TENSOR_PARAMETERS if given[name] is not None]
    if distribution not in SAMPLERS or len(tensors) != control.reads_input(distribution):
        return None
    if dtype == torch.float64 or not can_run_ptx(device) or key.get_device() != device:
        return None
    shape, region = sympy.sympify([list(given["shape"]), list(given["region"] or [])])
    sizes = INDUCTOR.symbolic_sizes(node.meta["val"].shape)
    # The program takes the logical index as an int32.
    if not sizes or not _is_known(sympy.Lt(math.prod(shape), 2**31)):
        return None
    key_axes, rows = len(key.get_size()) - 1, given["rows"]
    # The index starts again at each key. In a sample, each row starts a block of its own.
    restarts = key_axes if rows is None else len(shape) - 1
    strides = [0] * restarts + INDUCTOR.contiguous_strides(shape)[restarts:]
    cuts = _starts_and_steps(shape, region)
    ahead = cuts and given["shifts"] is None and _blocks_ahead(strides, cuts, sizes)
    if not cuts or not ahead or not _neighbours_share_a_thread(node, sizes[-1]):
        return None

    program = element_program(distribution, dtype, given["parameters"], rows is not None)
    load_key, input_loaders = key.make_loader(), [each.make_loader() for each in tensors]
    load_row = None if rows is None else INDUCTOR.expand(rows, [*sizes, 3]).make_loader()

    def element(index: Index) -> Any:
        place = _weighted_sum(index, INDUCTOR.contiguous_strides(sizes))
        # Triton sees that four neighbours have one quotient only from a division, not a shift.
        block = scalar_ops.truncdiv(place, scalar_ops.constant(4, torch.int32))
        block += _weighted_sum([*index, 1], ahead)
        keys = [load_key([*index[:key_axes], sympy.Integer(word)]) for word in (0, 1)]
        last_words = []
        if load_row:
            *own_keys, shift = (load_row([*index, sympy.Integer(word)]) for word in range(3))
            keys = list(map(scalar_ops.bitwise_xor, keys, own_keys))
            block, *last_words = _halves(_block_in_sample(block, index, cuts, shift))
        in_block = scalar_ops.bitwise_and(place, scalar_ops.constant(3, torch.int32))
        words = block, in_block, *_halves(keys[0]), *_halves(keys[1]), *last_words
        inputs = [(scalar_ops.to_dtype(word, torch.int32), "r") for word in words]
        inputs += [(scalar_ops.to_dtype(load(index), torch.float32), "f") for load in input_loaders]
        return scalar_ops.to_dtype(_run(program, inputs, distribution != "dropout_mask"), dtype)

    result = INDUCTOR.pointwise(device=device, dtype=dtype, inner_fn=element, ranges=sizes)
    # A buffer is not drawn again where it is broadcast, and the scheduler can still fuse it away.
    result.realize()
    result.freeze_layout()
    return result


def _lower_masked(given: Arguments) -> Any:
    x, mask, p, multiplies = (given[name] for name in ("x", "mask", "p", "multiplies"))
    dtype, device = x.get_dtype(), x.get_device()
    # Paddle's streams scale in other ways. Their masks never come from _sample.
    is_portable = arguments_of(V.graph.current_node)["mask"].target is ops._sample.default
    if multiplies or not is_portable or dtype == torch.float64 or not can_run_ptx(device):
        return None
    program = scaling_program(dtype, p)
    load, load_mask = x.make_loader(), INDUCTOR.expand(mask, x.get_size()).make_loader()

    def element(index: Index) -> Any:
        scaled = _run(program, [(scalar_ops.to_dtype(load(index), torch.float32), "f")], True)
        is_kept = scalar_ops.to_dtype(load_mask(index), torch.bool)
        kept = scalar_ops.where(is_kept, scaled, scalar_ops.constant(0.0, torch.float32))
        return scalar_ops.to_dtype(kept, dtype)

    return INDUCTOR.pointwise(device=device, dtype=dtype, inner_fn=element, ranges=x.get_size())


def _with_own_kernel(op: Any, given: Arguments) -> Any:
    return INDUCTOR.fallback_handler(op, add_to_fallback_set=False)(*given.values())


def _lower_outside_cuda_graphs(op: Any, given: Arguments) -> Any:
    """Inductor looks for the tag cudagraph_unsafe on the target of a kernel's node. For an effect
    that target is a wrapper, so this gives the kernel a node whose target is the operator."""
    first = len(V.graph.operations)
    result = _with_own_kernel(op, given)
    for kernel in V.graph.operations[first:]:
        if isinstance(kernel, INDUCTOR.ExternKernel):
            kernel.fx_node = Graph().call_function(op)
    return result


def _register(op: Any, lower: Callable[[Arguments], Any]) -> None:
    """``lower`` gives None where the operator's own kernel must run."""

    def lower_or_fall_back(*args: Any, **kwargs: Any) -> Any:
        lowered = lower(given := by_name(op, args, kwargs))
        return _with_own_kernel(op, given) if lowered is None else lowered

    INDUCTOR.register_lowering(op, type_promotion_kind=None)(lower_or_fall_back)


def register() -> None:
    if not {"asm", "constraints", "dtype"} <= {*inspect.signature(INDUCTOR.inline_asm).parameters}:
        raise RuntimeError(INDUCTOR.refusal("the arguments of inline_asm_elementwise"))
    _register(ops._sample.default, _lower_sample)
    _register(ops._masked.default, _lower_masked)
    for op in ops._host_keys.default, *READS_SAMPLES:
        _register(op, partial(_lower_outside_cuda_graphs, op))
