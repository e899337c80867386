// The sequential shuffle's result, without running it in sequence.
//
// Step i puts the value i at its target, and moves what was there to position i. So a position ends
// with the last step that targeted it or, failing that, with what its own step moved there: the
// step that targeted the same place before, or what that place's own step had moved there, and so
// on. Sorting the steps by target finds all these links; a chain is one link long on average.
#include "core/paddle/cpu/shuffle_targets.cuh"
#include "core/paddle/launch/cuda/sequential.cuh"
#include "core/paddle/launch/cuda/sort.cuh"

namespace paddle_rng::paddle::cpu_stream {
namespace {

// In moved[i], marks a position to look up in place of a value.
constexpr uint32_t kFollow = 1u << 31;

__global__ void rewind(const Twister* engine, Twister* copy, TargetScratch* scratch) {
  copy->word[threadIdx.x] = engine->word[threadIdx.x];
  if (threadIdx.x == 0) copy->position = 0;
  if (threadIdx.x >= kMaxShifts) return;
  for (Candidates& list : scratch->lists) list.counts[threadIdx.x] = 0;
}

// Links each step as if it were the first with its target. Half of them are, and writing in order
// costs a tenth of writing at random.
__global__ void start_links(const uint32_t* targets, uint32_t n, uint32_t* steps, uint32_t* moved) {
  const int64_t step = cuda::first_item();
  if (step >= n) return;
  const uint32_t target = targets[step];
  steps[step] = step;
  moved[step] = target == step ? step : target | kFollow;
}

// For steps sorted by target. last_step stays zero where no step targets a position.
__global__ void link_steps(const uint32_t* targets, const uint32_t* steps, uint32_t n,
                           uint32_t* moved, uint32_t* last_step) {
  const int64_t i = cuda::first_item();
  if (i >= n) return;
  // The streaming forms leave the L2 cache to `moved`.
  const uint32_t target = __ldcs(targets + i), step = __ldcs(steps + i);
  if (i == n - 1 || __ldcs(targets + i + 1) != target) {
    __stcs(last_step + target, step);
  } else {
    moved[__ldcs(steps + i + 1)] = step;
  }
}

template <class T>
__global__ void follow_links(const uint32_t* moved, const uint32_t* last_step, uint32_t n,
                             T* output) {
  const int64_t i = cuda::first_item();
  if (i >= n) return;
  uint32_t value = last_step[i];
  if (value == 0) value = moved[i];
  while (value & kFollow) value = moved[value & ~kFollow];
  output[i] = T(value);
}

// Whole generations, with room for the expected rejections and ten standard deviations more. The
// cubic averages over thresholds, and falls up to 14% short as n nears 2^31.
uint32_t words_to_prepare(uint32_t n) {
  const double rejections = std::pow(n, 3) / 12 * 0x1p-64;
  const int64_t words = n / 2 + 1.2 * rejections + 10 * std::sqrt(rejections) + 2 * Twister::kWords;
  return math::ceil_div<int64_t>(words, Twister::kWords) * Twister::kWords;
}

}  // namespace

void shuffle_on_cuda(const Arrays& arrays, uint32_t n, Twister* engine) {
  if (arrays.count == 0) return;
  const uint32_t word_count = words_to_prepare(n);
  const cuda::Scratch<uint64_t> words(word_count);
  const cuda::Scratch<Twister> rewound(1);
  const cuda::Scratch<TargetScratch> scratch(1);
  cuda::PairSort pairs(n, std::bit_width((n - 1) | 1));
  const unsigned blocks = cuda::blocks_for(n);
  const int target_blocks =
      std::min<int>(cuda::multiprocessors(), cuda::blocks_for(n / 2, kTargetThreads));

  for (int64_t first = 0; first < arrays.count; first += n) {
    cuda::launch(rewind, 1, Twister::kWords, engine, rewound.get(), scratch.get());
    cuda::fill_sequential({Dtype::kUInt64, word_count, words.get()}, rewound.get(),
                          cuda::UntemperedWords{});
    cuda::launch_cooperative(draw_targets, target_blocks, kTargetThreads, words.get(), word_count,
                             n, engine, scratch.get(), pairs.keys());
    uint32_t* moved = reinterpret_cast<uint32_t*>(words.get());  // The words are used up.
    cuda::launch(start_links, blocks, cuda::kThreads, pairs.keys(), n, pairs.values(), moved);
    pairs.sort();
    uint32_t* last_step = pairs.spare(0);
    cuda::clear(last_step, n);
    cuda::launch(link_steps, blocks, cuda::kThreads, pairs.keys(), pairs.values(), n, moved,
                 last_step);
    visit_index_dtype(arrays.dtype, [&]<class T>(T) {
      cuda::launch(follow_links<T>, blocks, cuda::kThreads, moved, last_step, n,
                   static_cast<T*>(arrays.output) + first);
    });
  }
}

}  // namespace paddle_rng::paddle::cpu_stream
