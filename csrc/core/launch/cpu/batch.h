// Cuts any grid into batches that fit the L1 cache. Launchers see a batch as one dense line of
// slots.
#pragma once

#include "core/launch/cpu/convert.h"
#include "core/launch/cpu/isa.h"
#include "core/launch/cpu/threads.h"

namespace paddle_rng::cpu {

inline void pass_over(Piece& piece, const Offsets& stride, uint64_t elements) {
  for (int operand = 0; operand <= kIndex; ++operand) {
    piece.offset[operand] += elements * stride[operand];
  }
}

// The key of the element at `offset`, in a draw whose own key is `own`.
inline Position mixed_key(const Draw& draw, const Offsets& offset, Position own) {
  const Position other = draw.has(kKeys) ? draw.key_at(offset[kKeys]) : Position{0, 0};
  return {own.seed ^ other.seed, own.offset ^ other.offset};
}

// Pieces that share a key. Each starts in a group of its own, so some slots may be unused.
struct Batch {
  const Draw& draw;
  const Offsets& stride;  // Within a piece.
  int group_size;
  std::span<const Piece> pieces;
  int slots;

  Position key_with(Position own) const { return mixed_key(draw, pieces[0].offset, own); }

  // The number of each group, which is its logical index divided by the group size.
  void list_groups(int64_t* groups) const;

  // The operand's own memory, if the slots lie there just as they are.
  template <class Value>
  Value* memory_of(int operand) const {
    const Array& array = draw.array[operand];
    const bool fits = array.data && pieces[0].count == slots && stride[operand] == 1 &&
                      is_array_of<Value>(array.dtype);
    return fits ? static_cast<Value*>(array.data) + pieces[0].offset[operand] : nullptr;
  }

  template <class Value>
  void load(int operand, Value* values) const {
    if (operand >= kParameter && !draw.has(operand)) {
      std::fill_n(values, slots, draw.scalars.get<Value>(operand - kParameter));
      return;
    }
    if (group_size > 1 && pieces[0].count != slots) std::fill_n(values, slots, Value{});
    cpu::load(draw.array[operand], {pieces, operand, stride[operand]}, values);
  }

  // As load(), but it uses the buffer only if it must.
  template <class Value>
  const Value* read(int operand, Value* buffer) const {
    if (const Value* memory = memory_of<Value>(operand)) return memory;
    load(operand, buffer);
    return buffer;
  }

  void store(int operand, const auto* values) const {
    cpu::store(draw.array[operand], {pieces, operand, stride[operand]}, values);
  }

  Line line_of(int operand, const Piece& piece) const {
    return {draw.array[operand], piece.offset[operand], piece.count, stride[operand]};
  }
};

// On threads, each of which takes about `grain` elements at a time. A batch has at most
// `most_slots`, which is whole groups and no more than `grain`.
void for_each_batch(const Draw& draw, int group_size, int most_slots, int64_t grain,
                    FunctionRef<void(const Batch&)> body);

}  // namespace paddle_rng::cpu
