// A *tape* lets a checkpoint see the same numbers twice. The forward pass records a snapshot before
// each draw. The recomputation replays the tape: it draws from those snapshots, and not its
// sources.
#pragma once

#include <deque>

#include "torch/sources/source.h"

namespace paddle_rng::ops::tape {

// What was drawn: a number of elements of the distribution with this domain.
struct Drawn {
  portable::Domain domain;
  int64_t count;

  bool operator==(const Drawn&) const = default;
};

// What random64, the seed operator and a taken key record. No sampler's domain is 0.
inline constexpr Drawn kForWord = {0, 0}, kForSeedValue = {0, 1}, kForKey = {0, 2};

struct Entry {
  Drawn drawn;
  SourcePtr source;  // Null for random64 and the seed operator, whose results `before` holds.
  Snapshot before;
  Snapshot after;   // Only for a torch generator.
  uint64_t number;  // See entries_so_far.
};

struct Tape {
  std::deque<Entry> entries;
  std::atomic<bool> has_ended_elsewhere = false;  // Its recording, in another thread than its own.
};

// For this thread. Tapes nest, as checkpoints do.
EXPORTED void begin(std::shared_ptr<Tape> tape, bool replays);
EXPORTED void end(const std::shared_ptr<Tape>& tape);

bool is_recording();
EXPORTED bool is_replaying();

// Call it just after the draw.
void record(Drawn drawn, const SourcePtr& source, const Snapshot& before);

// The snapshot that this draw must repeat, or null if no tape is being replayed.
const Snapshot* replay(Drawn drawn, const SourcePtr& source);

// A selective checkpoint does not run an operator again if it has saved its result. So the forward
// pass reads this count around each operator, and the replay passes over the entries between.
EXPORTED uint64_t entries_so_far();
EXPORTED void pass_over(uint64_t first, uint64_t end);

// Those of the last draw from per_sample that this thread's replay has repeated, or null.
std::shared_ptr<SampleKeys> last_replayed_samples();

// For a value that is not a job's output: what take() gives, or gave in the forward pass.
EXPORTED Snapshot value(Drawn drawn, FunctionRef<Snapshot()> take);

}  // namespace paddle_rng::ops::tape
