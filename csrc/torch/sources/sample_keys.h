// The source of a pr.per_sample block. docs/portable.md defines its keys.
#pragma once

#include <c10/core/Event.h>

#include <map>

#include "torch/sources/source.h"

namespace paddle_rng::ops {

inline constexpr const char* kTracedOutside =
    "this program was traced outside pr.per_sample and runs inside it, or the other way round, so "
    "its draws would have the wrong keys. Trace it where it will run";

// A draw's *place* is the number of draws before it in the block. A row of its first axis has the
// key of_rows()[row] xor of_place(place), so the rows' keys are computed once for all draws.
class SampleKeys {
 public:
  // Nothing else may write to `ids`, which the current stream of their device has filled.
  EXPORTED SampleKeys(portable::Key key, at::Tensor ids);

  portable::Key key() const { return key_; }
  std::shared_ptr<SampleKeys> with_key(portable::Key key) const;

  portable::Key of_place(uint64_t place) const;
  at::Tensor of_rows(int64_t rows, c10::Device device);
  void draw(const Job& job, uint64_t place);

 private:
  at::Tensor ids_on(c10::Device device) const;

  const portable::Key key_;
  const at::Tensor ids_;
  const c10::Stream ids_stream_;
  c10::Event ids_are_filled_;
  std::unordered_map<c10::Stream, std::map<int64_t, at::Tensor>> known_rows_;
};

// It starts at place 0.
EXPORTED SourcePtr per_sample_source(std::shared_ptr<SampleKeys> samples);

}  // namespace paddle_rng::ops
