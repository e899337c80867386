// The distributions, as code that is not a template sees them.
#pragma once

#include <span>
#include <string_view>

#include "core/exported.h"
#include "core/launch/ticket.h"
#include "core/portable/spec.h"

namespace paddle_rng::portable {

// The `require` of a check on scalars. It throws at the first condition that fails, unless the
// message names a parameter that is an array, which check_elements sees to.
class Refusal {
 public:
  // Bit i of `arrays` stands for parameter i.
  Refusal(const Spec& spec, Dtype dtype, const Scalars& scalars, unsigned arrays = 0)
      : spec(spec), dtype(dtype), scalars(scalars), arrays_(arrays) {}

  void operator()(bool condition, const char* message) const {
    if (!condition) refuse(message);
  }

  const Spec& spec;
  const Dtype dtype;
  const Scalars& scalars;

 private:
  void refuse(std::string message) const;

  unsigned arrays_;
};

struct Distribution : Spec {
  void (*check)(const Refusal&);
  void (*check_portable)(const Refusal&);
  // On the CPU, for parameters that are arrays. On CUDA a bad element gives NaN, or -1, instead.
  void (*check_elements)(const Draw&);

  // The draw's key is key_at(the ticket's position, origin). Samplers are set up on the calling
  // thread, which must hold a cpu::StandardFloatMode.
  void (*on_cpu)(const Draw&, const Ticket&, Origin);
  void (*on_cuda)(const Draw&, const Ticket&, Origin);
};

// One for each header in core/distributions. tools/compile_units.py lists them.
extern const std::span<const Distribution* const> kDistributions;

EXPORTED const Distribution& distribution_named(std::string_view name);

}  // namespace paddle_rng::portable
