#include "core/portable/distribution.h"

#include "core/host.h"

namespace paddle_rng::portable {

void Refusal::refuse(std::string message) const {
  const auto fill_in = [&](const std::string& name, const auto& value) {
    const size_t place = message.find("{" + name + "}");
    if (place == message.npos) return false;
    message.replace(place, name.size() + 2, (std::ostringstream() << value).str());
    return true;
  };
  fill_in("dtype", name_of(dtype));
  for (int i = 0; i < spec.parameter_count(); ++i) {
    const char* name = spec.parameters[i].name;
    const bool is_named =
        spec.takes_integers() ? fill_in(name, scalars.integer[i]) : fill_in(name, scalars.real[i]);
    if (is_named && (arrays_ >> i & 1)) return;
  }
  host::refuse(message);
}

const Distribution& distribution_named(std::string_view name) {
  const auto found =
      std::ranges::find_if(kDistributions, [&](const auto* each) { return each->name == name; });
  require(found != kDistributions.end(), "unknown distribution '", name, "'");
  return **found;
}

}  // namespace paddle_rng::portable
