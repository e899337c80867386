#include "torch/sources/shared_sequence.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>

#include <deque>
#include <map>

#include "core/portable/bits.h"
#include "torch/private_api/internals.h"
#include "torch/sources/twister_keys.h"

namespace paddle_rng::ops::sharing {
namespace {

// A GPU that goes on alone sets this bit of its offset. Its state then says so in any process.
constexpr uint64_t kAlone = 1ULL << 60;
constexpr size_t kRememberedDraws = 1 << 16;

struct SharedDraw {
  Position gpu_position, given;
};

struct Gpu {
  Position next;  // Where seeding or its last shared draw left it.
  std::optional<Position>
      with_cpu;  // Where it stood when the state that the CPU now has was saved.
  bool was_set = false, was_cpu_set = false, accepts_any_offset = false;  // Since its last draw.
  std::deque<SharedDraw> history;
};

// The CPU generator's mutex guards it.
struct {
  uint64_t seed = 0;  // The last that all devices got.
  bool may_be_unseeded = true;
  uint64_t first_thread = 0;  // The first to draw since seeding.
  bool has_second_thread = false;
  std::map<c10::DeviceIndex, Gpu> gpus;
} sequence;

std::atomic<bool> is_sharing = false;

at::Generator& default_of_cpu() {
  static auto& generator = *new at::Generator(at::globalContext().defaultGenerator(at::kCPU));
  return generator;
}

at::CPUGeneratorImpl& cpu_generator() { return *default_of_cpu().get<at::CPUGeneratorImpl>(); }
std::mutex& cpu_mutex() { return default_of_cpu().mutex(); }

Gpu& gpu_numbered(c10::DeviceIndex index) {
  const auto found = sequence.gpus.find(index);
  return found != sequence.gpus.end() ? found->second : sequence.gpus[index] = {{sequence.seed, 0}};
}

// Autograd's threads work for the one that called backward, and do not count.
void note_thread() {
  const uint64_t thread = next_node_number().thread;
  if (thread == sequence.first_thread || current_backward_pass() != -1) return;
  sequence.has_second_thread |= std::exchange(sequence.first_thread, thread) != 0;
}

Position take_from_cpu() { return next_position(cpu_generator()); }

const SharedDraw* remembered(const Gpu& gpu, Position position) {
  const auto found = std::ranges::find(gpu.history.rbegin(), gpu.history.rend(), position,
                                       &SharedDraw::gpu_position);
  return found == gpu.history.rend() ? nullptr : &*found;
}

// torch's own kernels and CUDA graphs move the generator too, but only forwards.
bool is_ahead(const Gpu& gpu, Position position) {
  return position.seed == gpu.next.seed && position.offset > gpu.next.offset;
}

bool is_where_draws_left_it(const Gpu& gpu, Position position) {
  return position == gpu.next || (is_ahead(gpu, position) && !gpu.was_set);
}

// Whether the program has left the GPU with the CPU, or has set the two together.
bool is_with_cpu(const Gpu& gpu, Position position) {
  const bool has_cpus_seed = position.seed == cpu_generator().current_seed();
  if (position.offset >= kAlone) return false;
  if (is_where_draws_left_it(gpu, position) || position == gpu.with_cpu) return true;
  if (has_cpus_seed && gpu.accepts_any_offset) return true;
  if (remembered(gpu, position)) return false;
  // torch starts each GPU with 53 random bits, where programs nearly always choose a small seed.
  const bool is_unseeded =
      sequence.may_be_unseeded && position.seed >> 32 != 0 && position.seed >> 53 == 0;
  const bool has_gone_back_alone = position.seed == gpu.next.seed && !gpu.was_cpu_set;
  return is_unseeded || is_ahead(gpu, position) || (has_cpus_seed && !has_gone_back_alone);
}

// The keys that a GPU shares or replays at this position. With none, it goes on alone.
std::optional<Position> shared_or_replayed(Gpu& gpu, Position position) {
  if (!sequence.has_second_thread && is_with_cpu(gpu, position)) {
    if (gpu.history.size() == kRememberedDraws) gpu.history.pop_front();
    gpu.next = {position.seed, position.offset + portable::kTorchCallWords};
    return gpu.history.emplace_back(position, take_from_cpu()).given;
  }
  if (is_where_draws_left_it(gpu, position)) {  // Anything remembered here is an earlier run's.
    std::erase_if(gpu.history, [&](const SharedDraw& d) { return d.gpu_position == position; });
  }
  const SharedDraw* draw = remembered(gpu, position);
  if (!draw) return std::nullopt;
  // If the CPU has gone back too, it must move as it did the first time.
  if (at::mt19937 copy = cpu_generator().engine(); next_position(copy) == draw->given) {
    take_from_cpu();
  }
  return draw->given;
}

}  // namespace

void set_taken_over(bool is_taken_over) {
  const std::lock_guard lock(cpu_mutex());
  sequence = {.seed = cpu_generator().current_seed()};
  is_sharing = is_taken_over;
}

bool is_taken_over() { return is_sharing; }

Position take_on_cpu() {
  const std::lock_guard lock(cpu_mutex());
  note_thread();
  return take_from_cpu();
}

Position take_on_gpu(at::Generator generator) {
  const std::lock_guard gpu_lock(generator.mutex()), lock(cpu_mutex());
  note_thread();
  Position position = {generator.current_seed(), generator.get_offset()};
  std::optional<Position> given;
  if (position.offset < kAlone) {
    Gpu& gpu = gpu_numbered(generator.device().index());
    given = shared_or_replayed(gpu, position);
    if (given) {
      gpu.with_cpu.reset();
      gpu.was_set = gpu.was_cpu_set = gpu.accepts_any_offset = false;
    } else {
      position.offset |= kAlone;
    }
  }
  generator.set_offset(position.offset + portable::kTorchCallWords);
  return given.value_or(position);
}

void note_seeding_of_all(uint64_t seed) {
  const std::lock_guard lock(cpu_mutex());
  sequence = {.seed = seed, .may_be_unseeded = false, .gpus = std::move(sequence.gpus)};
  for (auto& [index, gpu] : sequence.gpus)
    gpu = {.next = {seed, 0}, .history = std::move(gpu.history)};
}

void note_setting_of_a_gpu(bool is_seeding) {
  const std::lock_guard lock(cpu_mutex());
  sequence.may_be_unseeded &= !is_seeding;
  for (auto& [index, gpu] : sequence.gpus) gpu.was_set = true;
}

Partners partners(int count) {
  Partners found(count);
  for (c10::DeviceIndex index = 0; index < count; ++index) {
    at::Generator generator = at::globalContext().defaultGenerator({c10::kCUDA, index});
    const std::lock_guard gpu_lock(generator.mutex()), lock(cpu_mutex());
    const Position position = {generator.current_seed(), generator.get_offset()};
    if (is_with_cpu(gpu_numbered(index), position)) found[index] = position;
  }
  return found;
}

void note_setting_of_cpu(const Partners& saved) {
  const std::lock_guard lock(cpu_mutex());
  for (size_t index = 0; index < saved.size(); ++index) gpu_numbered(index);
  for (auto& [index, gpu] : sequence.gpus) {
    gpu.was_cpu_set = true;
    gpu.accepts_any_offset = index >= std::ssize(saved);
    gpu.with_cpu = gpu.accepts_any_offset ? std::nullopt : saved[index];
  }
}

}  // namespace paddle_rng::ops::sharing
