#include "ops/core/checks.h"

#include "math/rounding.h"

namespace paddle_rng::ops {

std::string name_of(at::ScalarType dtype) {
  return c10::str("torch.", c10::getDtypeNames(dtype).first);
}

void check_dtype(const char* name, at::ScalarType dtype, Dtypes allowed) {
  if (std::ranges::count(allowed, dtype) > 0) return;
  std::vector<std::string> names;
  for (const at::ScalarType each : allowed) names.push_back(name_of(each));
  TORCH_CHECK_TYPE(false, name, " must be one of ", c10::Join(", ", names), ", got ",
                   name_of(dtype));
}

void check_strided(const char* name, const at::Tensor& tensor) {
  TORCH_CHECK_TYPE(!tensor.is_nested(), name, " must be a dense tensor, got a nested one");
  TORCH_CHECK_TYPE(tensor.layout() == at::kStrided, name, " must be a dense tensor, got layout ",
                   tensor.layout());
}

void check_floating(const char* name, const at::Tensor& tensor) {
  check_strided(name, tensor);
  if (std::ranges::count(kFloating, tensor.scalar_type()) > 0) return;
  check_dtype(c10::str("the dtype of ", name).c_str(), tensor.scalar_type(), kFloating);
}

void check_one_integer(const char* name, const at::Tensor& tensor) {
  check_strided(name, tensor);
  TORCH_CHECK_TYPE(c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/false), name,
                   " must be an integer tensor, got ", name_of(tensor.scalar_type()));
  TORCH_CHECK_VALUE(tensor.sym_numel() == 1, name, " must have one element, got shape ",
                    tensor.sym_sizes(), ". torch.vmap maps over a batch");
}

void check_finite(const char* name, double value, at::ScalarType dtype) {
  TORCH_CHECK_VALUE(std::isfinite(math::rounded(value, dtype)), name, " must be finite in ",
                    name_of(dtype), ", got ", value);
}

void check_probability(double p) {
  TORCH_CHECK_VALUE(p >= 0 && p <= 1, "p must be in [0, 1], got ", p);
}

at::ScalarType output_dtype(std::optional<at::ScalarType> dtype,
                            const std::optional<at::Tensor>& out, Dtypes allowed,
                            at::ScalarType fallback) {
  const at::ScalarType chosen = dtype.value_or(out ? out->scalar_type() : fallback);
  check_dtype(dtype || !out ? "dtype" : "the dtype of out", chosen, allowed);
  return chosen;
}

}  // namespace paddle_rng::ops
