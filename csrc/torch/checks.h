// Argument checks that several operators share. Each names the argument and its value.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/dtype.h"
#include "core/exported.h"

namespace paddle_rng::ops {

// A `Tensor?` argument. Inside the library, an undefined tensor often stands for None.
using MaybeTensor = const std::optional<at::Tensor>&;

inline at::Tensor or_undefined(MaybeTensor tensor) { return tensor.value_or(at::Tensor()); }

inline std::optional<at::Tensor> if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

// Empty for a dtype that the core does not have.
EXPORTED std::optional<Dtype> core_dtype(at::ScalarType dtype);
bool is_among(at::ScalarType dtype, DtypeSet allowed);

// A dtype's name, as Python prints it.
using paddle_rng::name_of;
std::string name_of(at::ScalarType dtype);

// Under torch.compile this becomes a guard, or a run-time check for a size that data decides.
inline bool holds(const c10::SymBool& condition) {
  return condition.expect_true(__FILE__, __LINE__);
}

// A device with no index stands for any of its type.
inline bool is_on(const at::Tensor& tensor, c10::Device device) {
  return tensor.device() == device ||
         (!device.has_index() && tensor.device().type() == device.type());
}

// `complex` also allows the complex dtypes whose parts are allowed.
void check_dtype(const char* name, at::ScalarType dtype, DtypeSet allowed, bool complex = false);
void check_strided(const char* name, const at::Tensor& tensor);
void check_floating(const char* name, const at::Tensor& tensor);
void check_integers(const char* name, const at::Tensor& tensor);
void check_keys(const at::Tensor& keys);
void check_probability(double p);

c10::SymDimVector broadcast_shape(const char* first_name, c10::SymIntArrayRef first,
                                  const char* second_name, c10::SymIntArrayRef second);

}  // namespace paddle_rng::ops
