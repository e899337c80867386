#include "torch/checks.h"

#include <ATen/ExpandUtils.h>

namespace paddle_rng::ops {
namespace {

// In the order of Dtype.
constexpr std::array kScalarTypes = {at::kHalf,   at::kBFloat16, at::kFloat, at::kDouble, at::kBool,
                                     at::kChar,   at::kShort,    at::kInt,   at::kLong,   at::kByte,
                                     at::kUInt16, at::kUInt32,   at::kUInt64};
static_assert(kScalarTypes.size() == int(Dtype::kUInt64) + 1);

}  // namespace

std::optional<Dtype> core_dtype(at::ScalarType dtype) {
  const auto found = std::ranges::find(kScalarTypes, dtype);
  if (found == kScalarTypes.end()) return std::nullopt;
  return Dtype(found - kScalarTypes.begin());
}

bool is_among(at::ScalarType dtype, DtypeSet allowed) {
  const std::optional<Dtype> known = core_dtype(dtype);
  return known && allowed.has(*known);
}

std::string name_of(at::ScalarType dtype) {
  return c10::str("torch.", c10::getDtypeNames(dtype).first);
}

void check_dtype(const char* name, at::ScalarType dtype, DtypeSet allowed, bool complex) {
  if (is_among(complex ? c10::toRealValueType(dtype) : dtype, allowed)) return;
  std::vector<std::string> names;
  for (const at::ScalarType each : kScalarTypes) {
    if (is_among(each, allowed)) names.push_back(name_of(each));
  }
  TORCH_CHECK_TYPE(false, name, " must be one of ", c10::Join(", ", names),
                   complex ? ", or complex" : "", ", got ", name_of(dtype));
}

void check_strided(const char* name, const at::Tensor& tensor) {
  TORCH_CHECK_TYPE(!tensor.is_nested(), name, " must be a dense tensor, got a nested one");
  TORCH_CHECK_TYPE(tensor.layout() == at::kStrided, name, " must be a dense tensor, got layout ",
                   tensor.layout());
}

void check_floating(const char* name, const at::Tensor& tensor) {
  check_strided(name, tensor);
  if (is_among(tensor.scalar_type(), kFloating)) return;
  check_dtype(c10::str("the dtype of ", name).c_str(), tensor.scalar_type(), kFloating);
}

void check_integers(const char* name, const at::Tensor& tensor) {
  check_strided(name, tensor);
  TORCH_CHECK_TYPE(c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/false), name,
                   " must be an integer tensor, got ", name_of(tensor.scalar_type()));
}

void check_keys(const at::Tensor& keys) {
  check_strided("key", keys);
  TORCH_CHECK_VALUE(keys.scalar_type() == at::kLong && keys.dim() > 0 && keys.sym_size(-1) == 2,
                    "key must be two int64 words, from pr.key, pr.split or pr.fold_in, got a ",
                    name_of(keys.scalar_type()), " tensor of shape ", keys.sym_sizes());
}

void check_probability(double p) {
  TORCH_CHECK_VALUE(p >= 0 && p <= 1, "p must be in [0, 1], got ", p);
}

c10::SymDimVector broadcast_shape(const char* first_name, c10::SymIntArrayRef first,
                                  const char* second_name, c10::SymIntArrayRef second) {
  for (size_t i = 1; i <= std::min(first.size(), second.size()); ++i) {
    const c10::SymInt &size = first[first.size() - i], &other = second[second.size() - i];
    TORCH_CHECK_VALUE(size == other || size == 1 || other == 1, first_name, " of shape ", first,
                      " does not broadcast with ", second_name, " of shape ", second);
  }
  return at::infer_size_symdimvector(first, second);
}

}  // namespace paddle_rng::ops
