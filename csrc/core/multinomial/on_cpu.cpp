#include <atomic>
#include <memory>
#include <vector>

#include "core/host.h"
#include "core/multinomial/rows.h"
#include "core/portable/on_cpu.h"

namespace paddle_rng::portable::multinomial {
namespace {

// A short row would spend its time getting into a vector loop and out again.
auto run_over_row(const Rows& rows, const auto& body) {
  return rows.length < 16 ? body() : cpu::vectorized(body);
}

template <class T>
struct HostRow {
  const T* weights;
  const Rows& rows;
  Offsets start;

  // Calls body(i, weight) for each class, in a loop that can vectorise.
  INLINED void for_each(const auto& body) const {
    const T* const from = weights;
    const int64_t length = rows.length, stride = rows.stride;
    if (stride == 1) {
      for (int64_t i = 0; i < length; ++i) body(i, WorkingType<T>(from[i]));
    } else {
      for (int64_t i = 0; i < length; ++i) body(i, WorkingType<T>(from[i * stride]));
    }
  }

  // Adding zero makes -0 positive. Then the bits of a negative weight or a NaN are the greatest.
  double top() const {
    using Weight = WorkingType<T>;
    return run_over_row(rows, [&] {
      math::BitsOf<Weight> most = 0;
      for_each([&](int64_t, Weight x) {
        most = math::max(most, math::bit_cast<decltype(most)>(x + 0));
      });
      return math::bit_cast<Weight>(most);
    });
  }
};

// Calls make_body() once for each part of the rows, and the result for each row and its output.
void for_each_row(const Draw& draw, const Rows& rows, const auto& make_body) {
  const int64_t at_a_time = math::ceil_div(cpu::kGrain, rows.length + rows.samples);
  visit_floating(draw.array[kParameter].dtype, [&]<class T>(T) {
    cpu::in_parallel(rows.count, at_a_time, [&](int64_t row, int64_t end) {
      auto body = make_body();
      for (; row < end; ++row) {
        const Offsets start = draw.grid.locate(row * rows.samples);
        body(HostRow<T>{static_cast<const T*>(draw.array[kParameter].data) + start[kParameter],
                        rows, start},
             static_cast<int64_t*>(draw.array[kOutput].data) + row * rows.samples);
      }
    });
  });
}

struct RawWord : Sampler<int64_t, uint64_t> {
  INLINED void operator()(const uint64_t* word, int64_t* value) const { *value = *word; }
};

// The output holds each sample's word.
template <class T>
void search_row(const HostRow<T>& row, int64_t* __restrict ends, int64_t* output) {
  constexpr int kAtOnce = 16;  // Their searches wait for memory together.
  const int64_t length = row.rows.length, samples = row.rows.samples;
  run_over_row(row.rows, [&, ends, top = row.top(), scale = row.rows.scale] {
    row.for_each([=](int64_t i, double weight) { ends[i] = whole_weight(weight, top, scale); });
  });
  for (int64_t i = 0, total = 0; i < length; ++i) ends[i] = total += ends[i];
  for (int64_t done = 0; done < samples; done += kAtOnce) {
    const int count = std::min<int64_t>(kAtOnce, samples - done);
    int64_t places[kAtOnce], *const found = output + done;
    for (int i = 0; i < count; ++i)
      places[i] = place_of(std::exchange(found[i], 0), ends[length - 1]);
    for (int64_t left = length; left > 1; left -= left / 2) {
      for (int i = 0; i < count; ++i)
        found[i] += left / 2 & -int64_t(ends[found[i] + left / 2 - 1] <= places[i]);
    }
  }
}

// Only a program exported on a GPU comes here. CPU calls use the faster multinomial_race.
template <class T>
void race_row(const HostRow<T>& row, const Bits& bits, uint64_t first_index, int64_t* output) {
  const Rows& rows = row.rows;
  std::vector<Entrant> entrants(std::max(rows.length, rows.samples));
  row.for_each([&, top = row.top()](int64_t i, double weight) {
    if (weight == 0 && !rows.is_for_torch) return;
    entrants[i] = {speed_of(weight, top, rows.scale, word_at(bits, first_index + i)), i};
  });
  std::ranges::partial_sort(entrants, entrants.begin() + rows.samples, &Entrant::beats);
  for (int64_t i = 0; i < rows.samples; ++i) output[i] = entrants[i].choice;
}

}  // namespace

void check_on_cpu(const Draw& draw) {
  const Rows rows(draw);
  std::atomic<double> bad_top = 1;
  for_each_row(draw, rows, [&] {
    return [&](const auto& row, int64_t*) {
      if (const double top = row.top(); !Summary{top}.is_good()) bad_top = top;
    };
  });
  require(bad_top == 1 || !rows.is_for_torch, PADDLE_RNG_TORCHS_WEIGHTS);
  require(bad_top != 0, "a row of weights has 0 positive ones, but needs 1");
  require(bad_top == 1, "weights must be finite and not negative, got ", bad_top.load());
}

void draw_on_cpu(const Draw& draw, Key key, const Seeder& seeder) {
  const Rows rows(draw);
  if (rows.replaces) {
    cpu::fill_groups(draw, key, seeder, RawWord());
    return for_each_row(draw, rows, [&] {
      return [ends = std::unique_ptr<int64_t[]>(new int64_t[rows.length])](
                 const auto& row, int64_t* output) { search_row(row, ends.get(), output); };
    });
  }
  for_each_row(draw, rows, [&] {
    return [&](const auto& row, int64_t* output) {
      race_row(row, seeder.at(cpu::mixed_key(draw, row.start, key)), draw.index_at(row.start),
               output);
    };
  });
}

}  // namespace paddle_rng::portable::multinomial
