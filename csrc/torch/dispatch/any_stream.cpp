// The traced operators for a draw that any stream can make: one with scalar parameters. They learn
// their stream when they run, so a program that is exported under one stream runs under another.
// Exported programs store them, so their schemas are frozen and their results are contiguous.
//
// There are three, since a compiler must treat each in its own way. _draw_pure may be merged or
// recomputed, _draw_from mutates a Generator's state, and _draw_global is an ordered side effect.
// paddle_rng/_compiler/rules.py tells torch so.

#include "torch/dispatch/traced.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

constexpr int kStoredScalars = 4;

// The kernel of an operator whose last arguments are SourceArguments. `like` is also the input of
// a distribution that has one.
template <auto set_source, class... SourceArguments>
at::Tensor draw_kernel(const at::Tensor& like, std::string_view distribution,
                       c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                       c10::ArrayRef<double> parameters, c10::SymInt low, c10::SymInt last,
                       std::optional<std::string_view> stream, at::OptionalIntArrayRef card,
                       SourceArguments... arguments) {
  TORCH_CHECK_VALUE(parameters.size() == kStoredScalars, "bad parameters ", parameters);
  Request request = stored_request(like, distribution, shape, region, parameters, low, last);
  if (request.distribution->reads_input()) request.tensors[0] = like;
  SourceOptions source = {stream};
  if (card) source.card.emplace(*card);
  set_source(source, arguments...);
  return draw_stored(request, source);
}

// `after` is not read. A compiled graph passes the previous draw there, to keep their order.
void set_generator(SourceOptions& source, const std::optional<at::Generator>& generator,
                   const std::optional<at::Tensor>& /*after*/) {
  source.generator = generator;
}

void set_state(SourceOptions& source, const at::Tensor& state) { source.state = state; }

void set_seed_or_key(SourceOptions& source, const c10::SymInt& seed,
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

at::Tensor draw_in_any_stream(const Request& request, c10::Device device,
                              const SourceOptions& source) {
  const at::Tensor like =
      request.distribution->reads_input() ? request.tensors[0] : empty_on(device, request.dtype);
  const auto call = [&](const auto& op, const auto&... source_arguments) {
    return call_with_request(op, like, request, kStoredScalars, source.stream, source.card_sizes(),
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
    return c10::str(name, kRequestSchema, ", str? stream, int[]? card, ", source, ") -> Tensor");
  };
  define_kernel(library, schema("_draw_global", "Generator? generator, Tensor? after"), draw_global,
                Effect::kHidden);
  define_kernel(library, schema("_draw_from", "Tensor(a!) state"), draw_from, Effect::kInSchema);
  define_kernel(library, schema("_draw_pure", "SymInt seed, Tensor? seed_tensor, Tensor? key"),
                draw_pure, Effect::kInSchema);
}

}  // namespace paddle_rng::ops
