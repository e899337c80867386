// The operators that stand for a draw under torch.compile, export, vmap and other modes.
//
// A draw from a key is one pure operator, _sample. A draw that only the portable stream has takes a
// key from its source, and is then a _sample too, or inside pr.per_sample a _sample_in_block. Any
// other draw has scalar parameters, and becomes a _draw operator. Those learn their stream when
// they run, so a program that is exported under one stream runs under another.
//
// Exported programs store these operators, so their schemas are frozen and their results are
// contiguous.
#pragma once

#include "torch/sources/options.h"
#include "torch/sources/sample_axes.h"

namespace paddle_rng::ops {

inline constexpr const char* kHasNoGradient =
    " has no gradient for its parameters, but one requires it: detach that";

// Whether the call can go straight to the kernels, with no operator in between.
bool is_plain(const Request& request, const SourceOptions& source);

// Calls the operators that stand for the draw. The result is contiguous.
at::Tensor draw_traced(const Request& request, c10::Device device, const SourceOptions& source);

// The source's next key, as a source that gives the request the same numbers each time.
SourceOptions take_key(const Request& request, c10::Device device, const SourceOptions& source);

// The tables of the pr.per_sample block in force, for attention's weights of one head.
SampleTables attention_tables(const Request& weights);

// The request in a traced operator's first arguments. `like` gives the dtype and the device.
Request stored_request(const at::Tensor& like, std::string_view distribution,
                       c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                       c10::ArrayRef<double> scalars, c10::SymInt low, c10::SymInt last);

// The hint in an operator's arguments.
EXPORTED AxisHint stored_hint(int64_t kind, MaybeTensor offsets, int64_t ragged_axis);

inline constexpr const char* kHintSchema = "int hint, Tensor? offsets, int ragged_axis";

at::Tensor empty_on(c10::Device device, at::ScalarType dtype);

}  // namespace paddle_rng::ops
