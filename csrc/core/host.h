// What the core needs from the program around it. csrc/torch/host.cpp supplies it from torch.
#pragma once

#include <cstdint>
#include <sstream>
#include <string>

#include "core/function_ref.h"

namespace paddle_rng {

namespace host {

// Throws the error for a bad argument.
[[noreturn]] void refuse(const std::string& message);

int64_t thread_count();

// Runs task(0) to task(threads - 1), each on a thread of its own if there is one.
void on_each_thread(int64_t threads, FunctionRef<void(int64_t)> task);

}  // namespace host

template <class... Parts>
void require(bool condition, const Parts&... message) {
  if (condition) [[likely]]
    return;
  host::refuse((std::ostringstream() << ... << message).str());
}

}  // namespace paddle_rng
