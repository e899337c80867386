#include "torch/sources/named_generators.h"

#include <map>

#include "torch/sources/state_lock.h"

namespace paddle_rng::ops::named {
namespace {

// Never destroyed: at exit, Python is gone before its tensors here would be.
auto& states = *new std::map<std::string, at::Tensor, std::less<>>;

}  // namespace

void add(const std::string& name, const at::Tensor& state) {
  const StateLock lock(&states);
  TORCH_CHECK_VALUE(
      states.emplace(name, state).second, "a generator named '", name,
      "' already exists: reseed it with pr.get_random_seed_generator(name).manual_seed");
}

bool exists(std::string_view name) {
  const StateLock lock(&states);
  return states.contains(name);
}

at::Tensor state_of(std::string_view name) {
  const StateLock lock(&states);
  const auto found = states.find(name);
  TORCH_CHECK_VALUE(found != states.end(), "unknown rng_name '", name,
                    "': make it with pr.set_random_seed_generator");
  return found->second;
}

}  // namespace paddle_rng::ops::named
