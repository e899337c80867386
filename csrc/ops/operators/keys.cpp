#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/DeviceGuard.h>

#include "launch/cuda/runtime.h"
#include "ops/core/eager.h"
#include "ops/core/sample.h"
#include "streams/portable/portable.h"

namespace paddle_rng::ops {
namespace {

// One child for each element of `data`. `keys` has that shape, and then 2.
at::Tensor derive_keys_kernel(const at::Tensor& keys, const at::Tensor& data, int64_t domain) {
  check_keys(keys);
  check_strided("data", data);
  TORCH_CHECK_VALUE(
      domain >= int(portable::Domain::kSeed) && domain <= int(portable::Domain::kFoldIn),
      "no key is derived in domain ", domain);
  TORCH_CHECK_VALUE(data.scalar_type() == at::kLong && data.device() == keys.device() &&
                        data.sym_numel() * 2 == keys.sym_numel(),
                    "data does not fit the keys");
  if (!keys.is_meta() && !has_kernels(keys.device())) {
    return derive_keys_kernel(keys.cpu(), data.cpu(), domain).to(keys.device());
  }
  const at::Tensor children = at::empty_symint(keys.sym_sizes(), keys.options());
  if (keys.is_meta()) return children;
  const c10::DeviceGuard guard(keys.device());
  const at::Tensor parents = keys.contiguous(), numbers = data.contiguous();
  const auto derive_with = [&](auto derive) {
    derive(static_cast<const portable::Key*>(parents.const_data_ptr()),
           numbers.const_data_ptr<int64_t>(), portable::Domain(domain), numbers.numel(),
           static_cast<portable::Key*>(children.data_ptr()));
  };
  if (keys.is_cpu()) {
    derive_with(portable::derive_on_cpu);
  } else if constexpr (kWithCuda) {
    derive_with(portable::derive_on_cuda);
  }
  return children;
}

// `data` is broadcast to the keys.
at::Tensor derive_keys(const at::Tensor& keys, const at::Tensor& data, portable::Domain domain) {
  static const auto op = find_operator("_derive_keys", derive_keys_kernel);
  return op.call(keys, data.expand_symint(keys.sym_sizes().slice(0, keys.dim() - 1)),
                 int64_t(domain));
}

at::Tensor as_word(const char* name, const at::Tensor& tensor, c10::Device device) {
  check_one_integer(name, tensor);
  return tensor.reshape({}).to(device, at::kLong);
}

// An operator of its own, because Inductor computes a wrapped seed in 64 bits, and overflows.
at::Tensor word_kernel(const at::Tensor& like, c10::SymInt value) {
  check_strided("like", like);
  check_dtype("the dtype of like", like.scalar_type(), {at::kLong});
  const at::Tensor word = at::empty({}, like.options());
  return like.is_meta() ? word : word.fill_(value.expect_int());
}

at::Tensor as_word(const c10::SymInt& value, c10::Device device) {
  static const auto op = find_operator("_word", word_kernel);
  return op.call(at::empty({0}, at::TensorOptions(device).dtype(at::kLong)), value);
}

at::Tensor key_of_word(const at::Tensor& word) {
  const at::Tensor zero = at::zeros_like(word);
  return derive_keys(at::stack({word, zero}), zero, portable::Domain::kSeed);
}

at::Tensor key_of_int(c10::SymInt seed, std::optional<c10::Device> device) {
  return key_of_word(as_word(seed, device.value_or(at::kCPU)));
}

at::Tensor key_of_tensor(const at::Tensor& seed, std::optional<c10::Device> device) {
  return key_of_word(as_word("seed", seed, device.value_or(seed.device())));
}

at::Tensor split_key(const at::Tensor& key, c10::SymInt n) {
  check_keys(key);
  TORCH_CHECK_VALUE(holds(n.sym_ge(0)), "n must not be negative, got ", n);
  c10::SymDimVector shape(key.sym_sizes());
  shape.insert(shape.end() - 1, n);
  return derive_keys(key.unsqueeze(-2).expand_symint(shape), at::arange(n, key.options()),
                     portable::Domain::kSplit);
}

at::Tensor fold_in_int(const at::Tensor& key, c10::SymInt data) {
  check_keys(key);
  return derive_keys(key, as_word(data, key.device()), portable::Domain::kFoldIn);
}

at::Tensor fold_in_tensor(const at::Tensor& key, const at::Tensor& data) {
  check_keys(key);
  return derive_keys(key, as_word("data", data, key.device()), portable::Domain::kFoldIn);
}

// The key that the source's next portable draw would use.
at::Tensor next_key(Common& common, std::optional<c10::Device> device, c10::SymInt seed) {
  TORCH_CHECK_VALUE(!common.region, "next_key takes no region");
  common.source.seed = std::move(seed);
  const c10::SymInt words = 2;
  return sample({Distribution::kKey, words, at::kLong, device}, common.source);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  constexpr Effect kPure = Effect::kInSchema;
  define_kernel(library, "_derive_keys(Tensor keys, Tensor data, int domain) -> Tensor",
                derive_keys_kernel, kPure);
  define_kernel(library, "_word(Tensor like, SymInt value) -> Tensor", word_kernel, kPure);
  define_composite(library, "key.tensor(Tensor seed, Device? device=None) -> Tensor", key_of_tensor,
                   kPure);
  define_composite(library, "key(SymInt seed, Device? device=None) -> Tensor", key_of_int, kPure);
  define_composite(library, "split(Tensor key, SymInt n) -> Tensor", split_key, kPure);
  define_composite(library, "fold_in.tensor(Tensor key, Tensor data) -> Tensor", fold_in_tensor,
                   kPure);
  define_composite(library, "fold_in(Tensor key, SymInt data) -> Tensor", fold_in_int, kPure);
  define_sampler<next_key>(library, "next_key", "Device? device=None, SymInt seed=0");
}

}  // namespace paddle_rng::ops
