#include "torch/sources/shared_sequence.h"

#include <deque>
#include <map>
#include <set>

#include "core/portable/bits.h"
#include "torch/private_api/internals.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops::sharing {
namespace {

// A GPU that goes on alone sets this bit of its offset. Its state then says so in any process.
constexpr uint64_t kAlone = 1ULL << 60;
// One that was seeded apart sets this too, and still moves the CPU's generator. Ranks that are
// seeded with 42 + rank then keep equal draws on the CPU, though rank 0 shares its sequence.
constexpr uint64_t kMovesCpu = 1ULL << 59;
constexpr size_t kRememberedDraws = 1 << 16;

struct SharedDraw {
  Position gpu_position, given;
};

struct Gpu {
  Position next;  // Where seeding or its last shared draw left it.
  // Where it stood when the state that the CPU now has was saved.
  std::optional<Position> with_cpu;
  bool was_set = false, was_cpu_set = false, accepts_any_offset = false;  // Since its last draw.
  std::deque<SharedDraw> history;
};

// The entry that a GPU copies when it is first seen.
constexpr c10::DeviceIndex kNotYetSeen = -1;

// The CPU generator's mutex guards it.
struct {
  bool may_be_unseeded = true;
  std::optional<uint64_t> seed_of_a_gpu;  // Until a state with another seed is swapped in.
  std::set<uint64_t> seeds_that_move_cpu;
  uint64_t first_thread = 0;  // The first to draw since seeding.
  bool has_second_thread = false;
  std::map<c10::DeviceIndex, Gpu> gpus = {{kNotYetSeen, {}}};
} sequence;

std::atomic<bool> is_sharing = false;

at::CPUGeneratorImpl& cpu_generator() {
  return *default_generator(at::kCPU).get<at::CPUGeneratorImpl>();
}

std::mutex& cpu_mutex() { return cpu_generator().mutex_; }

Gpu& gpu_numbered(c10::DeviceIndex index) {
  return sequence.gpus.try_emplace(index, sequence.gpus[kNotYetSeen]).first->second;
}

// Autograd's threads work for the one that called backward, and do not count.
void note_thread() {
  const uint64_t thread = next_node_number().thread;
  if (thread == sequence.first_thread || current_backward_pass() != -1) return;
  sequence.has_second_thread |= std::exchange(sequence.first_thread, thread) != 0;
}

Position take_from_cpu() { return next_position(cpu_generator()); }

Position next_of_cpu() {
  at::mt19937 copy = cpu_generator().engine();
  return next_position(copy);
}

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
  const bool was_set_alone = position.seed == gpu.next.seed && !gpu.was_cpu_set;
  return is_unseeded || (!was_set_alone && (has_cpus_seed || is_ahead(gpu, position)));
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
  if (next_of_cpu() == draw->given) take_from_cpu();
  return draw->given;
}

// Whether a GPU that goes on alone from this seed gets kMovesCpu. A state that was saved before its
// first draw lacks that bit, so the seeds are remembered.
bool moves_cpu(uint64_t seed) {
  std::set<uint64_t>& seeds = sequence.seeds_that_move_cpu;
  if (seeds.size() == kRememberedDraws) seeds.clear();
  if (seed == sequence.seed_of_a_gpu) seeds.insert(seed);
  return seeds.contains(seed);
}

}  // namespace

void set_taken_over(bool is_taken_over) {
  const std::lock_guard lock(cpu_mutex());
  sequence = {};
  sequence.gpus[kNotYetSeen].next = {cpu_generator().current_seed(), 0};
  is_sharing = is_taken_over;
}

bool is_taken_over() { return is_sharing; }

Position take_on_cpu() {
  const std::lock_guard lock(cpu_mutex());
  note_thread();
  return take_from_cpu();
}

Position take_on_gpu(at::Generator& generator, Position own) {
  const std::lock_guard gpu_lock(generator.mutex()), lock(cpu_mutex());
  note_thread();
  if (own.offset < kAlone) {
    Gpu& gpu = gpu_numbered(generator.device().index());
    if (const std::optional<Position> given = shared_or_replayed(gpu, own)) {
      gpu.with_cpu.reset();
      gpu.was_set = gpu.was_cpu_set = gpu.accepts_any_offset = false;
      return *given;
    }
    const uint64_t marks = kAlone | (moves_cpu(own.seed) ? kMovesCpu : 0);
    own.offset |= marks;
    generator.set_offset(generator.get_offset() | marks);
  }
  if ((own.offset & kMovesCpu) && !sequence.has_second_thread) take_from_cpu();
  return {own.seed, own.offset & ~kMovesCpu};
}

Position peek_at_cpu() {
  const std::lock_guard lock(cpu_mutex());
  return next_of_cpu();
}

void note_seeding_of_all(uint64_t seed) {
  const std::lock_guard lock(cpu_mutex());
  sequence.may_be_unseeded = sequence.has_second_thread = false;
  sequence.seed_of_a_gpu.reset();
  sequence.first_thread = 0;
  for (auto& [index, gpu] : sequence.gpus)
    gpu = {.next = {seed, 0}, .history = std::move(gpu.history)};
}

void note_setting_of_a_gpu(uint64_t seed, bool is_seeding) {
  const std::lock_guard lock(cpu_mutex());
  sequence.may_be_unseeded &= !is_seeding;
  if (seed != sequence.seed_of_a_gpu) sequence.seed_of_a_gpu.reset();
  if (is_seeding) sequence.seed_of_a_gpu = seed;
  for (auto& [index, gpu] : sequence.gpus) gpu.was_set = true;
}

Partners partners(int count) {
  if (count == 0 || is_capturing(c10::kCUDA)) return {};  // torch cannot read an offset then.
  Partners found(count);
  for (c10::DeviceIndex index = 0; index < count; ++index) {
    at::Generator generator = default_generator({c10::kCUDA, index});
    const std::lock_guard gpu_lock(generator.mutex()), lock(cpu_mutex());
    const Position position = {generator.current_seed(), generator.get_offset()};
    Gpu& gpu = gpu_numbered(index);
    if (!is_with_cpu(gpu, position)) continue;
    // If the program later sets the GPU back to this position, it shares again.
    if (is_where_draws_left_it(gpu, position)) gpu.next = position;
    found[index] = position;
  }
  return found;
}

void note_setting_of_cpu(const Partners& saved) {
  const std::lock_guard lock(cpu_mutex());
  for (size_t index = 0; index < saved.size(); ++index) gpu_numbered(index);
  for (auto& [index, gpu] : sequence.gpus) {
    gpu.was_cpu_set = true;
    gpu.accepts_any_offset = index == kNotYetSeen || index >= std::ssize(saved);
    gpu.with_cpu = gpu.accepts_any_offset ? std::nullopt : saved[index];
  }
}

}  // namespace paddle_rng::ops::sharing
