#include "ops/core/stream.h"

#include <c10/core/CPUAllocator.h>

#include "launch/cpu/float_mode.h"
#include "launch/cuda/runtime.h"
#include "streams/paddle_cpu/paddle_cpu.h"
#include "streams/paddle_gpu/paddle_gpu.h"
#include "streams/portable/portable.h"

namespace paddle_rng::ops {
namespace {

constexpr std::array kStreamNames = {"paddle", "paddle_cpu", "paddle_gpu", "portable"};
constexpr int64_t kPaddleBlock = 256;

int64_t threads_of(int64_t multiprocessors, int64_t threads_each) {
  return multiprocessors * (threads_each / kPaddleBlock * kPaddleBlock);
}

void run_on_host_and_copy(Draw draw, Twister& engine) {
  if constexpr (kWithCuda) {
    const Arrays on_device = draw.arrays;
    const size_t bytes = on_device.count * c10::elementSize(on_device.dtype);
    const c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes);
    draw.arrays.output = memory.get();
    if (on_device.input) {
      cuda::copy_and_wait(memory.get(), on_device.input, bytes);
      draw.arrays.input = memory.get();
    }
    paddle_cpu::draw_on_cpu(draw, engine);
    cuda::copy_and_wait(on_device.output, memory.get(), bytes);
  }
}

void run_on_cuda(const Draw& draw, Stream stream, const Numbers& numbers, Ticket& ticket,
                 portable::Domain origin) {
  if constexpr (kWithCuda) {
    if (stream == Stream::kPortable) return portable::draw_on_cuda(draw, ticket, origin);
    if (stream == Stream::kPaddleCpu) return paddle_cpu::draw_on_cuda(draw, nullptr, ticket);
    int64_t threads = numbers.card_threads;
    if (threads == 0) {
      const auto [multiprocessors, threads_each] = cuda::card();
      threads = threads_of(multiprocessors, threads_each);
    }
    paddle_gpu::draw_on_cuda(draw, {threads, numbers.per_op_seed}, ticket);
  }
}

}  // namespace

const char* name_of(Stream stream) { return kStreamNames[int(stream)]; }

Numbers Numbers::parse(std::string_view stream, c10::OptionalArrayRef<int64_t> card) {
  const auto name = std::ranges::find(kStreamNames, stream);
  TORCH_CHECK_VALUE(name != kStreamNames.end(),
                    "stream must be 'paddle', 'paddle_cpu', 'paddle_gpu' or 'portable', got '",
                    stream, "'");
  Numbers numbers = {Stream(name - kStreamNames.begin())};
  if (!card) return numbers;
  const c10::IntArrayRef sizes = *card;
  TORCH_CHECK_VALUE(sizes.size() == 2 && sizes[0] >= 1 && sizes[0] <= 1 << 14 &&
                        sizes[1] >= kPaddleBlock && sizes[1] <= 1 << 14,
                    "card must be (sm_count, max_threads_per_sm), from (1, 256) to "
                    "(16384, 16384), got ",
                    sizes);
  numbers.card_threads = threads_of(sizes[0], sizes[1]);
  return numbers;
}

Stream Numbers::on(c10::Device device, Distribution distribution) const {
  if (stream == Stream::kPortable) return stream;
  const bool is_integer =
      distribution == Distribution::kRandint || distribution == Distribution::kRandperm;
  if (per_op_seed && is_integer) return Stream::kPaddleCpu;
  if (stream != Stream::kPaddle) return stream;
  return kWithCuda && device.is_cuda() ? Stream::kPaddleGpu : Stream::kPaddleCpu;
}

void Numbers::check(const Draw& draw, c10::Device device) const {
  const cpu::StandardFloatMode mode;
  const Stream serving = on(device, draw.distribution);
  if (serving == Stream::kPortable) return portable::check(draw);
  TORCH_CHECK_VALUE(!draw.has_region, "region needs the portable stream, but the stream is '",
                    name_of(stream), "': pass key=, or draw the whole tensor and index it");
  if (serving == Stream::kPaddleCpu) return paddle_cpu::check(draw);
  const bool knows_card = card_threads > 0 || device.is_meta() || (kWithCuda && device.is_cuda());
  paddle_gpu::check(draw, knows_card, per_op_seed);
}

bool uses_twister(const Job& job, const Numbers& numbers) {
  return numbers.on(job.device, job.draw.distribution) == Stream::kPaddleCpu;
}

c10::Device engine_device(const Job& job, const Numbers& numbers) {
  if (!uses_twister(job, numbers) || !paddle_cpu::needs_host(job.draw.distribution)) {
    return job.device;
  }
  check_not_capturing(job.device,
                      "paddle_cpu draws this distribution on the host, with its C library. Use "
                      "the paddle_gpu or the portable stream");
  return c10::kCPU;
}

void run(const Job& job, Twister* engine) {
  const cpu::StandardFloatMode mode;
  if (job.device.is_cpu()) return paddle_cpu::draw_on_cpu(job.draw, *engine);
  if (paddle_cpu::needs_host(job.draw.distribution)) return run_on_host_and_copy(job.draw, *engine);
  if constexpr (kWithCuda) paddle_cpu::draw_on_cuda(job.draw, engine, {});
}

void run(const Job& job, const Numbers& numbers, Ticket& ticket, portable::Domain origin) {
  const cpu::StandardFloatMode mode;
  const Stream stream = numbers.on(job.device, job.draw.distribution);
  if (engine_device(job, numbers).is_cuda()) {
    return run_on_cuda(job.draw, stream, numbers, ticket, origin);
  }
  if (stream == Stream::kPortable) return portable::draw_on_cpu(job.draw, ticket, origin);
  if (stream == Stream::kPaddleGpu) {
    return paddle_gpu::draw_on_cpu(job.draw, {numbers.card_threads, numbers.per_op_seed}, ticket);
  }
  Twister private_engine;
  private_engine.seed(ticket.read().seed);
  run(job, &private_engine);
}

void check_not_capturing(c10::Device device, const char* reason) {
  if constexpr (kWithCuda) {
    TORCH_CHECK(!device.is_cuda() || !cuda::is_capturing(),
                "a CUDA graph cannot capture this call: ", reason);
  }
}

}  // namespace paddle_rng::ops
