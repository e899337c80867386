#pragma once

#include "core/launch/draw.h"
#include "core/launch/ticket.h"

namespace paddle_rng::cuda {

// The launch's bits, `seeder.at(position)`, made once for each block and left in shared memory.
// Every thread of the grid must call this, once. It is a barrier.
//
// The last block to have read a generator's state advances it, so a draw is one launch and needs
// nothing from the host. The host keeps launches on one state from overlapping.
__device__ const auto& claim(const Ticket& ticket, const auto& seeder) {
  __shared__ decltype(seeder.at(Position{})) bits;
  Position position;
  if (threadIdx.x == 0) bits = seeder.at(position = ticket.read());
  __syncthreads();
  if (threadIdx.x == 0 && ticket.state) {
    const unsigned last = gridDim.x * gridDim.y - 1;
    if (atomicInc(reinterpret_cast<unsigned*>(&ticket.state->arrivals), last) == last) {
      ticket.state->position.offset = position.offset + ticket.increment;
    }
  }
  return bits;
}

// The launch's own bits, mixed with the key at `key_offset` if it has a batch of keys.
template <class Bits>
__device__ Bits bits_for(const Operands& operands, int64_t key_offset, const Bits& claimed) {
  return operands.has(kKeys) ? claimed.mixed_with(operands.key_at(key_offset)) : claimed;
}

}  // namespace paddle_rng::cuda
