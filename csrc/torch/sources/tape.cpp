#include "torch/sources/tape.h"

#include <pthread.h>

#include <map>
#include <set>

#include "torch/sources/backward.h"
#include "torch/sources/shared_sequence.h"

namespace paddle_rng::ops::tape {
namespace {

// torch's own kernels may draw from a torch generator between our draws. So a replay moves such a
// generator as the forward pass did, and puts it back at its end.
struct BorrowedGenerator {
  SourcePtr source;
  Snapshot at_start;
  std::optional<Snapshot> moved_to;
};

struct Pass {
  std::shared_ptr<Tape> tape;
  bool replays;
  size_t played = 0;
  std::set<const void*> tracks;                       // See track_of.
  std::map<const void*, BorrowedGenerator> borrowed;  // By identity.
  std::optional<bool> is_cpu_put_back;                // Kept from the first time that it is asked.
  bool is_on_detour = false;  // It has seeded torch, which the forward pass did not.
  bool is_lost = false;       // It has seeded or set a source, at no certain place on the tape.
};

thread_local std::vector<Pass> passes;
thread_local uint64_t entries_made = 0;

// A forked child, such as a loader's worker, is in no pass. It leaks its parent's passes, because
// it must not free their CUDA memory.
[[maybe_unused]] const int tape_fork_hook =
    pthread_atfork(nullptr, nullptr, [] { new (&passes) std::vector<Pass>; });

// The passes that began inside the innermost replay record what that replays.
auto innermost_replay() {
  return std::find_if(passes.rbegin(), passes.rend(), [](const Pass& p) { return p.replays; });
}

void add_to_recordings(Entry entry) {
  entry.number = entries_made++;
  std::for_each(passes.rbegin(), innermost_replay(),
                [&](Pass& pass) { pass.tape->entries.push_back(entry); });
}

// A draw that needs a gradient is taped as taking a key. The other pass may need no gradient.
bool agree(Drawn first, Drawn second) {
  return first == second || (first == kForKey && second.domain != 0) ||
         (second == kForKey && first.domain != 0);
}

bool is_of_torch(const SourcePtr& source) { return source && source->is_torch_generator(); }

// Each source's draws make a *track*. The global source keeps its track if pr.seed replaces it.
const void* track_of(const SourcePtr& source) {
  return source && !source->is_global() ? source->identity() : nullptr;
}

// It uses memcmp, since a selective checkpoint would see at::equal.
bool have_equal_states(const Snapshot& first, const Snapshot& second) {
  const size_t bytes = first.state.nbytes();
  return bytes == second.state.nbytes() &&
         std::memcmp(first.state.const_data_ptr(), second.state.const_data_ptr(), bytes) == 0;
}

// Whether torch's checkpoint has put the CPU's generator where the forward pass found it.
bool is_cpu_put_back(Pass& pass) {
  if (!pass.is_cpu_put_back)
    pass.is_cpu_put_back = sharing::peek_at_cpu() == pass.tape->cpu_at_start;
  return *pass.is_cpu_put_back;
}

// Whether the recomputation itself has put this torch generator where the draw needs it.
bool draws_live(Pass& pass, const SourcePtr& source) {
  if (!is_of_torch(source) || source->is_block()) return false;
  if (source->is_global())
    return pass.is_on_detour || (pass.tape->is_steered && is_cpu_put_back(pass));
  // A torch.Generator that the function makes or seeds itself gives the right numbers, even if the
  // recomputation skips a draw, adds one or takes them in another order.
  const Snapshot now = source->snapshot();
  const auto is_here = [&](const Entry& e) {
    return is_of_torch(e.source) && !e.source->is_global() && have_equal_states(e.before, now);
  };
  const std::deque<Entry>& entries = pass.tape->entries;
  const bool is_next = pass.played < entries.size() && is_here(entries[pass.played]);
  if (is_next || !sharing::is_taken_over())
    return !is_next && std::ranges::any_of(entries, is_here);
  const auto known = pass.borrowed.find(source->identity());
  return known == pass.borrowed.end() ||
         !have_equal_states(now, known->second.moved_to.value_or(known->second.at_start));
}

// Under the take-over, the state of torch's default generator shows which entry a draw repeats.
// This gives that state, or nothing if the generator has not been set for the recomputation.
std::optional<Snapshot> telling_state(Pass& pass, const SourcePtr& source) {
  if (!source || source->role != Source::kTorch || !sharing::is_taken_over()) return std::nullopt;
  const auto known = pass.borrowed.find(source->identity());
  if (known == pass.borrowed.end()) return std::nullopt;
  Snapshot now = source->snapshot();
  const bool is_put_back = is_cpu_put_back(pass) && source->device().is_cpu();
  const bool tells = is_put_back || !have_equal_states(now, known->second.at_start);
  return tells ? std::optional(std::move(now)) : std::nullopt;
}

// The entry that a draw repeats, or null if that is not certain. A recomputation may skip draws,
// as when a layer keeps what it has drawn at its first use.
const Entry* take_next(Pass& pass, Drawn drawn, const SourcePtr& source) {
  const auto end = pass.tape->entries.end(), next = pass.tape->entries.begin() + pass.played;
  // A source that the function makes anew in each pass has no track, and is known by its kind.
  const bool is_new = track_of(source) && !pass.tracks.contains(track_of(source));
  const auto is_on_track = [&](const Entry& e) {
    if (!is_new) return track_of(e.source) == track_of(source);
    return e.source && e.source->role == source->role &&
           is_of_torch(e.source) == is_of_torch(source);
  };
  const auto fits = [&](const Entry& e) { return is_on_track(e) && agree(e.drawn, drawn); };
  const auto found = std::find_if(next, end, fits);
  if (found == end) return nullptr;
  if (const std::optional<Snapshot> now = telling_state(pass, source)) {
    const auto exact = std::find_if(found, end, [&](const Entry& e) {
      return fits(e) && is_of_torch(e.source) && have_equal_states(e.before, *now);
    });
    if (exact != end) {
      pass.played += exact - next + 1;
      return &*exact;
    }
  }
  // After a skip, a later draw that fits may be the one that is meant. But the source in force
  // gives its next numbers, as torch's generator does.
  const bool is_next_in_force = source && (source->is_global() || source->is_block()) &&
                                std::none_of(next, found, is_on_track);
  if (found != next && !is_next_in_force && std::any_of(found + 1, end, fits)) return nullptr;
  pass.played += found - next + 1;
  return &*found;
}

// A replay cannot restore the generator before our own first draw. If one of torch's kernels has
// drawn from it by then, it must now stand where it stood in the forward pass.
void move_generator_of(Pass& pass, const Entry& entry) {
  if (!is_of_torch(entry.source)) return;
  BorrowedGenerator& generator = pass.borrowed.at(entry.source->identity());
  // Under the take-over those draws are ours too, and other threads may be moving the generator.
  if (!std::exchange(generator.moved_to, entry.after) && !sharing::is_taken_over()) {
    const Snapshot now = generator.source->snapshot();
    TORCH_CHECK(have_equal_states(now, entry.before) || have_equal_states(now, generator.at_start),
                "in a pr.checkpoint recomputation, one of torch's operators drew from a "
                "torch.Generator that nothing had restored, so the gradient would be wrong. Seed "
                "it inside the function or, for torch's default one, keep preserve_rng_state=True");
  }
  generator.source->restore(entry.after);
}

}  // namespace

void begin(std::shared_ptr<Tape> tape, bool replays) {
  if (!replays && (tape->is_from_take_over = sharing::is_taken_over())) {
    tape->cpu_at_start = sharing::peek_at_cpu();
  }
  TORCH_CHECK(!tape->is_from_take_over || sharing::is_taken_over() || tape->entries.empty(),
              "a checkpoint drew while torch was taken over, and cannot repeat that now. Call "
              "pr.release_torch after backward");
  Pass pass = {std::move(tape), replays};
  for (const Entry& entry : pass.tape->entries) {
    pass.tracks.insert(track_of(entry.source));
    if (is_of_torch(entry.source) && !pass.borrowed.contains(entry.source->identity())) {
      pass.borrowed[entry.source->identity()] = {entry.source, entry.source->snapshot()};
    }
  }
  passes.push_back(std::move(pass));
}

// After an exception, a pass ends when its traceback is freed: late, and perhaps in another thread.
void end(const std::shared_ptr<Tape>& tape) {
  const auto found = std::find_if(passes.rbegin(), passes.rend(),
                                  [&](const Pass& pass) { return pass.tape == tape; });
  if (found == passes.rend()) return tape->has_ended_elsewhere.store(true);
  const Pass pass = std::move(*found);
  passes.erase(std::next(found).base());
  for (const auto& [identity, each] : pass.borrowed) each.source->restore(each.at_start);
}

bool is_recording() {
  std::erase_if(passes, [](const Pass& p) { return !p.replays && p.tape->has_ended_elsewhere; });
  return !passes.empty() && !passes.back().replays;
}

bool is_replaying() { return innermost_replay() != passes.rend(); }

void record(Drawn drawn, const SourcePtr& source, const Snapshot& before) {
  add_to_recordings({drawn, source, before, is_of_torch(source) ? source->snapshot() : Snapshot()});
}

const Snapshot* replay(Drawn drawn, const SourcePtr& source) {
  const auto pass = innermost_replay();
  if (pass == passes.rend() || draws_live(*pass, source)) return nullptr;
  const Entry* entry = pass->is_lost ? nullptr : take_next(*pass, drawn, source);
  // Stock torch lets a recomputation make more draws: after all others, or from another generator.
  if (!entry && !pass->is_lost && is_of_torch(source) && sharing::is_taken_over() &&
      (source->role == Source::kGenerator || pass->played == pass->tape->entries.size())) {
    return nullptr;
  }
  // These two give no numbers, so only a later draw need fail. When torch stops a recomputation
  // early, each open fork_rng sets its state and no draw follows.
  if (!entry && (drawn == kForSeeding || drawn == kForSetting)) {
    pass->is_lost = true;
    return nullptr;
  }
  TORCH_CHECK(entry, "draw ", pass->played + 1,
              " of a checkpoint's recomputation is not the one that the "
              "forward pass made. The function must draw alike both times");
  move_generator_of(*pass, *entry);
  // The function may have made a new torch.Generator in this pass, which must move too.
  const bool is_made_anew = is_of_torch(source) && track_of(source) != track_of(entry->source);
  if (is_made_anew && is_of_torch(entry->source)) source->restore(entry->after);
  // A nested checkpoint records the source of this pass, which its own replay will see.
  Entry repeated = *entry;
  if (track_of(source)) repeated.source = source;
  add_to_recordings(std::move(repeated));
  return &entry->before;
}

void note_steering(Steering steering, const SourcePtr& source) {
  if (source) {
    const Drawn mark = steering == Steering::kSeeding ? kForSeeding : kForSetting;
    if (steering == Steering::kSaving || replay(mark, source) || !is_recording()) return;
    return record(mark, source, is_of_torch(source) ? source->snapshot() : Snapshot());
  }
  const auto replaying = innermost_replay();
  std::for_each(passes.rbegin(), replaying, [](Pass& pass) { pass.tape->is_steered = true; });
  if (replaying == passes.rend()) return;
  is_cpu_put_back(*replaying);
  if (!replaying->tape->is_steered && steering != Steering::kSaving) {
    replaying->is_on_detour = steering == Steering::kSeeding;
  }
}

Snapshot state_of(const SourcePtr& source) {
  if (const Snapshot* recorded = replay(kForState, source)) return *recorded;
  const Snapshot now = source->snapshot();
  if (is_recording()) record(kForState, source, now);
  return now;
}

uint64_t entries_so_far() { return entries_made; }

void pass_over(uint64_t first, uint64_t end) {
  const auto pass = innermost_replay();
  if (pass == passes.rend()) return;
  const std::deque<Entry>& entries = pass->tape->entries;
  for (size_t i = pass->played; i < entries.size() && entries[i].number < end; ++i) {
    if (entries[i].number < first) continue;
    pass->played = i + 1;
    move_generator_of(*pass, entries[i]);
    add_to_recordings(entries[i]);
  }
}

std::shared_ptr<SampleKeys> last_replayed_sample_keys() {
  const auto pass = innermost_replay();
  for (size_t i = pass == passes.rend() ? 0 : pass->played; i > 0; --i) {
    const Entry& entry = pass->tape->entries[i - 1];
    if (entry.before.keys && entry.source->role == Source::kPerSample) return entry.before.keys;
  }
  return nullptr;
}

Snapshot value(Drawn drawn, FunctionRef<Snapshot()> take) {
  if (const Snapshot* recorded = replay(drawn, nullptr)) return *recorded;
  backward::refuse_in_backward();
  const Snapshot taken = take();
  record(drawn, nullptr, taken);
  return taken;
}

}  // namespace paddle_rng::ops::tape
