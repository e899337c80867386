// The source of pr.per_sample and of pr.use with a key, and its keys, which docs/portable.md
// defines.
#pragma once

#include "torch/sources/samples.h"
#include "torch/sources/source.h"

namespace paddle_rng::ops {

// A draw's *place* is the number of draws before it in the block. An element has the key of its
// sample xor of_place(place), so one table of the samples' keys serves all draws.
class SampleKeys {
 public:
  // `samples` is null for pr.use.
  SampleKeys(portable::Key key, std::shared_ptr<const Samples> samples)
      : key(key), samples(std::move(samples)) {}

  portable::Key of_place(uint64_t place) const;
  void draw(const Job& job, uint64_t place);

  // How the request's axes hold the samples. Empty for a draw that they all share. It throws if the
  // draw is one that the block refuses.
  EXPORTED std::optional<Reading> read(const Request& request) const;

  // Empty if the place's key serves the whole draw, in C order.
  std::optional<Placement> place(const Request& request, c10::Device device);
  SampleTables tables(const Request& request, c10::Device device);

  // For programs that release 0.2 exported: the key of each entry of a draw's first axis.
  at::Tensor stored_row_keys(int64_t rows, c10::Device device) const;

  const portable::Key key;
  const std::shared_ptr<const Samples> samples;

 private:
  at::Tensor table_on(c10::Device device);
  at::Tensor jagged_table(const at::Tensor& offsets, int64_t tokens, c10::Device device);
  Placement place_by(const std::optional<Reading>& reading, const Request& request,
                     c10::Device device);

  std::unordered_map<c10::Stream, at::Tensor> tables_;
  // A model's attention layers ask for the same few tables, by stream and shape.
  std::map<std::tuple<c10::DeviceIndex, c10::StreamId, std::vector<int64_t>>, SampleTables>
      attention_tables_;
};

inline constexpr const char* kTracedOutside =
    "this program was traced outside pr.per_sample and runs inside it, or the other way round, so "
    "its draws would have the wrong keys. Trace it where it will run";

// The source that draws from those keys. It counts its draws, from place 0.
EXPORTED SourcePtr source_of_places(std::shared_ptr<SampleKeys> keys,
                                    Source::WithoutTakeOver without_take_over);

// The keys of the pr.per_sample block in force, or of the forward pass that this thread is
// repeating.
EXPORTED std::shared_ptr<SampleKeys> sample_keys_in_force();

}  // namespace paddle_rng::ops
