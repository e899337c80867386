// All of multinomial in one draw. It picks the classes that operators/multinomial.cpp picks in
// steps, and makes no float64 copy of the weights.
//
// The output has `samples` elements for each row, side by side. Without replacement, the first of
// them has the logical index of the row's first class. The Draw's integers are the row's length and
// its stride.
#pragma once

#include "core/distributions/multinomial_race.h"
#include "core/host.h"
#include "core/launch/ticket.h"

// A macro, since an assertion in a kernel takes only a literal.
#define PADDLE_RNG_TORCHS_WEIGHTS "weights must be finite, not negative, and not all zero in a row"

namespace paddle_rng::portable::multinomial {

// Without replacement, a warp holds a row's leaders in its lanes.
inline constexpr int kMostLeaders = 32;

struct Rows {
  int64_t samples, count, length, stride;
  bool replaces;
  // If true, a bad row stops the device, and classes of weight zero follow when the others run out.
  // If false, the samples are -1 in both cases.
  bool is_for_torch;
  double scale;

  explicit Rows(const Draw& draw)
      : samples(math::clamp(draw.scalars.real[1], 0.0, 0x1p62)),
        count(draw.grid.count() / std::max<int64_t>(samples, 1)),
        length(draw.scalars.integer[0]),
        stride(draw.scalars.integer[1]),
        replaces(draw.scalars.real[2] != 0),
        is_for_torch(draw.scalars.real[3] != 0),
        scale(scale_of_weights(length)) {
    // A stored program may hold any arguments.
    require(samples >= 1 && count * samples == draw.grid.count() &&
                (replaces || samples <= kMostLeaders),
            "cannot draw ", samples, " samples a row at once");
  }
};

// What must be known of a whole row before any of it is drawn.
struct Summary {
  double top = 0;  // The greatest weight. It is infinite if any is negative or NaN.
  unsigned long long positives = 0;

  HOST_DEVICE bool is_good() const { return top > 0 && top < INFINITY; }
};

// The order is total, so the leaders are the same however a row is split.
struct Entrant {
  double speed = -1;
  int64_t choice = -1;

  HOST_DEVICE bool beats(const Entrant& other) const {
    return speed > other.speed || (speed == other.speed && choice < other.choice);
  }
};

// With replacement, a class has this many places along its row.
HOST_DEVICE int64_t whole_weight(double weight, double top, double scale) {
  const double places = math::mul(weight / top, scale);
#ifdef __CUDA_ARCH__
  return places;
#else  // The same truncation by shifts. AVX2 has no conversion to int64.
  const uint64_t bits = math::bit_cast<uint64_t>(places), shift = 1023 + 63 - (bits >> 52);
  return ((bits << 11 | uint64_t{1} << 63) >> (shift & 63)) & -uint64_t(shift < 64);
#endif
}

HOST_DEVICE int64_t place_of(uint64_t word, int64_t total) {
  return math::min(int64_t(math::mul(half_open_unit(word), double(total))), total - 1);
}

HOST_DEVICE uint64_t word_at(const Bits& bits, uint64_t index) {
  const Block block = bits.at(index / 2);
  return index % 2 ? block.high() : block.low();
}

void check_on_cpu(const Draw& draw);
void draw_on_cpu(const Draw& draw, Key key, const Seeder& seeder);
void draw_on_cuda(const Draw& draw, const Ticket& ticket, const Seeder& seeder);

}  // namespace paddle_rng::portable::multinomial
