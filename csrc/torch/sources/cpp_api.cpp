#include <paddle_rng.h>

#include "torch/sources/global_source.h"
#include "torch/sources/named_generators.h"
#include "torch/sources/state.h"

namespace paddle_rng {
namespace {

void set_global_source(const std::optional<ops::Snapshot>& source) {
  if (ops::global::set(source)) {
    TORCH_WARN("CUDA graphs have captured draws from the previous stream. Capture them anew");
  }
}

}  // namespace

void seed(uint64_t seed, const std::string& stream, std::optional<std::array<int64_t, 2>> card) {
  const auto sizes = card ? at::OptionalIntArrayRef(*card) : std::nullopt;
  set_global_source(ops::Snapshot{.choice = ops::StreamChoice::parse(stream, sizes),
                                  .state = ops::seeded_state(seed)});
}

void follow_torch(bool from_cpu) {
  set_global_source(std::nullopt);
  ops::global::follow_cpu(from_cpu);
}

void set_random_seed_generator(const std::string& name, uint64_t seed) {
  if (!ops::named::exists(name)) return ops::named::add(name, ops::seeded_state(seed));
  ops::write_state(ops::named::state_of(name), ops::seeded_state(seed));
}

}  // namespace paddle_rng
