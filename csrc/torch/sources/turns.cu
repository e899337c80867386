// Recording an event costs a fifth of a small call. So a turn usually only notes its stream. If the
// next turn is on another stream, it records an event on the noted one and waits for that. Two
// cases record the event `done` at once instead: a stream that torch does not own may be destroyed,
// and a graph's replay does not call us.
#include <c10/core/Event.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "torch/sources/cuda_runtime.h"
#include "torch/sources/turns.h"

// CUDA 13 gave the graph functions an argument for the edges' data.
#if CUDART_VERSION >= 13000
#define NO_EDGE_DATA nullptr,
#else
#define NO_EDGE_DATA
#endif

namespace paddle_rng::cuda {

using c10::cuda::CUDAStream;

struct StateHistory {
  std::optional<CUDAStream> stream;      // Of this turn.
  std::optional<CUDAStream> unrecorded;  // The last turn's, if no event was recorded after it.
  cudaEvent_t done = nullptr;
  bool is_captured = false;     // This turn.
  std::atomic<int> graphs = 0;  // How many live graphs wait for `done` and record it.

  // The latest capture. Its graph records `done` once, after its last turn.
  unsigned long long capture_id = 0;
  cudaEvent_t captured_turn = nullptr;
  cudaGraphNode_t record_node = nullptr;
  std::vector<cudaGraphNode_t> before_record;

  // The allocator may reuse a state's address for another. This tells the two apart.
  std::optional<c10::weak_intrusive_ptr<c10::StorageImpl>> memory;
  std::optional<int64_t> checked_version;
};

namespace {

// Never destroyed, as graphs hold their events.
auto& histories = *new std::unordered_map<const void*, StateHistory>;
std::mutex mutex;

StateHistory& history_of(const void* state) {
  const std::lock_guard lock(mutex);
  return histories[state];
}

// Whether torch did not create the stream. Its id is then its CUDA handle.
bool is_external(CUDAStream stream) {
  return stream.id() != 0 && stream.id() == reinterpret_cast<int64_t>(stream.stream());
}

cudaEvent_t created(cudaEvent_t& event) {
  if (!event) C10_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

// Stands in for external streams where torch's allocator needs one that is never destroyed.
CUDAStream lasting_stream(c10::DeviceIndex device) {
  static std::map<c10::DeviceIndex, cudaStream_t> streams;
  const std::lock_guard lock(mutex);
  cudaStream_t& stream = streams[device];
  if (!stream) C10_CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return c10::cuda::getStreamFromExternal(stream, device);
}

struct Capture {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id;
  cudaGraph_t graph;
  const cudaGraphNode_t* last_nodes;
  size_t last_count;

  explicit Capture(CUDAStream stream) {
    size_t* count = &last_count;
    C10_CUDA_CHECK_WARN(
        cudaStreamGetCaptureInfo(stream, &status, &id, &graph, &last_nodes, NO_EDGE_DATA count));
  }
};

void count_while_alive(cudaGraph_t graph, std::atomic<int>& count) {
  const auto release = [](void* count) { --*static_cast<std::atomic<int>*>(count); };
  cudaUserObject_t object;
  C10_CUDA_CHECK(cudaUserObjectCreate(&object, &count, release, 1, cudaUserObjectNoDestructorSync));
  ++count;
  C10_CUDA_CHECK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
}

// Earlier eager turns are over: torch.cuda.graph synchronises before it begins.
void begin_captured(StateHistory& history, CUDAStream stream) {
  const Capture capture(stream);
  const cudaEvent_t earlier = created(history.captured_turn);
  if (history.record_node && capture.id == history.capture_id) {
    C10_CUDA_CHECK(cudaStreamWaitEvent(stream, earlier));
    return;
  }
  C10_CUDA_CHECK(cudaStreamWaitEvent(stream, created(history.done), cudaEventWaitExternal));
  C10_CUDA_CHECK(
      cudaGraphAddEventRecordNode(&history.record_node, capture.graph, nullptr, 0, history.done));
  count_while_alive(capture.graph, history.graphs);
  history.capture_id = capture.id;
  history.before_record.clear();
}

void end_captured(StateHistory& history, CUDAStream stream) {
  const Capture capture(stream);
  if (capture.status != cudaStreamCaptureStatusActive) return;
  for (const cudaGraphNode_t& node : history.before_record) {
    C10_CUDA_CHECK_WARN(
        cudaGraphRemoveDependencies(capture.graph, &node, &history.record_node, NO_EDGE_DATA 1));
  }
  history.before_record.assign(capture.last_nodes, capture.last_nodes + capture.last_count);
  for (const cudaGraphNode_t& node : history.before_record) {
    C10_CUDA_CHECK_WARN(
        cudaGraphAddDependencies(capture.graph, &node, &history.record_node, NO_EDGE_DATA 1));
  }
  C10_CUDA_CHECK_WARN(cudaEventRecord(history.captured_turn, stream));
}

void begin_eager(StateHistory& history, CUDAStream stream, const c10::Storage* memory) {
  if (history.done) C10_CUDA_CHECK(cudaStreamWaitEvent(stream, history.done));
  const auto& last = history.unrecorded;
  if (last && last != stream && !is_capturing(last->device_index(), last->id())) {
    c10::Event event(c10::kCUDA);
    event.record(*last);
    event.block(stream);
  }
  if (is_external(stream)) {
    created(history.done);
    stream = lasting_stream(stream.device_index());
  }
  if (memory) c10::cuda::CUDACachingAllocator::recordStream(memory->data_ptr(), stream);
}

}  // namespace

StateHistory& begin_turn(const void* state, c10::DeviceIndex device, const c10::Storage* memory) {
  StateHistory& history = history_of(state);
  const CUDAStream stream = c10::cuda::getCurrentCUDAStream(device);
  const bool is_new = memory && history.memory != memory->getWeakStorageImpl();
  if (is_new) {
    history.memory = memory->getWeakStorageImpl();
    history.checked_version.reset();
  }
  history.stream = stream;
  history.is_captured = is_capturing(device, stream.id());
  if (history.is_captured || is_new || history.graphs > 0 || history.unrecorded != stream) {
    const c10::cuda::CUDAGuard guard(device);
    history.is_captured ? begin_captured(history, stream) : begin_eager(history, stream, memory);
  }
  return history;
}

void end_turn(StateHistory& history) noexcept {
  const CUDAStream stream = *history.stream;
  if (!history.is_captured && history.graphs == 0 && !is_external(stream)) {
    history.unrecorded = stream;
    return;
  }
  const c10::cuda::CUDAGuard guard(stream.device_index());
  if (history.is_captured) return end_captured(history, stream);
  history.unrecorded.reset();
  C10_CUDA_CHECK_WARN(cudaEventRecord(history.done, stream));
  if (is_external(stream)) {
    C10_CUDA_CHECK_WARN(cudaStreamWaitEvent(lasting_stream(stream.device_index()), history.done));
  }
}

std::optional<int64_t>& checked_version(StateHistory& history) { return history.checked_version; }

}  // namespace paddle_rng::cuda
