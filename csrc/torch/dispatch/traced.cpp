#include <ATen/ops/empty.h>

#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/private_api/internals.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

constexpr const char* kRequestSchema =
    "(Tensor like, str distribution, SymInt[] shape, SymInt[]? region, float[] parameters, "
    "SymInt low, SymInt last";

// Calls an operator that begins with kRequestSchema, and takes `scalar_count` of the scalars.
template <class Operator, class... Rest>
at::Tensor call_with_request(const Operator& op, const at::Tensor& like, const Request& request,
                             int scalar_count, const Rest&... rest) {
  const auto region = request.region ? at::OptionalSymIntArrayRef(*request.region) : std::nullopt;
  return op.call(like, request.distribution->name, request.shape, region,
                 c10::ArrayRef(request.scalars).slice(0, scalar_count), request.low, request.last,
                 rest...);
}

// Checks the request again, since a stored program may hold any arguments, and draws it.
at::Tensor draw_stored(Request& request, SourceOptions source,
                       std::initializer_list<std::optional<at::Tensor>> tensors = {}) {
  std::ranges::transform(tensors, request.tensors.begin(), or_undefined);
  const Distribution& distribution = *request.distribution;
  TORCH_CHECK_VALUE(&distribution != &kDropout,
                    "a traced dropout draws 'dropout_mask', not 'dropout'");
  check_dtype("dtype", request.dtype, distribution.dtypes);
  for (int i = 0; i < kMaxParameters; ++i) {
    TORCH_CHECK_VALUE(request.tensors[i].defined() || !distribution.parameters[i].is_tensor(),
                      distribution.name, " needs its input");
  }
  source.trusts_state = true;
  source.check();
  const c10::SymDimVector shape = request.output_shape();
  fit_operands(request, source);
  request.check();
  const auto options = at::TensorOptions(*request.device).dtype(request.dtype);
  const at::Tensor output = at::empty_symint(shape, options);
  if (output.is_meta()) return output;
  check_devices(request, output.device());
  draw_into(output, request, source);
  return output;
}

// `lowering` is not read. It puts the version of the Inductor lowering into the compile caches'
// keys. `rows` and `shifts` are SampleTables.
at::Tensor sample_kernel(const at::Tensor& like, std::string_view distribution,
                         c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                         c10::ArrayRef<double> scalars, c10::SymInt low, c10::SymInt last,
                         const at::Tensor& key, MaybeTensor first, MaybeTensor second,
                         MaybeTensor third, MaybeTensor fourth, MaybeTensor fifth,
                         int64_t /*lowering*/, MaybeTensor rows, MaybeTensor shifts) {
  Request request = stored_request(like, distribution, shape, region, scalars, low, last);
  const SampleTables tables = {or_undefined(rows), or_undefined(shifts)};
  if (rows || shifts) check_tables(tables, request, like.device());
  return draw_stored(request, {.key = key, .tables = rows ? &tables : nullptr},
                     {first, second, third, fourth, fifth});
}

// _sample_in_block finds its samples when it runs, so it serves any ids, positions and batch.
at::Tensor sample_in_block_kernel(const at::Tensor& like, std::string_view distribution,
                                  c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                                  c10::ArrayRef<double> scalars, c10::SymInt low, c10::SymInt last,
                                  const at::Tensor& key, MaybeTensor first, MaybeTensor second,
                                  MaybeTensor third, MaybeTensor fourth, MaybeTensor fifth,
                                  bool is_complex, int64_t hint, MaybeTensor offsets,
                                  int64_t ragged_axis, MaybeTensor /*after*/) {
  Request request = stored_request(like, distribution, shape, region, scalars, low, last);
  TORCH_CHECK_VALUE(!is_complex || (!shape.empty() && request.distribution->takes_complex),
                    "this draw cannot be complex");
  request.is_complex = is_complex;
  const Hinting hinting(stored_hint(hint, offsets, ragged_axis));
  return draw_stored(request, {.key = key, .is_for_samples = true},
                     {first, second, third, fourth, fifth});
}

// _sample and _sample_in_block have no derivative. Parameters with a formula arrive detached. Any
// other that requires grad is refused here, since torch.func's wrappers hide that until now.
void refuse_derivatives(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        torch::jit::Stack* stack) {
  const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
  static const int first = *op.schema().argumentIndexWithName("first");
  for (const c10::IValue& argument : arguments.slice(first, kMaxParameters)) {
    TORCH_CHECK_VALUE(!argument.isTensor() || !has_derivative(argument.toTensor()),
                      arguments[1].toStringView(), kHasNoGradient);
  }
  const BelowAutograd below;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

at::Tensor draw_from_key(const Request& request, c10::Device device, const SourceOptions& keyed) {
  static const auto plain = find_operator("_sample", sample_kernel);
  static const auto in_block = find_operator("_sample_in_block", sample_in_block_kernel);
  const auto call = [&](const auto& op, const auto&... rest) {
    const auto& [first, second, third, fourth, fifth] = request.tensors;
    return call_with_request(op, empty_on(device, request.dtype), request, kMaxParameters,
                             *keyed.key, if_defined(first), if_defined(second), if_defined(third),
                             if_defined(fourth), if_defined(fifth), rest...);
  };
  if (!keyed.is_for_samples) return call(plain, 0, std::nullopt, std::nullopt);
  const AxisHint& hint = Hinting::current();
  return call(in_block, request.is_complex, int64_t{hint.kind}, if_defined(hint.offsets),
              hint.ragged_axis, std::nullopt);
}

constexpr int kStoredScalars = 4;  // In the `parameters` of a _draw operator.

// The kernel of a _draw operator, whose last arguments `source_of` reads. `like` is also the input
// of a distribution that has one.
template <auto source_of, class... SourceArguments>
at::Tensor draw_kernel(const at::Tensor& like, std::string_view distribution,
                       c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                       c10::ArrayRef<double> parameters, c10::SymInt low, c10::SymInt last,
                       std::optional<std::string_view> stream, at::OptionalIntArrayRef card,
                       SourceArguments... arguments) {
  TORCH_CHECK_VALUE(parameters.size() == kStoredScalars, "bad parameters ", parameters);
  Request request = stored_request(like, distribution, shape, region, parameters, low, last);
  if (request.distribution->reads_input()) request.tensors[0] = like;
  SourceOptions source = source_of(arguments...);
  source.stream = stream;
  if (card) source.card.emplace(*card);
  return draw_stored(request, std::move(source));
}

// `after` is not read. A compiled graph passes the previous draw there, to keep their order.
SourceOptions of_generator(const std::optional<at::Generator>& generator, MaybeTensor /*after*/) {
  return {.generator = generator};
}

SourceOptions of_state(const at::Tensor& state) { return {.state = state}; }

SourceOptions of_seed_or_key(const c10::SymInt& seed, MaybeTensor seed_tensor, MaybeTensor key) {
  return {.key = key, .seed_tensor = seed_tensor, .seed = seed};
}

// There are three _draw operators, since a compiler must treat each in its own way. _draw_pure may
// be merged or recomputed, _draw_from mutates a Generator's state, and _draw_global is an ordered
// side effect. paddle_rng/_compiler/rules.py tells torch so.
constexpr auto draw_global =
    draw_kernel<of_generator, const std::optional<at::Generator>&, MaybeTensor>;
constexpr auto draw_from = draw_kernel<of_state, const at::Tensor&>;
constexpr auto draw_pure = draw_kernel<of_seed_or_key, c10::SymInt, MaybeTensor, MaybeTensor>;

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

}  // namespace

bool is_plain(const Request& request, const SourceOptions& source) {
  const auto traced = [](const at::Tensor& t) { return t.defined() && is_traced(t); };
  const auto has_traced = [&](MaybeTensor t) { return t && traced(*t); };
  return !is_traced() && std::ranges::none_of(request.tensors, traced) && !traced(request.like) &&
         !has_traced(source.key) && !has_traced(source.state) && !has_traced(source.seed_tensor);
}

at::Tensor empty_on(c10::Device device, at::ScalarType dtype) {
  return at::empty({0}, at::TensorOptions(device).dtype(dtype));
}

at::Tensor draw_traced(const Request& request, c10::Device device, const SourceOptions& source) {
  if (request.distribution == &kNextKey) return draw_in_any_stream(request, device, source);
  if (source.key) return draw_from_key(request, device, source);
  // The _draw operators have no argument for a jagged tensor's offsets.
  const bool is_jagged = Hinting::current().offsets.defined() && source.names_no_source();
  if (request.why_portable().empty() && !is_jagged)
    return draw_in_any_stream(request, device, source);
  return draw_from_key(request, device, take_key(request, device, source));
}

Request stored_request(const at::Tensor& like, std::string_view distribution,
                       c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                       c10::ArrayRef<double> scalars, c10::SymInt low, c10::SymInt last) {
  check_strided("like", like);
  Request request = {.distribution = &portable::distribution_named(distribution),
                     .shape = c10::SymDimVector(shape),
                     .dtype = like.scalar_type(),
                     .device = like.device(),
                     .low = std::move(low),
                     .last = std::move(last)};
  if (region) request.region.emplace(*region);
  TORCH_CHECK_VALUE(scalars.size() <= request.scalars.size(), "bad parameters ", scalars);
  std::ranges::copy(scalars, request.scalars.begin());
  return request;
}

AxisHint stored_hint(int64_t kind, MaybeTensor offsets, int64_t ragged_axis) {
  TORCH_CHECK_VALUE(kind >= AxisHint::kNone && kind <= AxisHint::kAttention, "bad hint ", kind);
  if (offsets) check_integers("offsets", *offsets);
  return {AxisHint::Kind(kind), or_undefined(offsets), ragged_axis};
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const auto draw_schema = [](const char* name, const char* source) {
    return c10::str(name, kRequestSchema, ", str? stream, int[]? card, ", source, ") -> Tensor");
  };
  define_kernel(library, draw_schema("_draw_global", "Generator? generator, Tensor? after"),
                draw_global, Effect::kHidden);
  define_kernel(library, draw_schema("_draw_from", "Tensor(a!) state"), draw_from);
  define_kernel(library, draw_schema("_draw_pure", "SymInt seed, Tensor? seed_tensor, Tensor? key"),
                draw_pure);
  const auto define = [&](const char* name, const std::string& rest, auto kernel, Effect effect) {
    const std::string schema =
        c10::str(name, kRequestSchema,
                 ", Tensor key, Tensor? first, Tensor? second, Tensor? third, "
                 "Tensor? fourth, Tensor? fifth, ",
                 rest, ") -> Tensor");
    define_differentiable(library, schema, kernel,
                          torch::CppFunction::makeFromBoxedFunction<refuse_derivatives>(), effect);
  };
  define("_sample", "int lowering=0, Tensor? rows=None, Tensor? shifts=None", sample_kernel,
         Effect::kInSchema);
  define("_sample_in_block", c10::str("bool is_complex, ", kHintSchema, ", Tensor? after"),
         sample_in_block_kernel, Effect::kOnHost);
}

}  // namespace paddle_rng::ops
