#include "core/math/elementary.h"
#include "core/portable/clamp.h"
#include "core/portable/distribution.h"
#include "python/parts.h"
#include "torch/placement.h"

namespace paddle_rng::python {

void define_stream_constants(py::module_ module) {
  module.attr("philox_rounds") = kPhiloxRounds;
  module.attr("philox_multipliers") = std::pair(kPhiloxMultiplier0, kPhiloxMultiplier1);
  module.attr("philox_key_steps") = std::pair(kPhiloxKeyStep0, kPhiloxKeyStep1);
  module.attr("open_step") = portable::kOpenStep32;
  module.attr("ln_2") = float(math::kLn2);
  module.attr("root_half_bits") = math::kRootHalf32;
  module.attr("log_series") = std::vector{PADDLE_RNG_LOG_SERIES_FLOAT};
  module.attr("sin_series") = std::vector{PADDLE_RNG_SIN_SERIES_FLOAT};
  module.attr("cos_series") = std::vector{PADDLE_RNG_COS_SERIES_FLOAT};
  module.attr("pitch_unit") = ops::kPitchUnit;
  module.def("pitch_of", [](int later) { return int64_t(ops::pitch_of(later)); });
  // What a distribution changes in the last word of Philox's counter.
  module.def("domain_bits", [](const std::string& name) {
    return portable::Bits::of({0, 0}, portable::distribution_named(name).domain).tweak >> 32;
  });
  module.def("uniform_clamp", [](at::ScalarType dtype, double min, double max) {
    const auto clamp = portable::Clamp<float>::half_open(ops::core_dtype(dtype).value(), min, max);
    return std::pair(clamp.least, clamp.greatest);
  });
}

}  // namespace paddle_rng::python
