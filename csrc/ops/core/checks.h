// Argument checks that several operators share. Each names the argument and its value.
#pragma once

#include <ATen/core/Tensor.h>

#include <initializer_list>

namespace paddle_rng::ops {

using Dtypes = std::initializer_list<at::ScalarType>;
inline constexpr Dtypes kFloating = {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};

// As Python prints it.
std::string name_of(at::ScalarType dtype);

// Under torch.compile this becomes a guard, or a run-time check for a size that data decides.
inline bool holds(const c10::SymBool& condition) {
  return condition.expect_true(__FILE__, __LINE__);
}

void check_dtype(const char* name, at::ScalarType dtype, Dtypes allowed);
void check_strided(const char* name, const at::Tensor& tensor);
void check_floating(const char* name, const at::Tensor& tensor);
void check_one_integer(const char* name, const at::Tensor& tensor);
void check_finite(const char* name, double value, at::ScalarType dtype);
void check_probability(double p);

// The dtype asked for, or else that of `out`, or else the operator's default.
at::ScalarType output_dtype(std::optional<at::ScalarType> dtype,
                            const std::optional<at::Tensor>& out, Dtypes allowed = kFloating,
                            at::ScalarType fallback = c10::get_default_dtype_as_scalartype());

}  // namespace paddle_rng::ops
