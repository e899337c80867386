"""Triton kernels for attention with the portable stream's dropout, which never hold the weights.

They follow FlashAttention-2 (Dao, 2023): a program owns a tile of queries, or of keys, and walks
over the tiles of the others. Each draws its tile of the mask anew. No sum is atomic, so results
repeat. A tensor's axes are batch, head, position and feature, and it comes with its strides.
"""

import triton
import triton.language as tl

from .._extension.library import control

_constants = control.stream_constants
ROUNDS = tl.constexpr(_constants.philox_rounds)
MULTIPLIER_0, MULTIPLIER_1 = map(tl.constexpr, _constants.philox_multipliers)
KEY_STEP_0, KEY_STEP_1 = map(tl.constexpr, _constants.philox_key_steps)
DOMAIN = tl.constexpr(_constants.domain_bits("dropout") << 32)
PITCH_UNIT = tl.constexpr(_constants.pitch_unit)
QUERY_PITCH, HEAD_PITCH, BATCH_PITCH = (tl.constexpr(_constants.pitch_of(n)) for n in (1, 2, 3))


@triton.jit
def _pointers(
    tensor: tl.tuple, batch: tl.tensor, head: tl.tensor, rows: tl.tensor, columns: tl.tensor
) -> tl.tensor:
    start, stride = tensor
    start += batch.to(tl.int64) * stride[0] + head.to(tl.int64) * stride[1]
    return (
        start + rows[:, None].to(tl.int64) * stride[2] + columns[None, :].to(tl.int64) * stride[3]
    )


@triton.jit
def _load(
    tensor: tl.tuple,
    batch: tl.tensor,
    head: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    features: tl.tuple,
) -> tl.tensor:
    columns, is_feature = features
    is_inside = (rows[:, None] < length) & is_feature[None, :]
    return tl.load(_pointers(tensor, batch, head, rows, columns), is_inside, 0.0)


@triton.jit
def _store(
    tensor: tl.tuple,
    batch: tl.tensor,
    head: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    features: tl.tuple,
    tile: tl.tensor,
) -> None:
    columns, is_feature = features
    is_inside = (rows[:, None] < length) & is_feature[None, :]
    tl.store(_pointers(tensor, batch, head, rows, columns), tile, is_inside)


@triton.jit
def _features(WIDTH: tl.constexpr) -> tl.tuple:
    columns = tl.arange(0, max(16, triton.next_power_of_2(WIDTH)))
    return columns, columns < WIDTH


@triton.jit
def _product(a: tl.tensor, b: tl.tensor, total: tl.tensor = None) -> tl.tensor:
    return tl.dot(a.to(b.dtype), b, total, input_precision="tf32x3")  # As accurate as float32.


@triton.jit
def _halves(wide: tl.tensor) -> tl.tuple:
    return wide.to(tl.uint32), (wide >> 32).to(tl.uint32)


@triton.jit
def _philox(seed: tl.tensor, index: tl.tensor, tweak: tl.tensor) -> tl.tuple:
    """Triton's own takes two instructions for each product."""
    key_0, key_1 = _halves(seed)
    a, b = _halves(index)
    c, d = _halves(tweak)
    for _ in tl.static_range(ROUNDS):
        first_low, first_high = _halves(a.to(tl.uint64) * MULTIPLIER_0)
        second_low, second_high = _halves(c.to(tl.uint64) * MULTIPLIER_1)
        a, b, c, d = second_high ^ b ^ key_0, second_low, first_high ^ d ^ key_1, first_low
        key_0 += KEY_STEP_0
        key_1 += KEY_STEP_1
    return a, b, c, d


@triton.jit
def _kept_bits(
    seed: tl.tensor, tweak: tl.tensor, blocks: tl.tensor, threshold: tl.tensor
) -> tl.tensor:
    """A bit for each of the four elements of each block."""
    words = _philox(seed, blocks, tweak)
    bits = tl.zeros(blocks.shape, tl.int32)
    for place in tl.static_range(4):
        bits |= (words[place] >= tl.cast(threshold, tl.uint32)).to(tl.int32) << place
    return bits


@triton.jit
def _block_of(index: tl.tensor) -> tl.tensor:
    return index.to(tl.uint64) >> 2


@triton.jit
def _shifted_bits(
    seed: tl.tensor,
    tweak: tl.tensor,
    starts: tl.tensor,
    shifts: tl.tensor,
    first_column: tl.tensor,
    columns: tl.tensor,
    length: tl.tensor,
    threshold: tl.tensor,
    COUNT: tl.constexpr,
) -> tl.tensor:
    """A bit for each of the four keys from each of ``columns`` on, where keys have positions."""
    of_tile = tl.load(shifts + tl.minimum(first_column + tl.arange(0, COUNT), length - 1))
    least = tl.min(of_tile, 0)
    if least == tl.max(of_tile, 0):  # The positions count up, so neighbours share their blocks.
        index = starts + columns + least
        bits = _kept_bits(seed, tweak, _block_of(index), threshold)
        bits |= _kept_bits(seed, tweak, _block_of(index + 4), threshold) << 4
        bits = bits >> (least & 3).to(tl.int32) & 15
    else:
        index = starts + columns
        bits = tl.zeros(index.shape, tl.int32)
        for place in range(4):
            own = index + place + tl.load(shifts + tl.minimum(columns + place, length - 1))
            of_block = _kept_bits(seed, tweak, _block_of(own), threshold)
            bits |= (of_block >> (own & 3).to(tl.int32) & 1) << place
    return bits


@triton.jit
def _kept(
    dropout: tl.tuple,
    sizes: tl.tuple,
    batch: tl.tensor,
    head: tl.tensor,
    rows: tl.tensor,
    first_column: tl.tensor,
    PLAN: tl.constexpr,
) -> tl.tensor:
    """A tile of the mask. csrc/torch/placement.h describes the tables of per_sample."""
    keys, samples, shifts, threshold = dropout
    heads, _, queries, length = sizes
    seed, tweak = tl.load(keys), tl.load(keys + 1) ^ DOMAIN
    batch, rows = batch.to(tl.int64), rows[None, :, None]
    # A thread packs a word of the mask from several blocks. Without that sum, Triton would move
    # Philox into the scores' layout, where each element works out a whole block.
    BITS: tl.constexpr = min(32, PLAN.columns)
    parts = tl.arange(0, BITS // 4)[:, None, None]
    words = tl.arange(0, PLAN.columns // BITS)[None, None, :]
    if PLAN.has_samples:
        if PLAN.has_positions:
            entry = samples + 3 * (batch * queries + tl.minimum(rows, queries - 1))
        else:
            entry = samples + 3 * batch
        seed, tweak = seed ^ tl.load(entry), tweak ^ tl.load(entry + 1)
        starts = batch * BATCH_PITCH + head.to(tl.int64) * HEAD_PITCH
        starts += tl.load(entry + 2) * PITCH_UNIT + rows.to(tl.int64) * QUERY_PITCH
        if PLAN.has_positions:
            columns = first_column + words * BITS + 4 * parts
            own = shifts + batch * length
            bits = _shifted_bits(
                seed, tweak, starts, own, first_column, columns, length, threshold, PLAN.columns
            )
        else:
            blocks = _block_of(starts + first_column + words * BITS) | parts.to(tl.uint64)
            bits = _kept_bits(seed, tweak, blocks, threshold)
    else:
        starts = ((batch * heads + head) * queries + rows) * length
        blocks = ((starts + first_column) >> 2) + (words * (BITS // 4) + parts)
        bits = _kept_bits(seed, tweak, blocks, threshold)
        if not PLAN.rows_start_blocks:
            bits |= _kept_bits(seed, tweak, blocks + 1, threshold) << 4
            bits = bits >> (starts & 3).to(tl.int32) & 15
    by_place = tl.sum(bits << 4 * parts, 0)[:, :, None] & (1 << tl.arange(0, BITS))
    return tl.reshape(by_place, (PLAN.rows, PLAN.columns)) != 0


@triton.jit
def _scores(
    q: tl.tensor,
    k: tl.tensor,
    bias: tl.tuple,
    scale: tl.tensor,
    sizes: tl.tuple,
    batch: tl.tensor,
    head: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    PLAN: tl.constexpr,
) -> tl.tensor:
    _, _, queries, length = sizes
    scores = _product(q, tl.trans(k)) * scale
    is_visible = columns[None, :] < length
    if PLAN.has_bias:
        scores += _load(bias, batch, head, rows, queries, (columns, columns < length))
    if PLAN.is_causal:
        is_visible = is_visible & (columns[None, :] <= rows[:, None])
    return tl.where(is_visible, scores, -float("inf"))


@triton.jit
def _own_queries(sizes: tl.tuple, PLAN: tl.constexpr) -> tl.tuple:
    """The later tiles of a head start first, since under a causal mask they take longest."""
    heads, _, queries, length = sizes
    tiles = tl.cdiv(queries, PLAN.rows)
    whole_head, first = (
        tl.program_id(0) // tiles,
        (tiles - 1 - tl.program_id(0) % tiles) * PLAN.rows,
    )
    end = tl.minimum(length, first + PLAN.rows) if PLAN.is_causal else length
    return whole_head // heads, whole_head % heads, first + tl.arange(0, PLAN.rows), end


@triton.jit
def _row_pointers(
    per_row: tl.tensor, sizes: tl.tuple, batch: tl.tensor, head: tl.tensor, rows: tl.tensor
) -> tl.tuple:
    heads, _, queries, _ = sizes
    return per_row + (batch.to(tl.int64) * heads + head) * queries + rows, rows < queries


@triton.jit
def _load_rows(
    per_row: tl.tensor, sizes: tl.tuple, batch: tl.tensor, head: tl.tensor, rows: tl.tensor
) -> tl.tensor:
    pointers, is_inside = _row_pointers(per_row, sizes, batch, head, rows)
    return tl.load(pointers, is_inside, 0.0)[:, None]


@triton.jit
def _store_rows(
    per_row: tl.tensor,
    sizes: tl.tuple,
    batch: tl.tensor,
    head: tl.tensor,
    rows: tl.tensor,
    values: tl.tensor,
) -> None:
    pointers, is_inside = _row_pointers(per_row, sizes, batch, head, rows)
    tl.store(pointers, values, is_inside)


@triton.jit
def attend(
    query: tl.tuple,
    key: tl.tuple,
    value: tl.tuple,
    bias: tl.tuple,
    output: tl.tuple,
    tops: tl.tensor,
    inverses: tl.tensor,
    dropout: tl.tuple,
    sizes: tl.tuple,
    scale: tl.tensor,
    gain: tl.tensor,
    PLAN: tl.constexpr,
) -> None:
    """A weight is exp(score - top) * inverse. One logarithm for both would lose the second under a
    bias that is the least float. ``gain`` is 1 / (1 - p)."""
    _, group, queries, length = sizes
    batch, head, rows, end = _own_queries(sizes, PLAN)
    features = _features(PLAN.width)
    q = _load(query, batch, head, rows, queries, features)
    top = tl.full([PLAN.rows], -float("inf"), tl.float32)
    total, mixed = tl.zeros_like(top), tl.zeros(q.shape, tl.float32)
    for first in range(0, end, PLAN.columns):
        columns = first + tl.arange(0, PLAN.columns)
        k = _load(key, batch, head // group, columns, length, features)
        scores = _scores(q, k, bias, scale, sizes, batch, head, rows, columns, PLAN)
        before, top = top, tl.maximum(top, tl.max(scores, 1))
        finite_top = tl.where(top == -float("inf"), 0.0, top)
        weights, fading = tl.exp(scores - finite_top[:, None]), tl.exp(before - finite_top)
        total = total * fading + tl.sum(weights, 1)
        kept = tl.where(_kept(dropout, sizes, batch, head, rows, first, PLAN), weights, 0.0)
        v = _load(value, batch, head // group, columns, length, features)
        mixed = _product(kept, v, mixed * fading[:, None])
    inverse = tl.where(total == 0, 0.0, 1 / total)  # As in torch, a row that sees no key gives 0.
    _store(output, batch, head, rows, queries, features, mixed * (inverse * gain)[:, None])
    _store_rows(tops, sizes, batch, head, rows, tl.where(top == -float("inf"), 0.0, top))
    _store_rows(inverses, sizes, batch, head, rows, inverse)


@triton.jit
def query_gradient(
    query: tl.tuple,
    key: tl.tuple,
    value: tl.tuple,
    bias: tl.tuple,
    output: tl.tuple,
    d_output: tl.tuple,
    d_query: tl.tuple,
    tops: tl.tensor,
    inverses: tl.tensor,
    means: tl.tensor,
    dropout: tl.tuple,
    sizes: tl.tuple,
    scale: tl.tensor,
    gain: tl.tensor,
    PLAN: tl.constexpr,
) -> None:
    """It also writes ``means``, each row's weighted mean of the gradients of its weights."""
    _, group, queries, length = sizes
    batch, head, rows, end = _own_queries(sizes, PLAN)
    features = _features(PLAN.width)
    q = _load(query, batch, head, rows, queries, features)
    d_o = _load(d_output, batch, head, rows, queries, features)
    mean = tl.sum(_load(output, batch, head, rows, queries, features).to(tl.float32) * d_o, 1)
    _store_rows(means, sizes, batch, head, rows, mean)
    top = _load_rows(tops, sizes, batch, head, rows)
    inverse = _load_rows(inverses, sizes, batch, head, rows)
    d_q = tl.zeros(q.shape, tl.float32)
    for first in range(0, end, PLAN.columns):
        columns = first + tl.arange(0, PLAN.columns)
        k = _load(key, batch, head // group, columns, length, features)
        v = _load(value, batch, head // group, columns, length, features)
        scores = _scores(q, k, bias, scale, sizes, batch, head, rows, columns, PLAN)
        is_kept = _kept(dropout, sizes, batch, head, rows, first, PLAN)
        d_weights = tl.where(is_kept, _product(d_o, tl.trans(v)) * gain, 0.0)
        d_q = _product(tl.exp(scores - top) * inverse * (d_weights - mean[:, None]), k, d_q)
    _store(d_query, batch, head, rows, queries, features, d_q * scale)


@triton.jit
def key_and_value_gradients(
    query: tl.tuple,
    key: tl.tuple,
    value: tl.tuple,
    bias: tl.tuple,
    d_output: tl.tuple,
    d_key: tl.tuple,
    d_value: tl.tuple,
    tops: tl.tensor,
    inverses: tl.tensor,
    means: tl.tensor,
    dropout: tl.tuple,
    sizes: tl.tuple,
    scale: tl.tensor,
    gain: tl.tensor,
    PLAN: tl.constexpr,
) -> None:
    heads, group, queries, length = sizes
    tiles, key_heads = tl.cdiv(length, PLAN.columns), heads // group
    whole_head, first = tl.program_id(0) // tiles, tl.program_id(0) % tiles * PLAN.columns
    batch, key_head = whole_head // key_heads, whole_head % key_heads
    columns, features = first + tl.arange(0, PLAN.columns), _features(PLAN.width)
    k = _load(key, batch, key_head, columns, length, features)
    v = _load(value, batch, key_head, columns, length, features)
    d_k, d_v = tl.zeros(k.shape, tl.float32), tl.zeros(k.shape, tl.float32)
    for member in range(group):
        head = key_head * group + member
        for first_row in range(first if PLAN.is_causal else 0, queries, PLAN.rows):
            rows = first_row + tl.arange(0, PLAN.rows)
            q = _load(query, batch, head, rows, queries, features)
            d_o = _load(d_output, batch, head, rows, queries, features)
            scores = _scores(q, k, bias, scale, sizes, batch, head, rows, columns, PLAN)
            weights = tl.exp(scores - _load_rows(tops, sizes, batch, head, rows))
            weights *= _load_rows(inverses, sizes, batch, head, rows)
            is_kept = _kept(dropout, sizes, batch, head, rows, first, PLAN)
            d_v = _product(tl.trans(tl.where(is_kept, weights, 0.0).to(q.dtype)), d_o, d_v)
            d_weights = tl.where(is_kept, _product(d_o, tl.trans(v)) * gain, 0.0)
            d_scores = weights * (d_weights - _load_rows(means, sizes, batch, head, rows))
            d_k = _product(tl.trans(d_scores.to(q.dtype)), q, d_k)
    _store(d_key, batch, key_head, columns, length, features, d_k * scale)
    _store(d_value, batch, key_head, columns, length, features, d_v * gain)
