// A *tape* lets a checkpoint see the same numbers twice. The forward pass records a snapshot before
// each draw. The recomputation replays the tape: it draws from the snapshots, and moves no source.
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
// What saving, seeding and setting record, of a source other than torch's own generators.
inline constexpr Drawn kForState = {0, 3}, kForSeeding = {0, 4}, kForSetting = {0, 5};

struct Entry {
  Drawn drawn;
  SourcePtr source;  // Null for random64 and the seed operator, whose results `before` holds.
  Snapshot before;
  Snapshot after;   // Only for a torch generator.
  uint64_t number;  // See entries_so_far.
};

struct Tape {
  std::deque<Entry> entries;
  Position cpu_at_start = {};  // Of torch's CPU generator, under the take-over.
  bool is_from_take_over = false;
  bool is_steered = false;                        // See note_steering.
  std::atomic<bool> has_ended_elsewhere = false;  // Another thread has ended the recording.
};

// These begin and end a recording or a replay in this thread. Tapes nest, as checkpoints do.
EXPORTED void begin(std::shared_ptr<Tape> tape, bool replays);
EXPORTED void end(const std::shared_ptr<Tape>& tape);

EXPORTED bool is_recording();
EXPORTED bool is_replaying();

// Adds a draw to the tapes that this thread is recording. Call it just after the draw.
void record(Drawn drawn, const SourcePtr& source, const Snapshot& before);

// The snapshot that this draw must repeat. With null, it draws from its source.
const Snapshot* replay(Drawn drawn, const SourcePtr& source);

// The function has saved, seeded or set torch's own generators. The order of its draws then says
// little, since it may skip or add a stretch that leaves no trace. So if torch has put its
// generators back, the recomputation draws from them, as in stock torch. Any other `source` stays
// on the tape, where a seeding or a setting shows which draws a recomputation has skipped.
enum class Steering { kSaving, kSeeding, kSetting };
EXPORTED void note_steering(Steering steering, const SourcePtr& source);

// Where the source stands, or stood at this point of the forward pass.
Snapshot state_of(const SourcePtr& source);

// A selective checkpoint does not run an operator again if it has saved its result. So the forward
// pass reads this count around each operator, and the replay passes over the entries between.
EXPORTED uint64_t entries_so_far();
EXPORTED void pass_over(uint64_t first, uint64_t end);

// The keys of the last draw from per_sample that this thread's replay has repeated, or null.
std::shared_ptr<SampleKeys> last_replayed_sample_keys();

// For a value that is not a job's output: what take() gives, or gave in the forward pass.
EXPORTED Snapshot value(Drawn drawn, FunctionRef<Snapshot()> take);

}  // namespace paddle_rng::ops::tape
