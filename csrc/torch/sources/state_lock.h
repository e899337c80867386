// One user of a generator's state at a time, among threads.
#pragma once

namespace paddle_rng::ops {

// A forked child starts with nothing locked.
class StateLock {
 public:
  explicit StateLock(const void* state);
  StateLock(const StateLock&) = delete;
  ~StateLock();

 private:
  const void* state_;
};

}  // namespace paddle_rng::ops
