#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <c10/core/DeviceGuard.h>
#include <sys/random.h>

#include "torch/registration.h"
#include "torch/sources/cuda_runtime.h"
#include "torch/sources/named_generators.h"
#include "torch/sources/state.h"
#include "torch/sources/tape.h"

namespace paddle_rng::ops {
namespace {

// From a named generator's state, or else from the system. Never zero, which means "no seed".
int32_t next_seed_value(const at::Tensor& state, bool in_replay) {
  int32_t value = 0;
  while (value == 0) {
    if (state.defined()) {
      value = in_replay ? next_word_in_replay(state) : LockedState(state).next_word();
    } else {
      TORCH_CHECK(getentropy(&value, sizeof(value)) == 0, "the system gave no entropy");
    }
  }
  return value;
}

void write_next_seed(const at::Tensor& output, const at::Tensor& state) {
  if constexpr (kWithCuda) {
    const c10::DeviceGuard guard(output.device());
    if (output.is_cuda() && cuda::is_capturing()) {
      return cuda::capture_host_value([state] { return next_seed_value(state, true); },
                                      output.mutable_data_ptr<int32_t>());
    }
  }
  output.fill_(next_seed_value(state, false));
}

at::Tensor next_seed(const at::Tensor& like, std::optional<std::string_view> rng_name,
                     MaybeTensor /*after*/) {
  check_strided("like", like);
  const at::Tensor state = rng_name ? named::state_of(*rng_name) : at::Tensor();
  const at::Tensor output = at::empty({1}, like.options().dtype(at::kInt));
  if (like.is_meta()) return output;
  const Snapshot value = tape::value(tape::kForSeedValue, [&] {
    write_next_seed(output, state);
    return Snapshot{.words = tape::is_recording() ? output.clone() : output};
  });
  return value.words.is_same(output) ? output : output.copy_(value.words);
}

at::Tensor seed(c10::SymInt seed, bool deterministic, std::string_view rng_name, bool force_cpu,
                std::optional<c10::Device> device) {
  const auto options =
      at::TensorOptions(force_cpu ? at::kCPU : device.value_or(at::kCPU)).dtype(at::kInt);
  if (!deterministic && seed != 0) {
    TORCH_CHECK_VALUE(seed >= INT32_MIN && seed <= INT32_MAX,
                      "the seed operator gives an int32, which cannot hold seed=", seed);
    return at::full({1}, seed, options);
  }
  static const auto op = find_operator("_next_seed", next_seed);
  return op.call(at::empty({0}, options), deterministic ? std::optional(rng_name) : std::nullopt,
                 std::nullopt);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_kernel(library, "_next_seed(Tensor like, str? rng_name, Tensor? after) -> Tensor",
                next_seed, Effect::kHidden);
  define_composite(library,
                   "seed(SymInt seed=0, bool deterministic=False, str rng_name='', "
                   "bool force_cpu=False, Device? device=None) -> Tensor",
                   seed, Effect::kHidden);
}

}  // namespace paddle_rng::ops
