#include "torch/sources/observer.h"

#include "torch/sources/global_generator.h"
#include "torch/sources/tape.h"

namespace paddle_rng::ops::observer {
namespace {

std::atomic<Observer> current_observer = nullptr;

const char* name_of_source(const Source& source) {
  if (source.key) return "key";
  if (source.is_pure()) return "seed";
  if (!source.is_global()) return "generator";
  if (scope::current()) return "per_sample";
  return global::choice() ? "pr.seed" : "torch";
}

}  // namespace

void set(Observer observer) { current_observer = observer; }

bool is_set() { return current_observer != nullptr; }

void report(const Job& job, const Source& source) {
  const Observer observer = current_observer;
  if (!observer || tape::is_replaying()) return;
  check_not_capturing(job.device, "pr.record_draws would not see a replay");
  const StreamChoice choice = source.choice();
  choice.check(job.request, job.device);
  observer({job, name_of_source(source), choice.on(job.device, job.request), source.position(job)});
}

}  // namespace paddle_rng::ops::observer
