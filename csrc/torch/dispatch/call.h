// The public samplers' arguments. A name means the same in all of them, so one reader serves all.
#pragma once

#include <torch/library.h>

#include "core/exported.h"
#include "torch/sources/options.h"

namespace paddle_rng::ops {

struct Call {
  Request request;
  SourceOptions source;
  at::Tensor x;  // Unless it is a parameter.
  std::optional<at::Tensor> out;
  std::optional<at::ScalarType> dtype;
  std::optional<c10::SymDimVector> full_shape;
  c10::SmallVector<const c10::IValue*, 4> own;  // The arguments with other names, in order.

  // The dtype asked for, or else that of `out`, or else the fallback.
  void choose_dtype(at::ScalarType fallback);

  // The result is like `tensor`, which is the part `region` of a tensor of `full_shape`.
  void be_like(const char* name, const at::Tensor& tensor) {
    take_dtype_of(name, tensor);
    take_shape_of(name, tensor);
  }

  // The request takes the dtype and the whole shape of a floating tensor whose last axis is not
  // cut.
  void take_rows_of(const char* name, const at::Tensor& tensor);

 private:
  void take_dtype_of(const char* name, const at::Tensor& tensor);
  void take_shape_of(const char* name, const at::Tensor& tensor);
};

// From a list of integers, or None.
std::optional<c10::SymDimVector> sizes_in(const c10::IValue& list);

inline const std::string kFactoryOutput =
    "ScalarType? dtype=None, Device? device=None, Tensor? out=None";
inline const std::string kFullShape = "SymInt[]? full_shape=None";

// The schema goes on after `arguments` with the sources and the region. Then, for each parameter
// `mean` that may be a tensor, comes `mean_tensor`, which takes its place.
void define_sampler(torch::Library& library, const char* name, const Distribution& distribution,
                    const std::string& arguments, at::Tensor (*sampler)(Call&));

// Of all that define_sampler has defined.
EXPORTED std::vector<std::string>& sampler_names();

}  // namespace paddle_rng::ops
