// Keys in memory.
#pragma once

#include "core/launch/ticket.h"
#include "core/portable/bits.h"

namespace paddle_rng::portable {

// children[i] = derive(parents[i], origin, data[i])
inline void derive_on_cpu(const Key* parents, const int64_t* data, Origin origin, int64_t count,
                          Key* children) {
  for (int64_t i = 0; i < count; ++i) children[i] = derive(parents[i], origin, data[i]);
}
void derive_on_cuda(const Key* parents, const int64_t* data, Origin origin, int64_t count,
                    Key* children);

void write_keys_on_cuda(const Ticket& ticket, Origin origin, int64_t count, Key* keys);

}  // namespace paddle_rng::portable
