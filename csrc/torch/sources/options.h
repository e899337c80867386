// The arguments with which a call names its source, and the one way from them to a draw.
#pragma once

#include "torch/sources/source.h"

namespace paddle_rng::ops {

// A call has at most one key, state, generator or seed. With none, it uses the top of the stack.
struct SourceOptions {
  std::optional<std::string_view> stream;
  std::optional<c10::DimVector> card;
  std::optional<at::Tensor> key, state;
  std::optional<at::Generator> generator;
  std::optional<at::Tensor> seed_tensor;
  c10::SymInt seed = 0;
  // A compiled graph marks `state` as written at each call. Checking its words after each such
  // write would make the host wait for the GPU.
  bool trusts_state = false;
  // The device that the result is for, if the job runs on the host in its place.
  std::optional<c10::Device> destination;
  // `key` has been taken from the pr.per_sample block in force, whose samples the draw follows.
  bool is_for_samples = false;
  const SampleTables* tables = nullptr;  // Or else it follows those that a graph has fetched.

  at::OptionalIntArrayRef card_sizes() const {
    return card ? at::OptionalIntArrayRef(*card) : std::nullopt;
  }

  EXPORTED void check() const;
  // A seed that data decides is taken not to be zero, which the graph checks when it runs.
  bool has_seed() const {
    if (const auto known = seed.maybe_as_int()) return *known != 0;
    return seed.has_hint() ? seed != 0 : holds(seed.sym_ne(0));
  }
  bool is_pure() const { return key || seed_tensor || has_seed(); }
  bool names_no_source() const { return !state && !generator && !is_pure(); }
  std::optional<c10::Device> device() const;
  // `key`, if that is a batch of keys.
  at::Tensor batch_of_keys() const { return key && key->dim() > 1 ? *key : at::Tensor(); }

  // The source of a draw on `device`. It reads no tensor, so it serves traced calls too.
  SourcePtr resolve(c10::Device device = c10::kCPU) const;

  // That source's stream. Throws if `stream` or `card` names another.
  StreamChoice choice() const;

  // Runs the job from that source, or from a checkpoint's tape, and tells pr.record_draws.
  void draw(const Job& job) const;
};

// pr.record_draws, which is told of each draw in any thread. It is null while nothing records.
using Observer = void (*)(const Job& job, const char* source, Stream stream, Position position);
EXPORTED extern std::atomic<Observer> observer;

// While it lives, this thread's draws are recorded as `request`. A kernel that fuses that request
// with other work then has the same record as the steps that it replaces on other devices.
class EXPORTED RecordedAs {
 public:
  explicit RecordedAs(const Request& request);
  RecordedAs(const RecordedAs&) = delete;
  ~RecordedAs();

  static const Request* current();
};

}  // namespace paddle_rng::ops
