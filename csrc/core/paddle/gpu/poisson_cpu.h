// The Poisson of Paddle's GPU streams, on the CPU.
#pragma once

#include "core/launch/cpu/tile.h"
#include "core/paddle/gpu/cpu_words.h"
#include "core/paddle/gpu/poisson.h"
#include "core/paddle/launch/cpu/arrays.h"

namespace paddle_rng::paddle::gpu_stream {

// `run(first, count, values)` turns a tile's rates into counts.
void for_each_tile_of_rates(const Arrays& arrays, const auto& run) {
  cpu::in_parallel(arrays.count, cpu::kGrain / 16, [&](int64_t first, int64_t end) {
    double values[cpu::kTileBlocks];
    for (; first < end; first += cpu::kTileBlocks) {
      const int count = std::min<int64_t>(cpu::kTileBlocks, end - first);
      cpu::load(arrays, first, count, values);
      run(first, count, values);
      cpu::store(arrays, first, count, values);
    }
  });
}

// The elements of a tile that use one of rocRAND's methods. They take each block of words together,
// so that Philox and the logarithms vectorise.
class RocrandQueue {
 public:
  RocrandQueue(const ThreadWords& words, int64_t first, double* values)
      : words_(words), first_(first), values_(values) {}

  void add_if(bool belongs, int place) {
    elements_[length_] = first_ + place;
    rates_[length_] = values_[place];
    length_ += belongs;
  }

  INLINED void count_by_product() {
    RocrandProduct products[cpu::kTileBlocks];
    for (int i = 0; i < length_; ++i) products[i] = RocrandProduct::of(rates_[i]);
    for (uint32_t draw = 0; length_ > 0; ++draw) {
      fill_threads(words_, elements_, length_, draw, blocks_);
      int kept = 0;
      for (int i = 0, length = length_; i < length; ++i) {
        RocrandProduct product = products[i];
        const bool goes_on = product.goes_on_after(blocks_[2 * i], blocks_[2 * i + 1]);
        value_of(i) = product.count;
        products[kept] = product;
        elements_[kept] = elements_[i];
        kept += goes_on;
      }
      length_ = kept;
    }
  }

  INLINED void count_by_rejection() {
    for (uint32_t attempt = 0; length_ > 0; ++attempt) {
      fill_threads(words_, elements_, length_, attempt, blocks_);
      double counts[cpu::kTileBlocks];
      int64_t is_accepted[cpu::kTileBlocks];
      for (int i = 0, length = length_; i < length; ++i) {
        const double u = Rocrand::unit(blocks_[2 * i]), v = Rocrand::unit(blocks_[2 * i + 1]);
        counts[i] = logistic_proposal(rates_[i], u);
        is_accepted[i] = accepts_proposal(rates_[i], counts[i], u, v);
      }
      int kept = 0;
      for (int i = 0, length = length_; i < length; ++i) {
        if (counts[i] < 0) [[unlikely]] {
          counts[i] = rates_[i];
          is_accepted[i] = poisson_attempt(Rocrand(), words_, elements_[i], attempt, counts[i]);
        }
        value_of(i) = counts[i];
        rates_[kept] = rates_[i];
        elements_[kept] = elements_[i];
        kept += !is_accepted[i];
      }
      length_ = kept;
    }
  }

  INLINED void count_by_normal() {
    fill_threads(words_, elements_, length_, 0, blocks_);
    for (int i = 0, length = length_; i < length; ++i) {
      rates_[i] = poisson_by_normal(Rocrand(), blocks_[2 * i], blocks_[2 * i + 1], rates_[i]);
    }
    for (int i = 0; i < length_; ++i) value_of(i) = rates_[i];
  }

 private:
  double& value_of(int i) { return values_[elements_[i] - first_]; }

  const ThreadWords& words_;
  const int64_t first_;
  double* const values_;
  int length_ = 0;
  int64_t elements_[cpu::kTileBlocks];
  double rates_[cpu::kTileBlocks];
  uint64_t blocks_[2 * cpu::kTileBlocks];
};

// It refuses the rates of cuRAND's rejection method.
inline void poisson_on_cpu(Curand library, const Arrays& arrays, const ThreadWords& words) {
  const auto refused = cpu::input_within(arrays, kLeastRejectionRate, kGreatestRejectionRate);
  require(!refused, "x holds the rate ", refused.value_or(0),
          ", but from 64 to 4000 Paddle's GPU Poisson relies on approximate GPU "
          "instructions, which the CPU cannot reproduce. Draw it on CUDA, or use the "
          "portable stream");
  for_each_tile_of_rates(arrays, [&](int64_t first, int count, double* values) {
    cpu::vectorized([&] {
      for (int i = 0; i < count; ++i) {
        if (values[i] < kLeastRejectionRate) {
          values[i] = poisson_by_product(library, words, first + i, values[i]);
        } else {
          const Block block = words.at(first + i, 0);
          values[i] = poisson_by_normal(library, block.low(), block.high(), values[i]);
        }
      }
    });
  });
}

inline void poisson_on_cpu(Rocrand, const Arrays& arrays, const ThreadWords& words) {
  for_each_tile_of_rates(arrays, [&](int64_t first, int count, double* values) {
    RocrandQueue small(words, first, values), middle(words, first, values),
        large(words, first, values);
    for (int i = 0; i < count; ++i) {
      const bool is_small = values[i] < kLeastRejectionRate;
      const bool is_middle = !is_small & (values[i] <= kGreatestRejectionRate);
      small.add_if(is_small, i);
      middle.add_if(is_middle, i);
      large.add_if(!is_small & !is_middle, i);
    }
    cpu::vectorized([&] {
      small.count_by_product();
      middle.count_by_rejection();
      large.count_by_normal();
    });
  });
}

}  // namespace paddle_rng::paddle::gpu_stream
