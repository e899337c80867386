"""How the kernels read and write tiles: of the matrices, of the bias, and of the packed mask.

A tensor comes as its start and its strides along batch, head, position and feature. A *matrix* is
one head of it. The mask comes as its words, and then its window and its first head: see
csrc/core/samplers/packed_mask.h.
"""

import triton
import triton.language as tl

MASK_BLOCK = tl.constexpr(64)
_IS_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.constexpr_function
def padded(width: int) -> int:
    return max(16, 1 << (width - 1).bit_length())


@triton.jit
def matrix_of(tensor: tl.tuple, batch: tl.tensor, head: tl.tensor, length: tl.tensor) -> tl.tuple:
    start, batch_stride, head_stride, row_stride, column_stride = tensor
    start += batch.to(tl.int64) * batch_stride + head.to(tl.int64) * head_stride
    return start, row_stride, column_stride, length


@triton.jit
def _places(
    matrix: tl.tuple, first: tl.tensor, end: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tuple:
    """A tile's pointers, and which of them lie in the matrix and before column ``end``."""
    start, row_stride, column_stride, length = matrix
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    start += tl.cast(first, tl.int64) * row_stride
    is_inside = (rows < length - first) & (columns < end)
    return start + (rows * row_stride + columns * column_stride), is_inside


@triton.jit
def load(matrix: tl.tuple, first: tl.tensor, ROWS: tl.constexpr, PLAN: tl.constexpr) -> tl.tensor:
    """Zeros fill what lies outside the matrix."""
    pointers, is_inside = _places(matrix, first, PLAN.width, ROWS, padded(PLAN.width))
    return tl.load(pointers, is_inside, 0.0)


@triton.jit
def store(matrix: tl.tuple, first: tl.tensor, tile: tl.tensor, end: tl.tensor) -> None:
    pointers, is_inside = _places(matrix, first, end, tile.shape[0], tile.shape[1])
    tl.store(pointers, tile, is_inside)


@triton.jit
def reader_of(matrix: tl.tuple, ROWS: tl.constexpr, PLAN: tl.constexpr) -> tl.tuple:
    """For a matrix that a loop walks over. With a descriptor, the copy engine loads its tiles."""
    if PLAN.has_descriptors:
        start, row_stride, _, length = matrix
        tile: tl.constexpr = padded(PLAN.width)
        return tl.make_tensor_descriptor(start, [length, PLAN.width], [row_stride, 1], [ROWS, tile])
    else:
        return matrix


@triton.jit
def read(reader: tl.tuple, first: tl.tensor, ROWS: tl.constexpr, PLAN: tl.constexpr) -> tl.tensor:
    if PLAN.has_descriptors:
        return reader.load([first, 0])
    else:
        return load(reader, first, ROWS, PLAN)


@triton.jit
def from_column(matrix: tl.tuple, first: tl.tensor) -> tl.tuple:
    start, row_stride, column_stride, length = matrix
    return start + tl.cast(first, tl.int64) * column_stride, row_stride, column_stride, length


@triton.jit
def load_bias(
    bias: tl.tuple,
    batch: tl.tensor,
    head: tl.tensor,
    sizes: tl.tuple,
    first_row: tl.tensor,
    first_key: tl.tensor,
    PLAN: tl.constexpr,
) -> tl.tensor:
    """Its rows can be read in whole packs of eight, of which the last may end in any values."""
    matrix = from_column(matrix_of(bias, batch, head, sizes[2]), first_key)
    end = tl.cdiv(sizes[3], 8) * 8 - first_key
    pointers, is_inside = _places(matrix, first_row, end, PLAN.rows, PLAN.keys)
    return tl.load(pointers, is_inside, 0.0)


@triton.jit
def mask_words(
    mask: tl.tuple, whole_head: tl.tensor, rows: tl.tensor, first_key: tl.tensor
) -> tl.tensor:
    """The start of the block's word that holds ``first_key``, for one row or each of several."""
    words, top, height, left, width, triangle, blocks_of_head, first_head = mask
    block_row = tl.minimum(rows - top, height - 1) // MASK_BLOCK
    short = tl.minimum(block_row, triangle)
    block = short * (short + 1) // 2 + (block_row - short) * tl.cdiv(width, MASK_BLOCK)
    word = 2 * ((whole_head - first_head).to(tl.int64) * blocks_of_head + block) + (
        (first_key - left) >> 5
    )
    return words + word * MASK_BLOCK


@triton.jit
def _place_in_word(key: tl.tensor) -> tl.tensor:
    return (key & 6) * 4 + (key & 24) // 4 + (key & 1)


@triton.jit
def _where_bit(x: tl.tensor, word: tl.tensor, bit: tl.tensor) -> tl.tensor:
    if _IS_INTERPRETED:
        return tl.where(word & bit != 0, x, 0.0)
    else:  # LLVM would pack the conditions into integers, and choose after the next rounding.
        return tl.inline_asm_elementwise(
            "{.reg .pred kept; .reg .b32 bit; and.b32 bit, $2, $3; setp.ne.u32 kept, bit, 0;"
            " selp.f32 $0, $1, 0f00000000, kept;}",
            "=r,r,r,r",
            [x, word, bit],
            tl.float32,
            is_pure=True,
            pack=1,
        )


@triton.jit
def where_kept(tile: tl.tensor, words: tl.tensor, first_key: tl.tensor) -> tl.tensor:
    """For a tile of queries by keys. ``words`` points at each query's word for ``first_key``."""
    keys = tl.arange(0, tile.shape[1])[None, :]
    word = tl.load(words)[:, None]
    if tile.shape[1] < 32:
        word >>= _place_in_word(first_key & 16)
    for i in tl.static_range(1, tile.shape[1] // 32):
        word = tl.where(keys // 32 == i, tl.load(words + i * MASK_BLOCK)[:, None], word)
    # A thread's keys agree in the first term, so it shifts once and then tests constant bits.
    return _where_bit(tile, word >> _place_in_word(keys & 6), 1 << _place_in_word(keys & 25))


@triton.jit
def where_kept_by_key(tile: tl.tensor, words: tl.tensor, first_key: tl.tensor) -> tl.tensor:
    """The same for a tile of keys by queries."""
    KEYS: tl.constexpr = tile.shape[0]
    WORDS: tl.constexpr = (KEYS + 31) // 32
    word = tl.load(words[None, :] + tl.arange(0, WORDS)[:, None] * MASK_BLOCK)
    word = tl.broadcast_to(word[:, None, :], (WORDS, KEYS // WORDS, tile.shape[1]))
    bits = 1 << _place_in_word(first_key + tl.arange(0, KEYS))
    return _where_bit(tile, tl.reshape(word, tile.shape), bits[:, None])
