// The portable dropout mask of attention's weights, at one bit for each.
//
// A head's mask is cut into blocks of 64 queries by 64 keys, which are stored row by row. A block
// has a word for the first 32 keys of each query, and then one for the others.
#pragma once

#include "core/distributions/dropout_mask.h"

namespace paddle_rng::portable {

inline constexpr int kMaskBlock = 64, kKeysInWord = 32, kWordsInMaskBlock = 128;

// The first `short_rows` rows of blocks end at the diagonal. The others have `across` blocks.
template <class Int>
HOST_DEVICE Int blocks_in_rows(Int rows, Int short_rows, Int across) {
  return short_rows * (short_rows + 1) / 2 + (rows - short_rows) * across;
}

// The queries and keys that a mask covers. It starts with a block.
struct MaskWindow {
  int top, height, left, width;
  bool is_triangle = false;  // Then it starts at the corner, and is no wider than it is high.

  HOST_DEVICE int down() const { return (height + kMaskBlock - 1u) / kMaskBlock; }
  HOST_DEVICE int across() const { return (width + kMaskBlock - 1u) / kMaskBlock; }
  HOST_DEVICE int short_rows() const { return is_triangle ? across() : 0; }
  HOST_DEVICE int64_t blocks_before(int row) const {
    return blocks_in_rows<uint64_t>(row, math::min(row, short_rows()), across());
  }
  int64_t blocks() const { return blocks_before(down()); }
};

struct PackedMask {
  // One of the tables of pr.per_sample, with its strides along the batch and the tokens.
  struct Table {
    const uint64_t* words = nullptr;
    int64_t batch_stride = 0, token_stride = 0, tokens = 0;

    HOST_DEVICE const uint64_t* at(int64_t batch, int64_t token) const {
      return words + batch * batch_stride + math::min(token, tokens - 1) * token_stride;
    }
  };

  uint32_t* words;  // One block of zeros follows the last, since a wide tile reads past its row.
  MaskWindow window;
  int64_t heads;
  int64_t first_head, end_head;  // Those that it covers, counted over the batch.
  bool is_causal;                // Blocks that no query sees are zeros, if the window has them.
  Keep keeps;
  const Key* key;
  uint64_t batch_pitch, head_pitch, query_pitch;  // In the logical index.
  Table queries;  // An entry has a key, and a shift of the index in units of `shift_unit`.
  Table keys;     // An entry is a shift of the index.
  uint64_t shift_unit;

  uint32_t* spare_block() const {
    return words + (end_head - first_head) * window.blocks() * kWordsInMaskBlock;
  }
};

// One query of one head. Its words are counted from the window's left.
template <bool kHasShifts>
class MaskRow {
 public:
  // `blocks` is the window's count of them.
  HOST_DEVICE MaskRow(const PackedMask& mask, int64_t blocks, uint32_t whole_head, int block_row,
                      int within)
      : mask_(mask), batch_(whole_head / uint32_t(mask.heads)) {
    const MaskWindow& window = mask.window;
    const int top = window.top + block_row * kMaskBlock, query = top + within;
    const int64_t first_block =
        (whole_head - mask.first_head) * blocks + window.blocks_before(block_row);
    words_ = mask.words + first_block * kWordsInMaskBlock + within;
    count = 2 * (window.is_triangle ? math::min(block_row + 1, window.across()) : window.across());
    seen_ = mask.is_causal ? math::min(window.width, top + kMaskBlock - window.left) : window.width;
    const uint32_t head = whole_head - batch_ * uint32_t(mask.heads);
    first_index_ =
        batch_ * mask.batch_pitch + head * mask.head_pitch + query * mask.query_pitch + window.left;
    Key key = *mask.key;
    if (mask.queries.words) {
      const uint64_t* entry = mask.queries.at(batch_, query);
      key = {key.seed ^ entry[0], key.offset ^ entry[1]};
      first_index_ += entry[2] * mask.shift_unit;
    }
    constexpr Domain kDomain = DropoutMask::kSpec.domain;
    bits_ = Bits::of(key, kDomain);
  }

  int count;

  // How far the word's key at `place` is moved in the logical index.
  HOST_DEVICE uint64_t shift_at(int word, int place) const {
    return kHasShifts ? *mask_.keys.at(batch_, mask_.window.left + word * kKeysInWord + place) : 0;
  }

  HOST_DEVICE void write(int word, bool has_one_shift) const {
    uint32_t kept = 0;
    if (word * kKeysInWord < seen_) {
      const uint64_t index = index_at(word, 0);
      const bool carries = uint32_t(index / 4) > UINT32_MAX - kKeysInWord / 4;
      kept = has_one_shift && !carries ? consecutive_from(index) : one_by_one(word);
    }
    // Tensor cores give a thread the keys 2i and 2i + 1 of every eight. Those become byte i.
    words_[word * kMaskBlock] = exchanged(exchanged(kept, 0x00CC00CC, 6), 0x0000F0F0, 12);
  }

 private:
  HOST_DEVICE uint64_t index_at(int word, int place) const {
    return first_index_ + uint32_t(word * kKeysInWord + place) + shift_at(word, place);
  }

  static HOST_DEVICE uint32_t exchanged(uint32_t word, uint32_t low_bits, int distance) {
    const uint32_t difference = (word ^ word >> distance) & low_bits;
    return word ^ difference ^ difference << distance;
  }

  HOST_DEVICE void mark_kept(const Block& block, int first_bit, uint32_t& kept) const {
    UNROLL
    for (int i = 0; i < 4; ++i) {
#ifdef __CUDA_ARCH__  // nvcc would take three instructions.
      asm("{.reg .pred kept; setp.ge.u32 kept, %1, %2; @kept or.b32 %0, %0, %3;}"
          : "+r"(kept)
          : "r"(block.word[i]), "r"(mask_.keeps.threshold), "r"(1u << (first_bit + i)));
#else
      kept |= uint32_t{mask_.keeps(block.word[i])} << (first_bit + i);
#endif
    }
  }

  HOST_DEVICE uint32_t consecutive_from(uint64_t index) const {
    auto cursor = bits_.cursor<1>(index / 4);
    uint32_t kept = 0, beyond = 0;
    UNROLL
    for (int bit = 0; bit < kKeysInWord; bit += 4) mark_kept(cursor.next(), bit, kept);
    if (index % 4 != 0) mark_kept(cursor.next(), 0, beyond);
    return (uint64_t{beyond} << 32 | kept) >> index % 4;
  }

  HOST_DEVICE uint32_t one_by_one(int word) const {
    uint32_t kept = 0, of_group = 0;
    uint64_t group = UINT64_MAX;
    NO_UNROLL
    for (int place = 0; place < kKeysInWord; ++place) {
      const uint64_t index = index_at(word, place);
      if (index / 4 != group) mark_kept(bits_.at(group = index / 4), 0, of_group = 0);
      kept |= (of_group >> index % 4 & 1) << place;
    }
    return kept;
  }

  const PackedMask& mask_;
  const uint32_t batch_;
  uint32_t* words_;
  int seen_;
  uint64_t first_index_;
  Bits bits_;
};

void draw_mask_on_cpu(const PackedMask& mask);
void draw_mask_on_cuda(const PackedMask& mask);

}  // namespace paddle_rng::portable
