#include "core/host.h"

#include <c10/util/Exception.h>
#include <torch/csrc/stable/c/shim.h>

namespace paddle_rng::host {

void refuse(const std::string& message) { C10_THROW_ERROR(ValueError, message); }

int64_t thread_count() {
  uint32_t count = 1;
  torch_get_num_threads(&count);
  return count;
}

// at::parallel_for is inline. It would need OpenMP here, which Apple's clang lacks, and other
// clangs would bring a second runtime into the process.
void on_each_thread(int64_t threads, FunctionRef<void(int64_t)> task) {
  const auto run = [](int64_t own, int64_t, void* context) {
    (*static_cast<decltype(task)*>(context))(own);
  };
  TORCH_CHECK(torch_parallel_for(0, threads, 1, run, &task) == AOTI_TORCH_SUCCESS,
              "a thread of a paddle_rng draw failed, probably for want of memory");
}

}  // namespace paddle_rng::host
