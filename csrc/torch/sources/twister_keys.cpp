#include "torch/sources/twister_keys.h"

#include <map>

#include "core/portable/bits.h"
#include "torch/sources/state_lock.h"

namespace paddle_rng::ops {
namespace {

constexpr uint64_t kSeekableWords = portable::kTorchCallWords << 24;
constexpr uint64_t kWordsBetweenCopies = 1 << 16;  // So that going back takes at most 0.1 ms.
constexpr size_t kMostEngines = 4096;              // 10 MB.

// Engines by their seed and the number of words that they have given.
std::map<std::pair<uint64_t, uint64_t>, at::mt19937> engines;

uint64_t high_half_of(uint64_t seed) { return seed >> 32 << 32; }

}  // namespace

Position next_position(at::mt19937& engine) {
  const auto next_two = [&] {
    const uint64_t high = engine();
    return high << 32 | engine();
  };
  return {next_two() ^ high_half_of(engine.seed()), next_two()};
}

Position next_position(at::CPUGeneratorImpl& generator, bool with_whole_seed) {
  const uint64_t high_half = with_whole_seed ? high_half_of(generator.current_seed()) : 0;
  return {generator.random64() ^ high_half, generator.random64()};
}

Position position_as_on_cpu(Position own) {
  if (own.offset >= kSeekableWords) return own;
  const StateLock lock(&engines);
  if (engines.size() > kMostEngines) engines.clear();
  engines.try_emplace({own.seed, 0}, own.seed);
  auto nearest = engines.extract(std::prev(engines.upper_bound({own.seed, own.offset})));
  uint64_t& used = nearest.key().second;
  for (;; ++used, nearest.mapped()()) {
    if (used % kWordsBetweenCopies == 0) engines.try_emplace(nearest.key(), nearest.mapped());
    if (used == own.offset) break;
  }
  const Position position = next_position(nearest.mapped());
  used += portable::kTorchCallWords;
  engines.insert(std::move(nearest));
  return position;
}

}  // namespace paddle_rng::ops
