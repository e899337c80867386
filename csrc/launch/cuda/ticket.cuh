#pragma once

#include "launch/ticket.h"

namespace paddle_rng::cuda {

// The launch's bits, `source.at(position)`, made once for each block and left in shared memory.
// Every thread of the grid must call this, once. It is a barrier.
//
// The last block to have read a generator's state advances it, so a draw is one launch and needs
// nothing from the host. turns.h keeps launches on one state from overlapping.
template <class Source>
__device__ const auto& claim(const Ticket& ticket, const Source& source) {
  __shared__ decltype(source.at(Position{})) bits;
  Position position;
  if (threadIdx.x == 0) bits = source.at(position = ticket.read());
  __syncthreads();
  if (threadIdx.x == 0 && ticket.state) {
    const unsigned last = gridDim.x * gridDim.y - 1;
    if (atomicInc(reinterpret_cast<unsigned*>(&ticket.state->arrivals), last) == last) {
      ticket.state->position.offset = position.offset + ticket.increment;
    }
  }
  return bits;
}

}  // namespace paddle_rng::cuda
