// A call on the CPU goes in steps, which vectorise. This serves a program exported on a GPU.
#include <numeric>
#include <vector>

#include "core/host.h"
#include "core/launch/cpu/batch.h"
#include "core/launch/cpu/float_mode.h"
#include "core/multinomial/rows.h"

namespace paddle_rng::portable::multinomial {

void draw_on_cpu(const Draw& draw, Key key, const Seeder& seeder) {
  const cpu::StandardFloatMode mode;
  const Rows rows(draw);
  std::vector<double> weights(rows.length);
  std::vector<int64_t> ends(rows.length);
  std::vector<Entrant> entrants(rows.length);
  for (int64_t row = 0; row < rows.count; ++row) {
    const Offsets start = draw.grid.locate(row * rows.samples);
    cpu::load({draw.array[kParameter], start[kParameter], rows.length, rows.stride},
              weights.data());
    const double top = std::ranges::max(weights);
    require(Summary{top}.is_good() && std::ranges::all_of(weights, [](double x) { return x >= 0; }),
            "weights must be finite, not negative, and not all zero in a row");
    const Bits bits = seeder.at(cpu::mixed_key(draw, start, key));
    const auto word = [&](int64_t i) { return word_at(bits, draw.index_at(start) + i); };
    int64_t* const output = static_cast<int64_t*>(draw.array[kOutput].data) + row * rows.samples;
    if (rows.replaces) {
      std::transform_inclusive_scan(weights.begin(), weights.end(), ends.begin(), std::plus(),
                                    [&](double x) { return whole_weight(x, top, rows.scale); });
      for (int64_t i = 0; i < rows.samples; ++i) {
        output[i] = std::ranges::upper_bound(ends, place_of(word(i), ends.back())) - ends.begin();
      }
      continue;
    }
    for (int64_t i = 0; i < rows.length; ++i) {
      const bool races = weights[i] > 0 || rows.is_for_torch;
      entrants[i] = races ? Entrant{speed_of(weights[i], top, rows.scale, word(i)), i} : Entrant{};
    }
    const int64_t leaders = std::min(rows.samples, rows.length);
    std::ranges::partial_sort(entrants, entrants.begin() + leaders, &Entrant::beats);
    for (int64_t i = 0; i < rows.samples; ++i) output[i] = i < leaders ? entrants[i].choice : -1;
  }
}

}  // namespace paddle_rng::portable::multinomial
