// Draws from a distribution on the CPU, and checks the elements of its tensor parameters.
#pragma once

#include <mutex>
#include <optional>

#include "core/host.h"
#include "core/launch/cpu/elements.h"
#include "core/launch/cpu/float_mode.h"
#include "core/launch/cpu/groups.h"
#include "core/launch/cpu/philox_batch.h"
#include "core/launch/cpu/rows.h"
#include "core/launch/cpu/staged.h"
#include "core/launch/cpu/tokens.h"
#include "core/multinomial/rows.h"
#include "core/portable/check_scalars.h"

namespace paddle_rng::portable {

inline void fill_blocks(const Bits& bits, const int64_t* indices, int count, void* blocks,
                        uint32_t attempt = 0) {
  cpu::philox_batch(bits.key, cpu::Varying::kLow, indices, bits.counter_high(attempt), count,
                    blocks);
}

struct OnCpu {
  static constexpr bool kChecksFirst = true;  // check_elements has refused any bad element.
  const Draw& draw;
  Position position;
  Origin origin;
  Seeder seeder;
  Key draw_key = key_at(position, origin);

  void groups(const auto& sampler) const { cpu::fill_groups(draw, draw_key, seeder, sampler); }
  bool try_dense_groups(const auto&) const { return false; }  // One loop serves every layout.
  void varying_groups(const auto& sampler) const {
    cpu::fill_varying_groups(draw, draw_key, seeder, sampler);
  }
  void elements(const auto& sampler) const { cpu::fill_elements(draw, draw_key, seeder, sampler); }
  void rows(const auto& sampler) const { cpu::fill_rows(draw, draw_key, seeder, sampler); }
  template <class D, class S, class>
  void staged() const {
    cpu::fill_staged<S>(draw, draw_key, seeder);
  }
  template <class S>
  void tokens() const {
    cpu::fill_tokens<S>(draw, draw_key, seeder);
  }
  bool try_dense_poisson() const { return false; }
  void classes() const { multinomial::draw_on_cpu(draw, draw_key, seeder); }
  void key() const {
    Key* keys = static_cast<Key*>(draw.array[kOutput].data);
    for (int64_t i = 0; i < draw.grid.count() / 2; ++i) keys[i] = later_key(position, origin, i);
  }
};

template <class D>
void draw_on_cpu(const Draw& draw, const Ticket& ticket, Origin origin) {
  D::launch(OnCpu{draw, ticket.read(), origin, {Origin::kGiven, D::kSpec.domain}});
}

// The parameters of an element that D does not accept, if there is one.
template <class D, class T>
std::optional<Scalars> find_bad_element(const Draw& draw) {
  static constexpr int kSlots = 2048, kCount = kParameterCount<D>;
  std::optional<Scalars> found;
  std::mutex found_mutex;
  cpu::for_each_batch(draw, 1, kSlots, 4 * cpu::kGrain, [&](const cpu::Batch& batch) {
    alignas(64) T buffers[kCount][kSlots];
    const T* lines[kCount];
    for (int p = 0; p < kCount; ++p) lines[p] = batch.read(kParameter + p, buffers[p]);
    const auto is_bad = [lines, dtype = draw.dtype()](int64_t slot) {
      T own[kCount];
      for (int p = 0; p < kCount; ++p) own[p] = lines[p][slot];
      return !accepts<D>(dtype, own);
    };
    // A loop with no early exit vectorises.
    const bool any = cpu::vectorized([is_bad, slots = batch.slots] {
      math::BitsOf<T> seen = 0;
      for (int64_t slot = 0; slot < slots; ++slot) seen |= is_bad(slot);
      return seen != 0;
    });
    if (!any) return;
    int slot = 0;
    while (!is_bad(slot)) ++slot;
    const std::lock_guard lock(found_mutex);
    found.emplace();
    for (int p = 0; p < kCount; ++p) {
      if constexpr (std::is_integral_v<T>) {
        found->integer[p] = lines[p][slot];
      } else {
        found->real[p] = lines[p][slot];
      }
    }
  });
  return found;
}

template <class D>
void check_elements(const Draw& draw) {
  if constexpr (requires { D::check_rows(draw); }) {
    return D::check_rows(draw);
  } else if constexpr (D::kSpec.parameters[0].kind == Parameter::kRows) {
    const float top = cpu::top_of_bad_row(draw);
    require(
        top == 0, D::kSpec.parameters[0].name,
        top < 0 ? " has a row with nothing to choose: all of it is -inf" : " must not hold nan");
  }
  Verdict verdict;
  const auto check = [&](auto... each) { return D::check(verdict, Dtype{}, each...); };
  if constexpr (std::is_void_v<decltype(spread<kParameterCount<D>>(check, draw.scalars.real))>) {
    std::optional<Scalars> bad;
    if constexpr (D::kSpec.takes_integers()) {
      bad = find_bad_element<D, int64_t>(draw);
    } else if constexpr (kParameterCount<D> > 1) {
      bad = find_bad_element<D, double>(draw);
    } else {
      visit_working(draw.array[kParameter].dtype,
                    [&]<class T>(T) { bad = find_bad_element<D, T>(draw); });
    }
    if (!bad) return;
    const cpu::StandardFloatMode mode;
    check_scalars<D, false>({D::kSpec, draw.dtype(), *bad});
    check_scalars<D, true>({D::kSpec, draw.dtype(), *bad});
  }
}

}  // namespace paddle_rng::portable
