#include "core/paddle/gpu/paddle_gpu.h"

#include <numeric>
#include <vector>

#include "core/launch/cpu/groups.h"
#include "core/launch/cpu/philox_batch.h"
#include "core/paddle/gpu/poisson.h"
#include "core/paddle/gpu/randperm.h"
#include "core/paddle/gpu/select.h"
#include "core/paddle/launch/cpu/columns.h"
#include "core/paddle/launch/cpu/sort.h"

namespace paddle_rng::paddle::gpu_stream {

void fill_columns(const ThreadWords& words, uint64_t first, int count, uint64_t draw,
                  void* blocks) {
  int64_t threads[cpu::kTileBlocks];
  std::iota(threads, threads + count, first);
  const auto fill_aligned = [&](uint64_t counter, void* to) {
    cpu::philox_batch(words.key, cpu::Varying::kHigh, threads, counter, count, to);
  };
  if (words.shift() == 0) return fill_aligned(words.counter(draw), blocks);
  Block current[cpu::kTileBlocks], next[cpu::kTileBlocks];
  fill_aligned(words.counter(draw), current);
  fill_aligned(words.counter(draw + 1), next);
  for (int i = 0; i < count; ++i) current[i] = splice(current[i], next[i], words.shift());
  memcpy(blocks, current, count * sizeof(Block));
}

// This stream has no regions, so the groups of a tile are consecutive.
void fill_blocks(const GroupWords& bits, const int64_t* groups, int count, void* blocks) {
  for (int done = 0; done < count;) {
    const uint64_t thread = groups[done] % bits.threads;
    const int columns = std::min<uint64_t>(count - done, bits.threads - thread);
    fill_columns(bits.words, thread, columns, groups[done] / bits.threads,
                 static_cast<Block*>(blocks) + done);
    done += columns;
  }
}

void fill_blocks(const MinstdWords& bits, const int64_t* groups, int count, uint32_t* words) {
  auto cursor = bits.cursor<1>(groups[0]);
  for (int i = 0; i < count; ++i) std::copy_n(cursor.next().word, 4, words + 4 * i);
}

namespace {

void refuse_rates_that_need_the_gpu(const Arrays& arrays) {
  const auto refused = cpu::input_within(arrays, kLeastRejectionRate, kGreatestRejectionRate);
  require(!refused, "x holds the rate ", refused.value_or(0),
          ", but from 64 to 4000 Paddle's GPU Poisson relies on approximate GPU "
          "instructions, which the CPU cannot reproduce. Draw it on CUDA, or use the "
          "portable stream");
}

struct Launcher {
  int64_t card_threads;

  void columns(const Arrays& arrays, const Ticket& ticket, const auto& sampler) const {
    cpu::fill_by_columns(arrays, card_threads, ThreadWords::of(ticket.read()), sampler);
  }

  void groups(const Arrays& arrays, const Ticket& ticket, const auto& seeder,
              const auto& sampler) const {
    cpu::fill_groups(paddle_rng::Draw::of(arrays), ticket.read(), seeder, sampler);
  }

  void poisson(auto library, const Draw& draw, const Ticket& ticket) const {
    if (!draw.is_hip) refuse_rates_that_need_the_gpu(draw.arrays);
    const ThreadWords words = PoissonSeeder().at(ticket.read());
    cpu::in_parallel(draw.arrays.count, cpu::kGrain / 16, [&](int64_t first, int64_t end) {
      double values[cpu::kTileBlocks];
      for (; first < end; first += cpu::kTileBlocks) {
        const int count = std::min<int64_t>(cpu::kTileBlocks, end - first);
        cpu::load(draw.arrays, first, count, values);
        cpu::vectorized([&] {
          for (int i = 0; i < count; ++i) {
            values[i] = poisson_on_cpu(library, words, first + i, values[i]);
          }
        });
        cpu::store(draw.arrays, first, count, values);
      }
    });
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
