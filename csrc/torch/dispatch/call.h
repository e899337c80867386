// The public samplers' arguments. A name means the same in all of them, so one reader serves all.
#pragma once

#include <torch/library.h>

#include "torch/sources/options.h"

namespace paddle_rng::ops {

struct Call {
  Request request;
  SourceOptions source;
  at::Tensor x;  // The argument `x`, unless the distribution reads it as a parameter.
  std::optional<at::Tensor> out;
  std::optional<at::ScalarType> dtype;
  std::optional<c10::SymDimVector> full_shape;
  c10::SmallVector<const c10::IValue*, 4> own;  // Arguments that only this sampler has, in order.
  c10::SymDimVector key_batch;                  // The leading sizes of `key`, as it was given.

  // A batch of one key becomes that key, so that it serves any shape and region.
  void take_key(const at::Tensor& key);

  // Sets the request's dtype: the one asked for, or else that of `out`, or else the fallback.
  void choose_dtype(at::ScalarType fallback);

  // Gives the request the dtype, shape, device and layout of `tensor`. With a region, `tensor` is
  // that part of one of `full_shape`.
  void be_like(const char* name, const at::Tensor& tensor);

  // Likewise for a floating tensor of rows, whose last axis no region may cut.
  void take_rows_of(const char* name, const at::Tensor& tensor);

 private:
  void take_shape_of(const char* name, const at::Tensor& tensor);
};

// The sizes in an argument that is a list of integers, or None.
std::optional<c10::SymDimVector> sizes_in(const c10::IValue& list);

inline const std::string kFactoryOutput =
    "ScalarType? dtype=None, Device? device=None, Tensor? out=None";
inline const std::string kFullShape = "SymInt[]? full_shape=None";

// Defines a public operator. Its schema has `arguments`, then those of the sources and the region.
// Last, a parameter such as `mean` gets a twin, `mean_tensor`, for giving it as a tensor.
void define_sampler(torch::Library& library, const char* name, const Distribution& distribution,
                    const std::string& arguments, at::Tensor (*sampler)(Call&));

// The names of the operators that define_sampler has defined.
EXPORTED std::vector<std::string>& sampler_names();

}  // namespace paddle_rng::ops
