#pragma once

#include "launch/ticket.h"

namespace paddle_rng::cuda {

// The launch's position. Every thread of the grid must call this, once.
//
// The last block to have read a generator's state advances it, so a draw is one launch and needs
// nothing from the host. ops/core/state_lock.h keeps launches on one state from overlapping.
__device__ inline Position claim(const Ticket& ticket) {
  if (!ticket.state) return ticket.read();
  __shared__ Position position;
  if (threadIdx.x == 0) position = ticket.read();
  __syncthreads();
  if (threadIdx.x == 0) {
    const unsigned last = gridDim.x * gridDim.y - 1;
    if (atomicInc(reinterpret_cast<unsigned*>(&ticket.state->arrivals), last) == last) {
      ticket.state->position.offset = position.offset + ticket.increment;
    }
  }
  return position;
}

}  // namespace paddle_rng::cuda
