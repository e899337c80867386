#include "core/paddle/gpu/paddle_gpu.h"

#include <vector>

#include "core/launch/cpu/groups.h"
#include "core/paddle/gpu/cpu_words.h"
#include "core/paddle/gpu/poisson.h"
#include "core/paddle/gpu/poisson_cpu.h"
#include "core/paddle/gpu/randperm.h"
#include "core/paddle/gpu/select.h"
#include "core/paddle/launch/cpu/columns.h"
#include "core/paddle/launch/cpu/sort.h"

namespace paddle_rng::paddle::gpu_stream {
namespace {

struct Launcher {
  int64_t card_threads;

  void columns(const Arrays& arrays, const Ticket& ticket, const auto& sampler) const {
    cpu::fill_by_columns(arrays, card_threads, ThreadWords::of(ticket.read()), sampler);
  }

  void groups(const Arrays& arrays, const Ticket& ticket, const auto& seeder,
              const auto& sampler) const {
    cpu::fill_groups(paddle_rng::Draw::of(arrays), ticket.read(), seeder, sampler);
  }

  void poisson(auto library, const Arrays& arrays, const Ticket& ticket) const {
    poisson_on_cpu(library, arrays, PoissonSeeder().at(ticket.read()));
  }

  void randperm(const Arrays& arrays, uint32_t n, Ticket& ticket) const {
    std::vector<uint32_t> drawn(n), keys(n), indices(n);
    for (int64_t first = 0; first < arrays.count; first += n) {
      columns({Dtype::kInt32, n, drawn.data()}, ticket.take(words_reserved(n, card_threads)),
              sort_key_sampler());
      cpu::sort_random_keys(drawn, sorted_key_bits(n), keys.data(), indices.data());
      const ThreadWords words = ThreadWords::of(ticket.take(n).read());
      visit_index_dtype(arrays.dtype, [&]<class T>(T) {
        T* row = static_cast<T*>(arrays.output) + first;
        cpu::in_parallel(n, cpu::kGrain, [&](int64_t i, int64_t end) {
          for (; i < end; ++i) finish_run(keys.data(), indices.data(), n, i, words, row);
        });
      });
    }
  }
};

bool depends_on_card(Distribution distribution, bool per_op_seed) {
  using enum Distribution;
  if (distribution == kGaussian || distribution == kUniform) return !per_op_seed;
  return distribution != kTruncatedNormal && distribution != kBernoulli &&
         distribution != kPoisson && distribution != kMultinomialPoints &&
         distribution != kGumbelUnits;
}

}  // namespace

void check(const Draw& draw, bool knows_card) {
  check_paddle_limits(draw);
  const char* stream = draw.is_hip ? "paddle_hip" : "paddle_gpu";
  require(knows_card || !depends_on_card(draw.distribution, draw.per_op_seed), stream,
          "'s numbers depend on the card, and this draw is not on ",
          draw.is_hip ? "an AMD one: pass card=, such as card=\"MI300X\""
                      : "one: pass card=, such as card=\"A100\"");
  if (draw.distribution == Distribution::kRandint) {
    require(draw.low >= INT32_MIN && draw.last <= INT32_MAX, stream,
            " needs low and high to fit int32, got low=", draw.low, " and high - 1=", draw.last,
            kUsePortable);
  }
  require(draw.distribution != Distribution::kMultinomialPoints || size_of(draw.arrays.dtype) == 4,
          stream, "'s points are float32");
  if (draw.distribution == Distribution::kUniform && draw.per_op_seed) {
    require(size_of(draw.arrays.dtype) > 2,
            "Paddle's GPU uniform with a per-op seed has no usable numbers in dtype ",
            name_of(draw.arrays.dtype), ": draw float32 and convert", kUsePortable);
  }
}

void draw_on_cpu(const Draw& draw, Ticket& ticket) {
  select(draw, ticket, Launcher{draw.card_threads});
}

}  // namespace paddle_rng::paddle::gpu_stream
