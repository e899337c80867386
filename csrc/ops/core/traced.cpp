#include "ops/core/traced.h"

#include <ATen/ops/empty.h>

#include "ops/core/checks.h"
#include "ops/core/eager.h"
#include "ops/core/limits.h"
#include "ops/core/registration.h"

namespace paddle_rng::ops {
namespace {

// `like` is the input of a distribution that has one. Otherwise it gives the dtype and the device.
constexpr const char* kRequestSchema =
    "(Tensor like, str distribution, SymInt[] shape, SymInt[]? region, float[] parameters, "
    "SymInt low, SymInt last, str? stream, int[]? card, ";

// The kernel of an operator whose schema goes on with SourceArguments.
template <auto set_source, class... SourceArguments>
at::Tensor draw_kernel(const at::Tensor& like, std::string_view distribution,
                       c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                       c10::ArrayRef<double> parameters, c10::SymInt low, c10::SymInt last,
                       std::optional<std::string_view> stream, at::OptionalIntArrayRef card,
                       SourceArguments... arguments) {
  Request request = {distribution_named(distribution),
                     shape,
                     like.scalar_type(),
                     like.device(),
                     {},
                     std::move(low),
                     std::move(last),
                     region};
  TORCH_CHECK_VALUE(parameters.size() == request.parameters.size(), "bad parameters ", parameters);
  std::ranges::copy(parameters, request.parameters.begin());
  check_strided("like", like);
  check_limits(request);
  TORCH_CHECK_VALUE(request.distribution != Distribution::kDropout,
                    "a traced dropout draws 'dropout_mask', not 'dropout'");
  Source source = {stream, card};
  set_source(source, arguments...);
  source.is_traced = true;
  source.check();
  const at::Tensor output = at::empty_symint(request.output_shape(), like.options());
  if (like.is_meta()) return output;

  if (request.distribution == Distribution::kPoisson ||
      request.distribution == Distribution::kBernoulli) {
    TORCH_CHECK_VALUE(like.sizes() == output.sizes(), "bad input shape ", like.sizes());
    request.input = like;
  }
  draw_into(output, request, source);
  return output;
}

// `after` is not read. It orders the draws of a compiled graph.
void set_generator(Source& source, const std::optional<at::Generator>& generator,
                   const std::optional<at::Tensor>& /*after*/) {
  source.generator = generator;
}

void set_state(Source& source, const at::Tensor& state) { source.state = state; }

void set_seed_or_key(Source& source, const c10::SymInt& seed,
                     const std::optional<at::Tensor>& seed_tensor,
                     const std::optional<at::Tensor>& key) {
  source.seed = seed;
  source.seed_tensor = seed_tensor;
  source.key = key;
}

constexpr auto draw_global = draw_kernel<set_generator, const std::optional<at::Generator>&,
                                         const std::optional<at::Tensor>&>;
constexpr auto draw_from = draw_kernel<set_state, const at::Tensor&>;
constexpr auto draw_pure =
    draw_kernel<set_seed_or_key, c10::SymInt, const std::optional<at::Tensor>&,
                const std::optional<at::Tensor>&>;

}  // namespace

bool is_traced() {
  return !c10::default_included_set.isSupersetOf(c10::impl::tls_local_dispatch_key_set().included_);
}

bool is_traced(const at::Tensor& tensor) {
  using enum c10::DispatchKey;
  constexpr c10::DispatchKeySet kWrappers({Python, Functionalize, Batched, FuncTorchBatched,
                                           FuncTorchGradWrapper, Negative, ZeroTensor});
  return tensor.is_meta() || tensor.key_set().has_any(kWrappers);
}

at::Tensor draw_traced(const Request& request, c10::Device device, const Source& source) {
  const at::Tensor like = request.input.defined()
                              ? request.input.detach()
                              : at::empty({0}, at::TensorOptions(device).dtype(request.dtype));
  const auto call = [&](const auto& op, const auto&... source_arguments) {
    return op.call(like, name_of(request.distribution), request.shape, request.region,
                   request.parameters, request.low, request.last, source.stream, source.card,
                   source_arguments...);
  };
  static const auto global_op = find_operator("_draw_global", draw_global);
  static const auto from_op = find_operator("_draw_from", draw_from);
  static const auto pure_op = find_operator("_draw_pure", draw_pure);
  if (source.is_pure()) return call(pure_op, source.seed, source.seed_tensor, source.key);
  return source.state ? call(from_op, *source.state)
                      : call(global_op, source.generator, std::nullopt);
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const auto schema = [](const char* name, const char* source) {
    return c10::str(name, kRequestSchema, source, ") -> Tensor");
  };
  define_kernel(library, schema("_draw_global", "Generator? generator, Tensor? after"), draw_global,
                Effect::kHidden);
  define_kernel(library, schema("_draw_from", "Tensor(a!) state"), draw_from, Effect::kInSchema);
  define_kernel(library, schema("_draw_pure", "SymInt seed, Tensor? seed_tensor, Tensor? key"),
                draw_pure, Effect::kInSchema);
}

}  // namespace paddle_rng::ops
