// What operators need from CUDA besides kernels, declared without its headers. All of it acts on
// torch's current device and stream.
#pragma once

#include <cstddef>
#include <functional>

#include "core/engines/generator_state.h"
#include "core/with_cuda.h"

namespace paddle_rng::cuda {

struct Card {
  int multiprocessors, threads_each;
};
Card card();

// Whether this stream, by torch's id for it on `device`, is being captured in a graph.
bool is_capturing(int device, int64_t stream_id);
bool is_capturing();

// Copies between host and device memory, in either direction, and waits for the stream.
void copy_and_wait(void* to, const void* from, size_t bytes);

// These two are queued on the stream, and the host does not wait.
void write_state(GeneratorState* to, const GeneratorState& from);
void copy_state(GeneratorState* to, const GeneratorState* from);

// Where pr.seed's state lies on this device. The address never changes, so graphs may keep it.
GeneratorState* global_state_address();
// Writes that state. Under capture the write happens now, and is no part of the graph.
void install_global_state(const GeneratorState& from);

// Adds nodes to the graph under capture that write a new value() at each replay.
void capture_host_value(std::function<int32_t()> value, int32_t* to);

}  // namespace paddle_rng::cuda
