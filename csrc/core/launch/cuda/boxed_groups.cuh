// The layout of groups.cuh, for any keys, strides and dtype. The bits need `at(g, attempt)`.
#pragma once

#include "core/launch/cuda/boxes/drawing.cuh"
#include "core/launch/cuda/boxes/finishing.cuh"

namespace paddle_rng::cuda {

#if __CUDA_ARCH__ == 750  // Turing has room for only 1024 threads.
inline constexpr int kBoxesPerSm = 4;
#else
inline constexpr int kBoxesPerSm = 5;
#endif

template <class S, class Seeder>
__global__ void __launch_bounds__(kThreads, S::kReadsInput ? 4 : kBoxesPerSm)
    boxed_groups(const __grid_constant__ Boxing boxing, Ticket ticket, Seeder seeder, S sampler) {
  constexpr bool kHasPacks = std::is_same_v<typename S::Value, float>;
  __shared__ alignas(16) Cell<S> memory[kMostCells<S> + kThreads];
  const Box& box = Box::of(boxing);
  const auto& shared_bits = claim(ticket, seeder);
  const Array& output = boxing.operands.array[kOutput];
  const uint32_t before =
      reinterpret_cast<uintptr_t>(output.data) / (output.dtype == Dtype::kFloat32 ? 4 : 2);
  const int lead = kHasPacks ? (before + uint32_t(box.corner[kOutput])) % kBoxPack : 0;
  Cell<S>* const cells = in_a_register(memory + lead);
  if (S::kReadsInput && boxing.rows.is_one) prefetch_one_row(boxing, box);
  for_each_run(boxing, box, [&](const RunPart& part) {
    if constexpr (S::kReadsInput) {
      if (boxing.run_stride[0][kShifts] != 0)
        return draw_shifted_run(boxing, part, shared_bits, cells);
    }
    draw_run(boxing, part, shared_bits, sampler, cells, memory + kMostCells<S> + threadIdx.x);
  });
  __syncthreads();
  const auto finish = [&]<class T>(T) {
    if constexpr (kHasPacks) {
      if (boxing.rows.is_one) return finish_one_row<T>(boxing, box, sampler, cells, lead);
      if (boxing.rows.are_several) return finish_rows<T>(boxing, box, sampler, cells);
    }
    for_each_line(boxing, box, [&](const Line& line) { finish_line<T>(line, sampler, cells); });
  };
  if constexpr (std::is_same_v<typename S::Value, double>) {
    finish(double{});
  } else {
    visit_stored<typename S::Value>(boxing.operands.dtype(), finish);
  }
}

}  // namespace paddle_rng::cuda
