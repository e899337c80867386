#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAStream.h>

#include "core/launch/cuda/launch.cuh"
#include "torch/sources/cuda_runtime.h"

namespace paddle_rng::cuda {
namespace {

__device__ GeneratorState global_state;

// The words travel as the kernel's argument, so no host memory has to outlive the call.
__global__ void write_words(GeneratorState* to, const __grid_constant__ GeneratorState from) {
  reinterpret_cast<uint64_t*>(to)[threadIdx.x] =
      reinterpret_cast<const uint64_t*>(&from)[threadIdx.x];
}

bool is_being_captured(c10::cuda::CUDAStream stream) {
  if (stream.id() == 0) return false;  // The default stream cannot be captured.
  cudaStreamCaptureStatus status;
  C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace

Card card() { return {multiprocessors(), attribute(cudaDevAttrMaxThreadsPerMultiProcessor)}; }

bool is_capturing(int device, int64_t stream_id) {
  return is_being_captured(c10::cuda::CUDAStream::unpack3(stream_id, device, c10::kCUDA));
}

bool is_capturing() { return is_being_captured(c10::cuda::getCurrentCUDAStream()); }

void copy_and_wait(void* to, const void* from, size_t bytes) {
  const auto stream = c10::cuda::getCurrentCUDAStream();
  C10_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  stream.synchronize();
}

void write_state(GeneratorState* to, const GeneratorState& from) {
  launch(write_words, 1, kStateWords, to, from);
}

void copy_state(GeneratorState* to, const GeneratorState* from) {
  C10_CUDA_CHECK(cudaMemcpyAsync(to, from, sizeof(*to), cudaMemcpyDeviceToDevice,
                                 c10::cuda::getCurrentCUDAStream()));
}

GeneratorState* global_state_address() {
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  void* address;
  C10_CUDA_CHECK(cudaGetSymbolAddress(&address, global_state));
  return static_cast<GeneratorState*>(address);
}

void install_global_state(const GeneratorState& from) {
  GeneratorState* state = global_state_address();
  if (!is_capturing()) return write_state(state, from);
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  cudaStream_t outside;
  C10_CUDA_CHECK(cudaStreamCreateWithFlags(&outside, cudaStreamNonBlocking));
  C10_CUDA_CHECK(cudaMemcpyAsync(state, &from, sizeof(from), cudaMemcpyHostToDevice, outside));
  C10_CUDA_CHECK(cudaStreamSynchronize(outside));
  C10_CUDA_CHECK(cudaStreamDestroy(outside));
}

void capture_host_value(std::function<int32_t()> value, int32_t* to) {
  struct Node {
    std::function<int32_t()> value;
    int32_t slot;
  };
  // Never freed: the graph may be replayed at any time, and its destructor may not call CUDA.
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  void* pinned;
  C10_CUDA_CHECK(cudaMallocHost(&pinned, sizeof(Node)));
  Node* node = new (pinned) Node{std::move(value), 0};
  const auto refill = [](void* data) {
    Node* node = static_cast<Node*>(data);
    node->slot = node->value();
  };
  const auto stream = c10::cuda::getCurrentCUDAStream();
  C10_CUDA_CHECK(cudaLaunchHostFunc(stream, refill, node));
  C10_CUDA_CHECK(cudaMemcpyAsync(to, &node->slot, sizeof(*to), cudaMemcpyHostToDevice, stream));
}

}  // namespace paddle_rng::cuda
