"""Triton kernels for attention under a packed dropout mask, which never hold the weights.

They follow FlashAttention-2 (Dao, 2023): a program owns a tile of queries, or of keys, and walks
over the tiles of the others. No sum is atomic, so results repeat. A launch serves the heads and
tokens that its mask covers. csrc/torch/attention/launches.cpp passes the arguments.

Each loop is declared not to be empty, or ptxas would wait after every matrix instruction.
"""

import math

import triton
import triton.language as tl

from .tiles import (
    MASK_BLOCK,
    from_column,
    load,
    load_bias,
    mask_words,
    matrix_of,
    read,
    reader_of,
    store,
    where_kept,
    where_kept_by_key,
)

LOG2_E = tl.constexpr(math.log2(math.e))


@triton.jit
def _product(a: tl.tensor, b: tl.tensor, total: tl.tensor = None) -> tl.tensor:
    return tl.dot(a.to(b.dtype), b, total, input_precision="tf32x3")  # As accurate as float32.


@triton.jit
def _own_tile(
    first_head: tl.tensor, tiles: tl.tensor, length: tl.tensor, PLAN: tl.constexpr
) -> tl.tuple:
    """A program's head, counted over the batch, and the rank of its tile from the longest down.

    Causal tiles differ in length. So the longest start first among as many heads as fit the cache.
    """
    program = tl.program_id(0)
    if PLAN.is_causal:
        bundle = tl.minimum(tl.maximum(2**21 // PLAN.width // length, 4), 32)
        first, within = program // (tiles * bundle) * bundle, program % (tiles * bundle)
        bundle = tl.minimum(bundle, tl.num_programs(0) // tiles - first)
        return first_head + first + within % bundle, within // bundle
    else:
        return first_head + program // tiles, program % tiles


@triton.jit
def _own_queries(mask: tl.tuple, sizes: tl.tuple, PLAN: tl.constexpr) -> tl.tuple:
    """The head, the first query, the end of the keys, and the end of those that all queries see.

    The tiles cover whole blocks of the mask, so that each kernel writes all the padding of its
    numbers for each row. The next kernel may have longer tiles, and reads that padding.
    """
    _, _, _, length = sizes
    _, top, height, _, _, _, _, first_head = mask
    tiles = tl.cdiv(tl.cdiv(height, MASK_BLOCK) * MASK_BLOCK, PLAN.rows)
    whole_head, rank = _own_tile(first_head, tiles, length, PLAN)
    first = (top // PLAN.rows + tiles - 1 - rank) * PLAN.rows
    if PLAN.is_causal:
        return whole_head, first, tl.minimum(length, first + PLAN.rows), tl.minimum(length, first)
    else:
        return whole_head, first, length, length


@triton.jit
def _is_visible(
    rows: tl.tensor, first_key: tl.tensor, length: tl.tensor, PLAN: tl.constexpr
) -> tl.tensor:
    last = tl.minimum(rows, length - 1)[:, None] if PLAN.is_causal else length - 1
    return tl.arange(0, PLAN.keys)[None, :] <= last - first_key


@triton.jit
def _per_row(numbers: tl.tensor, whole_head: tl.tensor, queries: tl.tensor) -> tl.tuple:
    """A head's part of an array with two numbers for each query, and its padded count of them."""
    count = tl.cdiv(queries, MASK_BLOCK) * MASK_BLOCK
    return numbers + whole_head.to(tl.int64) * 2 * count, count


@triton.jit
def _scores(
    products: tl.tensor, added: tl.tensor, scale: tl.tensor, PLAN: tl.constexpr
) -> tl.tensor:
    """With ``folds_top`` there is no bias, and the scale is left to the exponent."""
    if PLAN.folds_top:
        return products
    else:
        return products * scale if added is None else products * scale + added


@triton.jit
def _weights(
    scores: tl.tensor, scale: tl.tensor, top: tl.tensor, log_total: tl.tensor, PLAN: tl.constexpr
) -> tl.tensor:
    """From the numbers that ``attend`` has stored for each row."""
    if PLAN.folds_top:
        return tl.exp2(scores * (scale * LOG2_E) - log_total)
    else:
        return tl.exp2((scores - top) * LOG2_E - log_total)


@triton.jit
def attend(
    query: tl.tuple,
    key: tl.tuple,
    value: tl.tuple,
    bias: tl.tuple,
    mask: tl.tuple,
    sizes: tl.tuple,
    scale: tl.tensor,
    gain: tl.tensor,
    totals: tl.tensor,
    output: tl.tuple,
    PLAN: tl.constexpr,
) -> None:
    """``totals`` gets the log2 of each row's sum of exponentials, and then each row's top score.

    With ``folds_top`` the first includes the second, which saves a step for each weight. Under a
    bias of the least float that would round the sum away. ``gain`` is 1 / (1 - p).
    """
    heads, group, queries, length = sizes
    whole_head, first, end, seen_by_all = _own_queries(mask, sizes, PLAN)
    batch, head, rows = whole_head // heads, whole_head % heads, first + tl.arange(0, PLAN.rows)
    q = load(matrix_of(query, batch, head, queries), first, PLAN.rows, PLAN)
    keys = reader_of(matrix_of(key, batch, head // group, length), PLAN.keys, PLAN)
    values = reader_of(matrix_of(value, batch, head // group, length), PLAN.keys, PLAN)
    words = mask_words(mask, whole_head, rows, 0) + rows % MASK_BLOCK
    top = tl.full([PLAN.rows], -float("inf"), tl.float32)
    total, mixed = tl.zeros_like(top), tl.zeros(q.shape, tl.float32)
    tl.assume(end > 0)
    for first_key in range(0, end, PLAN.keys):
        products = _product(q, tl.trans(read(keys, first_key, PLAN.keys, PLAN)))
        added = (
            None if bias is None else load_bias(bias, batch, head, sizes, first, first_key, PLAN)
        )
        scores = _scores(products, added, scale, PLAN)
        if first_key + PLAN.keys > seen_by_all:
            scores = tl.where(_is_visible(rows, first_key, length, PLAN), scores, -float("inf"))
        before, top = top, tl.maximum(top, tl.max(scores, 1))
        finite_top = tl.where(top == -float("inf"), 0.0, top)
        if PLAN.folds_top:
            weights = tl.exp2(scores * (scale * LOG2_E) - finite_top[:, None] * (scale * LOG2_E))
            fading = tl.exp2((before - finite_top) * (scale * LOG2_E))
        else:
            weights = tl.exp2((scores - finite_top[:, None]) * LOG2_E)
            fading = tl.exp2((before - finite_top) * LOG2_E)
        total = total * fading + tl.sum(weights, 1)
        kept = where_kept(weights, words + (first_key >> 5) * MASK_BLOCK, first_key)
        mixed = _product(kept, read(values, first_key, PLAN.keys, PLAN), mixed * fading[:, None])
    sees_nothing = total == 0  # As in torch, such a row gives 0.
    mixed *= tl.where(sees_nothing, 0.0, gain / total)[:, None]
    store(matrix_of(output, batch, head, queries), first, mixed, PLAN.width)
    log_total = tl.log2(total) + top * (scale * LOG2_E) if PLAN.folds_top else tl.log2(total)
    totals, count = _per_row(totals, whole_head, queries)
    tl.store(totals + rows, tl.where(sees_nothing, 0.0, log_total), rows < count)
    tl.store(totals + count + rows, tl.where(sees_nothing, 0.0, top), rows < count)


@triton.jit
def _totals_of(
    totals: tl.tensor, whole_head: tl.tensor, queries: tl.tensor, rows: tl.tensor
) -> tl.tuple:
    totals, count = _per_row(totals, whole_head, queries)
    exists = rows < count
    return tl.load(totals + rows, exists, 0.0), tl.load(totals + count + rows, exists, 0.0)


@triton.jit
def query_gradient(
    query: tl.tuple,
    key: tl.tuple,
    value: tl.tuple,
    bias: tl.tuple,
    mask: tl.tuple,
    sizes: tl.tuple,
    scale: tl.tensor,
    gain: tl.tensor,
    totals: tl.tensor,
    pairs: tl.tensor,
    d_output: tl.tuple,
    output: tl.tuple,
    d_query: tl.tuple,
    PLAN: tl.constexpr,
) -> None:
    """It also writes ``pairs`` for the other kernels, which load both numbers at once: each row's
    first total, and the weighted mean of its weights' gradients. That leaves out ``gain``."""
    heads, group, queries, length = sizes
    whole_head, first, end, seen_by_all = _own_queries(mask, sizes, PLAN)
    batch, head, rows = whole_head // heads, whole_head % heads, first + tl.arange(0, PLAN.rows)
    q = load(matrix_of(query, batch, head, queries), first, PLAN.rows, PLAN)
    d_o = load(matrix_of(d_output, batch, head, queries), first, PLAN.rows, PLAN)
    o = load(matrix_of(output, batch, head, queries), first, PLAN.rows, PLAN)
    mean = tl.sum(o.to(tl.float32) * d_o, 1) / gain
    log_total, top = _totals_of(totals, whole_head, queries, rows)
    pairs, count = _per_row(pairs, whole_head, queries)
    tl.store(pairs + 2 * rows, log_total, rows < count)
    tl.store(pairs + 2 * rows + 1, mean, rows < count)
    keys = reader_of(matrix_of(key, batch, head // group, length), PLAN.keys, PLAN)
    values = reader_of(matrix_of(value, batch, head // group, length), PLAN.keys, PLAN)
    words = mask_words(mask, whole_head, rows, 0) + rows % MASK_BLOCK
    d_q = tl.zeros(q.shape, tl.float32)
    tl.assume(end > 0)
    for first_key in range(0, end, PLAN.keys):
        k = read(keys, first_key, PLAN.keys, PLAN)
        products = _product(q, tl.trans(k))
        d_weights = _product(d_o, tl.trans(read(values, first_key, PLAN.keys, PLAN)))
        added = (
            None if bias is None else load_bias(bias, batch, head, sizes, first, first_key, PLAN)
        )
        scores = _scores(products, added, scale, PLAN)
        if first_key + PLAN.keys > seen_by_all:
            scores = tl.where(_is_visible(rows, first_key, length, PLAN), scores, -float("inf"))
        weights = _weights(scores, scale, top[:, None], log_total[:, None], PLAN)
        d_weights = where_kept(d_weights, words + (first_key >> 5) * MASK_BLOCK, first_key)
        d_q = _product(weights * (d_weights - mean[:, None]), k, d_q)
    store(matrix_of(d_query, batch, head, queries), first, d_q * (scale * gain), PLAN.width)


@triton.jit
def key_and_value_gradients(
    query: tl.tuple,
    key: tl.tuple,
    value: tl.tuple,
    bias: tl.tuple,
    mask: tl.tuple,
    sizes: tl.tuple,
    scale: tl.tensor,
    gain: tl.tensor,
    totals: tl.tensor,
    pairs: tl.tensor,
    d_output: tl.tuple,
    d_key: tl.tuple,
    d_value: tl.tuple,
    PLAN: tl.constexpr,
) -> None:
    """Its tiles are of keys by queries, so that no computed tile is transposed."""
    heads, group, queries, length = sizes
    _, _, _, left, width, _, _, first_head = mask
    tiles = tl.cdiv(width, PLAN.keys)
    whole_key_head, rank = _own_tile(first_head // group, tiles, queries * group, PLAN)
    batch, key_head = whole_key_head // (heads // group), whole_key_head % (heads // group)
    first_key = (left // PLAN.keys + rank) * PLAN.keys
    k = load(matrix_of(key, batch, key_head, length), first_key, PLAN.keys, PLAN)
    v = load(matrix_of(value, batch, key_head, length), first_key, PLAN.keys, PLAN)
    d_k, d_v = tl.zeros(k.shape, tl.float32), tl.zeros(k.shape, tl.float32)
    start = first_key // PLAN.rows * PLAN.rows if PLAN.is_causal else 0
    rows = tl.arange(0, PLAN.rows)
    tl.assume(group > 0)
    for member in range(group):
        head, whole_head = key_head * group + member, whole_key_head * group + member
        q_reader = reader_of(matrix_of(query, batch, head, queries), PLAN.rows, PLAN)
        d_o_reader = reader_of(matrix_of(d_output, batch, head, queries), PLAN.rows, PLAN)
        own_pairs, count = _per_row(pairs, whole_head, queries)
        tops = _per_row(totals, whole_head, queries)[0] + count
        tl.assume(queries > start)
        for first in range(start, queries, PLAN.rows):
            q = read(q_reader, first, PLAN.rows, PLAN)
            d_o = read(d_o_reader, first, PLAN.rows, PLAN)
            products, d_weights = _product(k, tl.trans(q)), _product(v, tl.trans(d_o))
            added = None
            if bias is not None:
                added = tl.trans(load_bias(bias, batch, head, sizes, first, first_key, PLAN))
            scores = _scores(products, added, scale, PLAN)
            if PLAN.is_causal and first < first_key + PLAN.keys:
                is_earlier = tl.arange(0, PLAN.keys)[:, None] + (first_key - first) <= rows[None, :]
                scores = tl.where(is_earlier, scores, -float("inf"))
            both = tl.load(own_pairs + 2 * first + tl.arange(0, 2 * PLAN.rows))
            log_total, mean = tl.split(tl.reshape(both, (PLAN.rows, 2)))
            top = tl.load(tops + first + rows)
            weights = _weights(scores, scale, top[None, :], log_total[None, :], PLAN)
            words = mask_words(mask, whole_head, first, first_key) + (first + rows) % MASK_BLOCK
            kept = where_kept_by_key(weights, words, first_key)
            d_scores = kept * d_weights - weights * mean[None, :]
            d_v, d_k = _product(kept, d_o, d_v), _product(d_scores, q, d_k)
    store(matrix_of(d_key, batch, key_head, length), first_key, d_k * (scale * gain), PLAN.width)
    store(matrix_of(d_value, batch, key_head, length), first_key, d_v * gain, PLAN.width)


@triton.jit
def bias_gradient(
    query: tl.tuple,
    key: tl.tuple,
    value: tl.tuple,
    bias: tl.tuple,
    mask: tl.tuple,
    sizes: tl.tuple,
    scale: tl.tensor,
    gain: tl.tensor,
    totals: tl.tensor,
    pairs: tl.tensor,
    d_output: tl.tuple,
    sums: tl.tuple,
    shares: tl.tuple,
    PLAN: tl.constexpr,
) -> None:
    """A program owns a tile of ``sums``, and walks over the samples and heads that share it."""
    heads, group, queries, length = sizes
    batches, batches_each, heads_each = shares
    _, first_row, height, _, _, _, _, _ = mask
    across, down = tl.cdiv(length, PLAN.keys), tl.cdiv(height, PLAN.rows)
    first_key, rest = tl.program_id(0) % across * PLAN.keys, tl.program_id(0) // across
    first, rest = (first_row // PLAN.rows + rest % down) * PLAN.rows, rest // down
    own_batch, own_head = rest // (heads // heads_each), rest % (heads // heads_each)
    rows = first + tl.arange(0, PLAN.rows)
    # A causal mask has no words for a tile that no query sees.
    masks_key = tl.minimum(first_key, first + PLAN.rows - 1) if PLAN.is_causal else first_key
    members = tl.minimum(batches_each, batches - own_batch * batches_each) * heads_each
    total = tl.full([PLAN.rows, PLAN.keys], 0.0, tl.float32)
    for member in range(members):
        batch = own_batch * batches_each + member // heads_each
        head = own_head * heads_each + member % heads_each
        whole_head = batch * heads + head
        q = load(matrix_of(query, batch, head, queries), first, PLAN.rows, PLAN)
        d_o = load(matrix_of(d_output, batch, head, queries), first, PLAN.rows, PLAN)
        k = load(matrix_of(key, batch, head // group, length), first_key, PLAN.keys, PLAN)
        v = load(matrix_of(value, batch, head // group, length), first_key, PLAN.keys, PLAN)
        products, d_weights = _product(q, tl.trans(k)), _product(d_o, tl.trans(v))
        log_total, top = _totals_of(totals, whole_head, queries, rows)
        own_pairs, count = _per_row(pairs, whole_head, queries)
        mean = tl.load(own_pairs + 2 * rows + 1, rows < count, 0.0)
        added = load_bias(bias, batch, head, sizes, first, first_key, PLAN)
        scores = _scores(products, added, scale, PLAN)
        weights = _weights(scores, scale, top[:, None], log_total[:, None], PLAN)
        words = mask_words(mask, whole_head, rows, masks_key // PLAN.keys * PLAN.keys)
        d_weights = where_kept(d_weights, words + rows % MASK_BLOCK, first_key)
        total += weights * (d_weights - mean[:, None])
    total = tl.where(_is_visible(rows, first_key, length, PLAN), total * gain, 0.0)
    own = from_column(matrix_of(sums, own_batch, own_head, queries), first_key)
    store(own, first, total, length - first_key)
