#include "torch/sources/torch_states.h"

#include "core/portable/bits.h"
#include "torch/private_api/cpu_state_bytes.h"
#include "torch/private_api/internals.h"
#include "torch/sources/backward.h"
#include "torch/sources/sample_keys.h"
#include "torch/sources/shared_sequence.h"
#include "torch/sources/state.h"
#include "torch/sources/tape.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops::torch_states {
namespace {

constexpr const char* kMalformed = "state is malformed: no source can go on from its words";

// The spare bytes hold Packed's fields without the padding after the first three.
constexpr size_t kHeadBytes = 4, kTailAt = offsetof(Packed, position);
constexpr size_t kTailBytes = sizeof(Packed) - kTailAt;
static_assert(kHeadBytes + kTailBytes == sizeof(SpareBytes));

Packed::Kind kind_of(const Source& source) {
  if (source.role == Source::kGlobalSeed) return Packed::kGlobalSeed;
  if (source.role == Source::kPerSample) return Packed::kPerSample;
  if (source.counts_places()) return Packed::kUsedKey;
  if (!source.is_torch_generator()) return Packed::kGenerator;
  return source.device().is_cpu() ? Packed::kCpuTorchGenerator : Packed::kCudaTorchGenerator;
}

bool has_state_for_each_gpu(const Source& source) {
  return source.role == Source::kGlobalSeed && source.choice.stream == Stream::kPaddle;
}

at::mt19937 engine_of(at::Generator generator) {
  const std::lock_guard lock(generator.mutex());
  return generator.get<at::CPUGeneratorImpl>()->engine();
}

void put(Packed& packed, const GeneratorState& state) {
  packed.position = state.position;
  packed.used_words = state.twister.position;
  std::ranges::copy(state.twister.word, packed.words);
}

void put(Packed& packed, const at::mt19937& engine) {
  const at::mt19937_data_pod data = engine.data();
  packed.position = {data.seed_, uint64_t(data.left_)};
  packed.used_words = data.next_;
  std::memcpy(packed.words, data.state_.data(), sizeof(packed.words));
}

at::Tensor generator_state_in(const Packed& packed) {
  GeneratorState state = {packed.position, 0, {packed.used_words}};
  std::ranges::copy(packed.words, state.twister.word);
  TORCH_CHECK_VALUE(state.twister.is_valid(), kMalformed);
  return tensor_of(state);
}

at::Tensor cpu_torch_state_in(const Packed& packed) {
  at::mt19937_data_pod data = {packed.position.seed, int(packed.position.offset), true,
                               packed.used_words};
  std::memcpy(data.state_.data(), packed.words, sizeof(packed.words));
  at::mt19937 engine;
  engine.set_data(data);
  const at::Generator generator = at::make_generator<at::CPUGeneratorImpl>();
  generator.get<at::CPUGeneratorImpl>()->set_engine(engine);
  return generator.get_state();
}

// There is room for one GPU's offset. A CPU state takes that of the GPU that has drawn the most.
void put_gpu_offset(Packed& packed, std::vector<int64_t> offsets, std::optional<int> gpu) {
  offsets.resize(std::max<size_t>(offsets.size(), gpu.value_or(0) + 1));
  packed.gpu = gpu.value_or(std::ranges::max_element(offsets) - offsets.begin());
  packed.position.offset = offsets[packed.gpu];
}

void unpack_each_device(Snapshot& snapshot, Packed packed, std::optional<int> gpu) {
  const uint64_t offset = std::exchange(packed.position.offset, 0);
  const bool has_same_seed =
      LockedState(snapshot.state).read().position.seed == packed.position.seed;
  if (!gpu || !has_same_seed) snapshot.state = generator_state_in(packed);
  std::vector<int64_t>& offsets = snapshot.cuda_offsets;
  if (!gpu && offset == 0) return offsets.clear();
  offsets.resize(std::max<size_t>(offsets.size(), gpu.value_or(packed.gpu) + 1));
  offsets[gpu.value_or(packed.gpu)] = offset;
}

// Each partner takes three words: whether there is one, its seed and its offset.
Packed packed_partners(int gpus) {
  Packed packed = {gpus > 0 ? Packed::kPartners : Packed::kNothing};
  for (const auto& partner : sharing::partners(std::min(gpus, Twister::kWords / 3))) {
    const Position position = partner.value_or(Position());
    for (const uint64_t word : {uint64_t(partner.has_value()), position.seed, position.offset}) {
      packed.words[packed.used_words++] = word;
    }
  }
  return packed;
}

sharing::Partners partners_in(const Packed& packed) {
  sharing::Partners partners;
  const int words = std::min<int>(packed.used_words, Twister::kWords);
  for (int i = 0; packed.kind == Packed::kPartners && i + 2 < words; i += 3) {
    const Position position = {packed.words[i + 1], packed.words[i + 2]};
    partners.push_back(packed.words[i] ? std::optional(position) : std::nullopt);
  }
  return partners;
}

Packed packed_in(const at::Tensor& state) {
  const SpareBytes bytes = read_spare_bytes(state.contiguous());
  Packed packed;
  std::memcpy(&packed, &bytes[0], kHeadBytes);
  std::memcpy(reinterpret_cast<char*>(&packed) + kTailAt, &bytes[kHeadBytes], kTailBytes);
  return packed;
}

// A source's draws do not move torch's engine. Code that copies a state into a torch.Generator
// would get the same numbers each time, so the engine's words are masked by the source's position.
// Masking twice gives them back.
void mask_engine(at::CPUGeneratorImpl& generator, const Packed& packed) {
  portable::Key key = portable::derive(packed.position, portable::Origin::kFoldIn, packed.words[0]);
  key = portable::derive(key, portable::Origin::kFoldIn, packed.used_words);
  at::mt19937 engine = generator.engine();
  at::mt19937_data_pod data = engine.data();
  const auto bits = portable::Bits::of(key, portable::Domain(portable::Origin::kSplit));
  for (size_t i = 0; i < data.state_.size(); i += 4) {
    const Block block = bits.at(i / 4);
    for (int word = 0; word < 4; ++word) data.state_[i + word] ^= block.word[word];
  }
  engine.set_data(data);
  generator.set_engine(engine);
}

}  // namespace

Packed pack(const SourcePtr& source, std::optional<int> gpu) {
  const Unobserved unobserved;
  const Snapshot now = tape::state_of(source);
  Packed packed = {kind_of(*source)};
  if (source->counts_places()) {
    packed.position = now.keys->key;
    packed.words[0] = now.position.offset;
  } else if (packed.kind == Packed::kCudaTorchGenerator) {
    std::memcpy(&packed.position, now.state.const_data_ptr(), sizeof(Position));
  } else if (packed.kind == Packed::kCpuTorchGenerator) {
    at::Generator copy = at::make_generator<at::CPUGeneratorImpl>();
    copy.set_state(now.state);
    put(packed, engine_of(copy));
  } else {
    with_locked(now.state, [&](LockedState& state) { put(packed, state.read()); });
    if (has_state_for_each_gpu(*source)) put_gpu_offset(packed, now.cuda_offsets, gpu);
  }
  return packed;
}

bool unpack(Source& source, const Packed& packed, std::optional<int> gpu) {
  if (packed.kind != kind_of(source)) return false;
  const Unobserved unobserved;
  Snapshot to = {.choice = source.choice};
  if (source.counts_places()) {
    to.keys = source.snapshot().keys;
    if (to.keys->key != packed.position)
      to.keys = std::make_shared<SampleKeys>(packed.position, to.keys->samples);
    to.position.offset = packed.words[0];
  } else if (packed.kind == Packed::kCudaTorchGenerator) {
    to.state = unseen_empty_on_cpu({sizeof(Position)}, at::kByte);
    std::memcpy(to.state.mutable_data_ptr(), &packed.position, sizeof(Position));
  } else if (packed.kind == Packed::kCpuTorchGenerator) {
    to.state = cpu_torch_state_in(packed);
  } else if (has_state_for_each_gpu(source)) {
    unpack_each_device(to = source.snapshot(), packed, gpu);
  } else {
    to.state = generator_state_in(packed);
  }
  source.restore(to);
  backward::note_put_back(source.identity());
  return true;
}

void seed(Source& source, uint64_t seed) {
  Packed packed = {.kind = kind_of(source), .position = {seed, 0}};
  const portable::Key key = portable::key_at(packed.position, portable::Origin::kSeed);
  if (source.counts_places()) {
    packed.position = key;
  } else if (source.is_torch_generator()) {
    // torch's default generators get the seed itself, and would repeat the block's draws after it.
    packed.position.seed = uint32_t(key.seed);
    if (source.device().is_cpu()) put(packed, at::mt19937(packed.position.seed));
  } else {
    GeneratorState state;
    state.seed(seed);
    put(packed, state);
  }
  unpack(source, packed, std::nullopt);
}

at::Tensor state_of_cpu(const SourcePtr& source, int gpus) {
  const Packed packed = source ? pack(source, std::nullopt) : packed_partners(gpus);
  SpareBytes bytes;
  std::memcpy(&bytes[0], &packed, kHeadBytes);
  std::memcpy(&bytes[kHeadBytes], reinterpret_cast<const char*>(&packed) + kTailAt, kTailBytes);
  at::Generator cpu = default_generator(at::kCPU);
  const std::lock_guard lock(cpu.mutex());
  const at::Generator shown = source ? cpu.clone() : cpu;
  if (source) mask_engine(*shown.get<at::CPUGeneratorImpl>(), packed);
  const at::Tensor state = shown.get_state();
  write_spare_bytes(state, bytes);
  return state;
}

Packed set_state_of_cpu(const at::Tensor& state, const SourcePtr& in_force) {
  const Position before = sharing::peek_at_cpu();
  at::Generator cpu = default_generator(at::kCPU);
  const Packed packed = packed_in(state);
  {
    const std::lock_guard lock(cpu.mutex());
    cpu.set_state(state);
    if (in_force && packed.kind == kind_of(*in_force)) {
      mask_engine(*cpu.get<at::CPUGeneratorImpl>(), packed);
    }
  }
  if (packed.kind == Packed::kPartners || sharing::peek_at_cpu() != before) {
    sharing::note_setting_of_cpu(partners_in(packed));
  }
  return packed;
}

bool holds_kind_of(const at::Tensor& state, const Source& source) {
  return packed_in(state).kind == kind_of(source);
}

uint64_t seed_for_state_of_cpu() {
  at::mt19937 engine = engine_of(default_generator(at::kCPU)), fresh(engine.seed());
  const Position next = next_position(engine);
  return next == next_position(fresh) ? engine.seed() : next.seed;
}

}  // namespace paddle_rng::ops::torch_states
