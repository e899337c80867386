// One user of a generator's state at a time, among threads and among CUDA streams.
#pragma once

#include <c10/core/Device.h>

namespace paddle_rng::ops {

// For a state on a CUDA device, this also makes the current stream wait for the stream that used
// the state last. The host does not wait. A forked child starts with nothing locked.
class StateLock {
 public:
  explicit StateLock(const void* state, c10::Device device = c10::kCPU);
  StateLock(const StateLock&) = delete;
  ~StateLock();

 private:
  const void* state_;
};

}  // namespace paddle_rng::ops
