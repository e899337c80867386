// key, split, fold_in and next_key.
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/DeviceGuard.h>

#include "core/portable/keys.h"
#include "torch/dispatch/call.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

// One child key for each element of `data`. `keys` has that shape and then 2.
at::Tensor derive_keys_kernel(const at::Tensor& keys, const at::Tensor& data, int64_t domain) {
  check_keys(keys);
  check_strided("data", data);
  TORCH_CHECK_VALUE(
      domain >= int(portable::Origin::kSeed) && domain <= int(portable::Origin::kFoldIn),
      "no key is derived in domain ", domain);
  TORCH_CHECK_VALUE(data.scalar_type() == at::kLong && data.device() == keys.device() &&
                        data.sym_numel() * 2 == keys.sym_numel(),
                    "data does not fit the keys");
  if (takes_host_route(keys.device())) {
    return derive_keys_kernel(keys.cpu(), data.cpu(), domain).to(keys.device());
  }
  const at::Tensor children = at::empty_symint(keys.sym_sizes(), keys.options());
  if (keys.is_meta()) return children;
  const c10::DeviceGuard guard(keys.device());
  const at::Tensor parents = keys.contiguous(), numbers = data.contiguous();
  auto derive = portable::derive_on_cpu;
  if constexpr (kWithCuda) derive = keys.is_cuda() ? portable::derive_on_cuda : derive;
  derive(static_cast<const portable::Key*>(parents.const_data_ptr()),
         numbers.const_data_ptr<int64_t>(), portable::Origin(domain), numbers.numel(),
         static_cast<portable::Key*>(children.data_ptr()));
  return children;
}

// `data` and the batch of keys are broadcast together.
at::Tensor derive_keys(const at::Tensor& keys, const at::Tensor& data, portable::Origin origin) {
  static const auto op = find_operator("_derive_keys", derive_keys_kernel);
  const c10::SymIntArrayRef batch = keys.sym_sizes().slice(0, keys.dim() - 1);
  c10::SymDimVector shape = broadcast_shape("data", data.sym_sizes(), "a batch of keys", batch);
  const at::Tensor all_data = data.expand_symint(shape);
  shape.push_back(2);
  return op.call(keys.expand_symint(shape), all_data, int64_t(origin));
}

at::Tensor as_words(const char* name, const at::Tensor& tensor, c10::Device device) {
  check_integers(name, tensor);
  return tensor.to(device, at::kLong);
}

// Puts an integer in a tensor. With torch's own operators, Inductor would overflow on a symbolic
// seed of 2^63 or more.
at::Tensor word_kernel(const at::Tensor& like, c10::SymInt value) {
  check_strided("like", like);
  check_dtype("the dtype of like", like.scalar_type(), {Dtype::kInt64});
  const at::Tensor word = at::empty({}, like.options());
  return like.is_meta() ? word : word.fill_(value.expect_int());
}

at::Tensor as_word(const c10::SymInt& value, c10::Device device) {
  static const auto op = find_operator("_word", word_kernel);
  return op.call(empty_on(device, at::kLong), value);
}

at::Tensor key_of_word(const at::Tensor& word) {
  const at::Tensor zero = at::zeros_like(word);
  return derive_keys(at::stack({word, zero}, -1), zero, portable::Origin::kSeed);
}

at::Tensor key_of_int(c10::SymInt seed, std::optional<c10::Device> device) {
  return key_of_word(as_word(seed, device.value_or(at::kCPU)));
}

at::Tensor key_of_tensor(const at::Tensor& seed, std::optional<c10::Device> device) {
  return key_of_word(as_words("seed", seed, device.value_or(seed.device())));
}

at::Tensor fold_in_int(const at::Tensor& key, c10::SymInt data) {
  check_keys(key);
  return derive_keys(key, as_word(data, key.device()), portable::Origin::kFoldIn);
}

at::Tensor fold_in_tensor(const at::Tensor& key, const at::Tensor& data) {
  check_keys(key);
  return derive_keys(key, as_words("data", data, key.device()), portable::Origin::kFoldIn);
}

// Programs that releases 0.1 and 0.2 exported hold the overloads named "tensor". For those, a
// tensor of one element is one number, whatever its shape.
at::Tensor as_stored(const at::Tensor& words) {
  return words.sym_numel() == 1 ? words.reshape({}) : words;
}

at::Tensor stored_key(const at::Tensor& seed, std::optional<c10::Device> device) {
  return key_of_tensor(as_stored(seed), device);
}

at::Tensor stored_fold_in(const at::Tensor& key, const at::Tensor& data) {
  return fold_in_tensor(key, as_stored(data));
}

// The key that the source's next portable draw would use.
at::Tensor next_key(Call& call) {
  TORCH_CHECK_VALUE(!call.request.region, "next_key takes no region");
  Request request = key_request(call.request.device);
  return sample(request, call.source);
}

at::Tensor split_key(const at::Tensor& key, c10::SymInt n) {
  check_keys(key);
  TORCH_CHECK_VALUE(holds(n.sym_ge(0)), "n must not be negative, got ", n);
  c10::SymDimVector shape(key.sym_sizes());
  shape.insert(shape.end() - 1, n);
  return derive_keys(key.unsqueeze(-2).expand_symint(shape), at::arange(n, key.options()),
                     portable::Origin::kSplit);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_kernel(library, "_derive_keys(Tensor keys, Tensor data, int domain) -> Tensor",
                derive_keys_kernel);
  define_kernel(library, "_word(Tensor like, SymInt value) -> Tensor", word_kernel);
  define_composite(library, "key.batch(Tensor seed, Device? device=None) -> Tensor", key_of_tensor);
  define_composite(library, "key(SymInt seed, Device? device=None) -> Tensor", key_of_int);
  define_composite(library, "split(Tensor key, SymInt n) -> Tensor", split_key);
  define_composite(library, "fold_in.batch(Tensor key, Tensor data) -> Tensor", fold_in_tensor);
  define_composite(library, "fold_in(Tensor key, SymInt data) -> Tensor", fold_in_int);
  // Last, since a call takes the first overload that fits.
  define_composite(library, "key.tensor(Tensor seed, Device? device=None) -> Tensor", stored_key);
  define_composite(library, "fold_in.tensor(Tensor key, Tensor data) -> Tensor", stored_fold_in);
  define_sampler(library, "next_key", kNextKey, "Device? device=None, SymInt seed=0", next_key);
}

}  // namespace paddle_rng::ops
