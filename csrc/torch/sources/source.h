// A source is where a draw gets its randomness. Each kind can draw, give a snapshot of where it
// stands, and go back to one. SourceOptions::resolve decides which source a call has.
#pragma once

#include <memory>

#include "torch/sources/stream.h"

namespace paddle_rng::ops {

inline constexpr const char* kKeyIsElsewhere =
    "the key or seed tensor is on another device, where a replay would not read it. Move it to the "
    "output's device";

inline constexpr const char* kKeysComeFromHost =
    "under follow_torch('cpu'), use or per_sample its key comes from the host, "
    "so each replay would repeat its numbers. Use torch.compile(mode='reduce-overhead'), or call "
    "pr.seed(seed, 'portable'), whose state lies on the GPU, and capture outside any such block";

class SampleKeys;

// Where a source stood. Later draws from the source do not change it.
struct Snapshot {
  StreamChoice choice = kPortable;
  portable::Origin origin = portable::Origin::kGiven;
  Position position = {};
  at::Tensor words;  // A key or a seed. If it is defined, it replaces `position`.
  at::Tensor state;  // A copy of a Generator's state, of pr.seed's or of a torch.Generator's.
  std::vector<int64_t> cuda_offsets;  // Of pr.seed's stream "paddle", by device. Others are zero.
  std::shared_ptr<SampleKeys> keys;   // Of a block with a key, where position.offset counts draws.

  // Gives the job the numbers that its source gave it. The snapshot is from Source::draw.
  void draw(const Job& job) const;

  // What pr.record_draws shows: a seed and an offset, or a key. It may wait for a GPU.
  Position shown_position(const Job& job) const;
};

class EXPORTED Source {
 public:
  // How the program chose the source.
  enum Role {
    kKey,         // key=
    kPerOpSeed,   // seed=
    kGenerator,   // generator=
    kUse,         // with pr.use(...)
    kPerSample,   // with pr.per_sample(...)
    kGlobalSeed,  // The global source, after pr.seed.
    kTorch,       // The global source, while it follows torch.
  };

  // What becomes of torch's own draws in this source's block, while torch is not taken over.
  enum WithoutTakeOver { kLeft, kRefused, kRouted };

  Source(Role role, StreamChoice choice, WithoutTakeOver without_take_over = kLeft)
      : role(role), choice(choice), without_take_over(without_take_over) {}
  virtual ~Source() = default;

  // Runs the job, and advances. If `before` is given, it gets a snapshot that repeats this very
  // draw, even if other threads draw from the source at the same time.
  virtual void draw(const Job& job, Snapshot* before) = 0;
  virtual Snapshot snapshot() const = 0;
  virtual void restore(const Snapshot& snapshot) = 0;

  // Equal for two sources that advance the same state.
  virtual const void* identity() const { return this; }
  // Where its state lies.
  virtual c10::Device device() const { return c10::kCPU; }
  // Whether one job can take many keys, and get those that separate draws would get.
  virtual bool counts_calls() const { return false; }
  // Whether it is a block with a key, whose snapshots have `keys`.
  virtual bool counts_places() const { return false; }
  // Whether torch's own kernels may advance it too.
  virtual bool is_torch_generator() const { return false; }

  bool is_pure() const { return role == kKey || role == kPerOpSeed; }
  bool is_block() const { return role == kUse || role == kPerSample; }
  bool is_global() const { return role == kGlobalSeed || role == kTorch; }

  const Role role;
  const StreamChoice choice;
  const WithoutTakeOver without_take_over;
};

using SourcePtr = std::shared_ptr<Source>;

}  // namespace paddle_rng::ops
