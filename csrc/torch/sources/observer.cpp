#include "torch/sources/observer.h"

namespace paddle_rng::ops::observer {
namespace {

std::atomic<Observer> current_observer = nullptr;

// In the order of Source::Role.
constexpr const char* kSourceNames[] = {"key",        "seed",    "generator", "generator",
                                        "per_sample", "pr.seed", "torch"};

}  // namespace

void set(Observer observer) { current_observer = observer; }

bool is_set() { return current_observer != nullptr; }

void report(const Job& job, const Source& source, const Snapshot& before) {
  if (const Observer observer = current_observer) {
    observer(job, kSourceNames[source.role], before.choice.on(job.device, job.request),
             before.shown_position(job));
  }
}

}  // namespace paddle_rng::ops::observer
