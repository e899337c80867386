// The race, from weights of any floating dtype and the greatest of each row. The second integer is
// the number of classes. torch goes on to classes of weight zero when the others run out, and beam
// search counts on it. So those race too, behind all the others.
#pragma once

#include "core/distributions/multinomial_race.h"
#include "core/portable/for_torch.h"

namespace paddle_rng::portable {

struct TorchMultinomialRace : Unchecked {
  static constexpr Spec kSpec = [] {
    Spec spec = variant_of(MultinomialRace::kSpec, "torch_multinomial_race");
    spec.parameters[0] = {"weights"};
    spec.parameters[1] = {"greatest"};
    return spec;
  }();

  struct Speed : RealSampler<double> {
    static constexpr int kParameters = 2;
    double scale;

    HOST_DEVICE double operator()(const double* parameters, const uint64_t* word, int) const {
      return speed_of(parameters[0], parameters[1], scale, *word);
    }
  };

  static void launch(const auto& device) {
    device.varying_groups(Speed{{}, scale_of_weights(device.draw.scalars.integer[1])});
  }
};

}  // namespace paddle_rng::portable
