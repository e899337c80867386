// Under the take-over, torch's functions that seed, save and restore reach the source in force.
// paddle_rng/_sources/torch_seeding.py calls these for them.
#pragma once

#include "torch/sources/source.h"

namespace paddle_rng::ops::torch_states {

// Where a source stands, in few enough bytes to ride in a state of torch's CPU generator.
// Users store these, so the numbers and the layout are frozen.
struct Packed {
  enum Kind : uint8_t {
    kNothing = 0,
    kPartners = 1,  // No source, but sharing::Partners.
    kGlobalSeed = 2,
    kGenerator = 3,
    kCpuTorchGenerator = 4,
    kCudaTorchGenerator = 5,
    kPerSample = 6,
    kUsedKey = 7,
  };

  Kind kind;
  uint8_t gpu;  // For pr.seed's stream "paddle": which GPU has position.offset.
  uint16_t used_words;
  Position position;
  uint64_t words[Twister::kWords];
};

// `gpu` is given for the state of a GPU's generator. Only the stream "paddle" tells devices apart.
EXPORTED Packed pack(const SourcePtr& source, std::optional<int> gpu);
// It does nothing, and returns false, if another kind of source was packed.
EXPORTED bool unpack(Source& source, const Packed& packed, std::optional<int> gpu);

// The source keeps its stream. A block with a key gets the key of that seed, and keeps any ids.
EXPORTED void seed(Source& source, uint64_t seed);

// torch.get_rng_state(), with the source or, if it is null, with the first `gpus` partners.
EXPORTED at::Tensor state_of_cpu(const SourcePtr& source, int gpus);
// torch.set_rng_state(), for all but the source in force. It returns what the state has of ours.
EXPORTED Packed set_state_of_cpu(const at::Tensor& state, const SourcePtr& in_force);
// Whether that state of the CPU was saved with a source of this kind in force.
EXPORTED bool holds_kind_of(const at::Tensor& state, const Source& source);
// A seed that stands for the CPU generator's present state: its own, if it has not drawn since.
EXPORTED uint64_t seed_for_state_of_cpu();

}  // namespace paddle_rng::ops::torch_states
