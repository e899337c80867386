#include "torch/sources/stream.h"

#include <ATen/ops/empty.h>
#include <c10/core/CPUAllocator.h>

#include "core/launch/cpu/float_mode.h"
#include "core/paddle/cpu/paddle_cpu.h"
#include "core/paddle/gpu/paddle_gpu.h"
#include "torch/private_api/internals.h"
#include "torch/sources/cuda_runtime.h"

namespace paddle_rng::ops {
namespace {

constexpr std::array kStreamNames = {"paddle", "paddle_cpu", "paddle_gpu", "paddle_hip",
                                     "portable"};
constexpr int64_t kPaddleBlock = 256;

int64_t threads_of(int64_t multiprocessors, int64_t threads_each) {
  return multiprocessors * (threads_each / kPaddleBlock * kPaddleBlock);
}

// Paddle's streams draw other integer dtypes as int64, and masks as bytes.
at::ScalarType paddle_dtype(const Request& request) {
  const at::ScalarType dtype = request.dtype;
  switch (request.distribution->paddle) {
    case paddle::Distribution::kRandint:
      return dtype == at::kInt ? dtype : at::kLong;
    case paddle::Distribution::kRandperm:
      return dtype == at::kInt || dtype == at::kFloat || dtype == at::kDouble ? dtype : at::kLong;
    case paddle::Distribution::kDropoutMask:
      return at::kByte;
    default:
      return dtype;
  }
}

// The request as Paddle's streams take it, without its arrays. The choice is from settled_on().
paddle::Draw paddle_draw(const Request& request, const StreamChoice& choice) {
  const Scalars scalars = request.plain_scalars();
  paddle::Draw draw = {request.distribution->paddle,
                       {},
                       scalars.integer[0],
                       scalars.integer[1],
                       {*core_dtype(paddle_dtype(request))},
                       choice.card_threads(),
                       choice.per_op_seed,
                       choice.stream == Stream::kPaddleHip};
  std::copy_n(scalars.real + request.distribution->reads_input(), draw.parameters.size(),
              draw.parameters.begin());
  return draw;
}

// Paddle's streams draw in order into dense memory, so other tensors are copied.
void run_densely(const Job& job, const StreamChoice& choice, FunctionRef<void(paddle::Draw&)> run) {
  const BelowAutograd below;
  const auto dense = [](const at::Tensor& tensor, at::ScalarType dtype) {
    const bool serves =
        !tensor.defined() || (tensor.is_contiguous() && tensor.scalar_type() == dtype);
    return serves ? tensor : at::empty(tensor.sizes(), tensor.options().dtype(dtype));
  };
  const at::Tensor& given = job.request.tensors[0];
  const at::Tensor input = given.defined() ? given.contiguous() : given;
  const at::Tensor output = dense(job.output, paddle_dtype(job.request));
  const at::Tensor mask = dense(job.mask, at::kByte);
  paddle::Draw draw = paddle_draw(job.request, choice);
  draw.arrays = {draw.arrays.dtype, output.numel(), output.mutable_data_ptr(),
                 input.defined() ? input.const_data_ptr() : nullptr,
                 mask.defined() ? mask.mutable_data_ptr<uint8_t>() : nullptr};
  run(draw);
  static const Distribution& kLogNormal = portable::distribution_named("log_normal");
  if (job.request.distribution == &kLogNormal) output.exp_();
  if (!output.is_same(job.output)) job.output.copy_(output);
  if (!mask.is_same(job.mask)) job.mask.copy_(mask);
}

void run_on_host_and_copy(paddle::Draw& draw, Twister& engine) {
  if constexpr (kWithCuda) {
    const Arrays on_device = draw.arrays;
    const size_t bytes = on_device.count * size_of(on_device.dtype);
    const c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes);
    draw.arrays.output = memory.get();
    if (on_device.input) {
      cuda::copy_and_wait(memory.get(), on_device.input, bytes);
      draw.arrays.input = memory.get();
    }
    paddle::cpu_stream::draw_on_cpu(draw, engine);
    cuda::copy_and_wait(on_device.output, memory.get(), bytes);
  }
}

void run_on_cuda(paddle::Draw& draw, Stream stream, Ticket& ticket) {
  if constexpr (kWithCuda) {
    if (stream == Stream::kPaddleCpu)
      return paddle::cpu_stream::draw_on_cuda(draw, nullptr, ticket);
    if (draw.card_threads == 0) {
      const auto [multiprocessors, threads_each] = cuda::card();
      draw.card_threads = threads_of(multiprocessors, threads_each);
    }
    paddle::gpu_stream::draw_on_cuda(draw, ticket);
  }
}

// The choice with the stream that serves the request, and with an AMD card's own sizes if it names
// none. Those of an NVIDIA card are read when its kernel is launched.
StreamChoice settled_on(c10::Device device, const Request& request, StreamChoice choice) {
  choice.stream = choice.on(device, request);
  if (choice.stream == Stream::kPaddleHip && choice.card[0] == 0) {
    choice.card = amd_card(device).value_or(CardSizes());
  }
  return choice;
}

bool needs_host(const Job& job) {
  return paddle::cpu_stream::needs_host(job.request.distribution->paddle);
}

}  // namespace

decltype(ask_for_amd_card) ask_for_amd_card = nullptr;

std::optional<CardSizes> amd_card(c10::Device device) {
  if (!takes_host_route(device) || !ask_for_amd_card) return std::nullopt;
  thread_local std::pair<c10::Device, std::optional<CardSizes>> last = {c10::kCPU, std::nullopt};
  if (last.first != device || !device.has_index()) last = {device, ask_for_amd_card.load()(device)};
  return last.second;
}

const char* name_of(Stream stream) { return kStreamNames[int(stream)]; }

StreamChoice StreamChoice::parse(std::string_view stream, c10::OptionalArrayRef<int64_t> card) {
  const auto name = std::ranges::find(kStreamNames, stream);
  TORCH_CHECK_VALUE(
      name != kStreamNames.end(),
      "stream must be 'paddle', 'paddle_cpu', 'paddle_gpu', 'paddle_hip' or 'portable', got '",
      stream, "'");
  StreamChoice choice = {Stream(name - kStreamNames.begin())};
  if (!card) return choice;
  const c10::IntArrayRef sizes = *card;
  TORCH_CHECK_VALUE(sizes.size() == 2 && sizes[0] >= 1 && sizes[0] <= 1 << 14 &&
                        sizes[1] >= kPaddleBlock && sizes[1] <= 1 << 14,
                    "card must be (sm_count, max_threads_per_sm), from (1, 256) to "
                    "(16384, 16384), got ",
                    sizes);
  choice.card = {int16_t(sizes[0]), int16_t(sizes[1])};
  return choice;
}

int64_t StreamChoice::card_threads() const { return threads_of(card[0], card[1]); }

bool StreamChoice::operator==(const StreamChoice& other) const {
  return stream == other.stream && per_op_seed == other.per_op_seed &&
         card_threads() == other.card_threads();
}

Stream StreamChoice::on(c10::Device device, const Request& request) const {
  if (stream == Stream::kPortable) return stream;
  const bool is_integer =
      request.distribution->takes_integers() || request.distribution == &kRandperm;
  if (per_op_seed && is_integer) return Stream::kPaddleCpu;
  if (stream != Stream::kPaddle) return stream;
  if (kWithCuda && device.is_cuda()) return Stream::kPaddleGpu;
  return amd_card(device) ? Stream::kPaddleHip : Stream::kPaddleCpu;
}

void StreamChoice::check(const Request& request, c10::Device device) const {
  const cpu::StandardFloatMode mode;
  if (stream == Stream::kPortable) return request.check_portable();
  const std::string reason = request.why_portable();
  TORCH_CHECK_VALUE(reason.empty(), "only the portable stream has ", reason,
                    ", but the stream in force is '", name_of(stream), "'");
  TORCH_CHECK_VALUE(!request.region, "region needs the portable stream, but the stream is '",
                    name_of(stream), "': pass key=, or draw the whole tensor and index it");
  const StreamChoice settled = settled_on(device, request, *this);
  const paddle::Draw draw = paddle_draw(request, settled);
  if (settled.stream == Stream::kPaddleCpu) return paddle::cpu_stream::check(draw);
  const bool knows_card =
      settled.card[0] > 0 || device.is_meta() || (!draw.is_hip && kWithCuda && device.is_cuda());
  paddle::gpu_stream::check(draw, knows_card);
}

bool uses_twister(const Job& job, const StreamChoice& choice) {
  return choice.of(job) == Stream::kPaddleCpu;
}

c10::Device engine_device(const Job& job, const StreamChoice& choice) {
  if (!uses_twister(job, choice) || !needs_host(job)) return job.device;
  check_not_capturing(job.device,
                      "paddle_cpu draws this distribution on the host, with its C library. Use "
                      "the paddle_gpu or the portable stream");
  return c10::kCPU;
}

void run(const Job& job, Twister* engine) {
  const cpu::StandardFloatMode mode;
  run_densely(job, {Stream::kPaddleCpu}, [&](paddle::Draw& draw) {
    if (job.device.is_cpu()) return paddle::cpu_stream::draw_on_cpu(draw, *engine);
    if (needs_host(job)) return run_on_host_and_copy(draw, *engine);
    if constexpr (kWithCuda) paddle::cpu_stream::draw_on_cuda(draw, engine, {});
  });
}

void run(const Job& job, const StreamChoice& choice, Ticket& ticket, portable::Origin origin) {
  const cpu::StandardFloatMode mode;
  if (choice.stream == Stream::kPortable) {
    const Distribution& distribution = *job.request.distribution;
    const auto draw = job.device.is_cpu() ? distribution.on_cpu : distribution.on_cuda;
    return draw(job.draw, ticket.take(job.calls()), origin);
  }
  const StreamChoice settled = settled_on(job.destination, job.request, choice);
  if (engine_device(job, choice).is_cuda()) {
    return run_densely(job, settled,
                       [&](paddle::Draw& draw) { run_on_cuda(draw, settled.stream, ticket); });
  }
  if (is_paddle_on_a_card(settled.stream)) {
    return run_densely(job, settled,
                       [&](paddle::Draw& draw) { paddle::gpu_stream::draw_on_cpu(draw, ticket); });
  }
  Twister private_engine;
  private_engine.seed(ticket.read().seed);
  run(job, &private_engine);
}

bool is_capturing(c10::Device device) {
  if constexpr (kWithCuda) return device.is_cuda() && cuda::is_capturing();
  return false;
}

void check_not_capturing(c10::Device device, const char* reason) {
  TORCH_CHECK(!is_capturing(device), "a CUDA graph cannot capture this call: ", reason);
}

}  // namespace paddle_rng::ops
