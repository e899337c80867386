#include "torch/dispatch/call.h"

#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

// Stores one argument, unless it is None. `parameter` is its index among the distribution's
// parameters, if it is one.
using Read = void (*)(Call& call, const c10::IValue& value, int parameter);

#define READS(statement) [](Call& call, const c10::IValue& value, int parameter) { statement; }

constexpr std::pair<std::string_view, Read> kSharedArguments[] = {
    {"x", READS(call.x = value.toTensor())},
    {"shape", READS(call.request.shape = *sizes_in(value))},
    {"dtype", READS(call.dtype = value.toScalarType())},
    {"device", READS(call.request.device = value.toDevice())},
    {"out", READS(call.out = value.toTensor())},
    {"full_shape", READS(call.full_shape = sizes_in(value))},
    {"region", READS(call.request.region = sizes_in(value))},
    {"seed", READS(call.source.seed = value.toSymInt())},
    {"seed_tensor", READS(call.source.seed_tensor = value.toTensor())},
    {"stream", READS(call.source.stream = value.toStringView())},
    {"card", READS(call.source.card = value.toDimVector())},
    {"key", READS(call.take_key(value.toTensor()))},
    {"state", READS(call.source.state = value.toTensor())},
    {"generator", READS(call.source.generator = value.toGenerator())},
};
constexpr Read kReadScalar =
    READS(call.request.scalars[parameter] =
              value.isDouble() ? value.toDouble() : value.toScalar().toDouble());
constexpr Read kReadTensor = READS(call.request.tensors[parameter] = value.toTensor());

#undef READS

struct Reader {
  Read read = nullptr;  // Null for one of the sampler's own arguments.
  int parameter = 0;
};

Reader reader_of(const std::string& name, const Distribution& distribution) {
  for (int i = 0; i < distribution.parameter_count(); ++i) {
    const Parameter& parameter = distribution.parameters[i];
    if (name == c10::str(parameter.name, "_tensor")) return {kReadTensor, i};
    if (name != parameter.name || parameter.kind == Parameter::kInteger) continue;
    return {parameter.is_tensor() ? kReadTensor : kReadScalar, i};
  }
  for (const auto& [shared_name, read] : kSharedArguments) {
    if (name == shared_name) return {read};
  }
  return {};
}

class SamplerKernel : public c10::OperatorKernel {
 public:
  SamplerKernel(const c10::FunctionSchema& schema, const Distribution& distribution,
                at::Tensor (*sampler)(Call&))
      : distribution_(distribution), sampler_(sampler) {
    for (const c10::Argument& argument : schema.arguments()) {
      readers_.push_back(reader_of(argument.name(), distribution));
    }
    std::ranges::transform(distribution.parameters, fallbacks_.begin(),
                           [](const Parameter& each) { return each.fallback.value_or(0); });
  }

  void operator()(const c10::OperatorHandle&, c10::DispatchKeySet, torch::jit::Stack* stack) const {
    Call call = {{.distribution = &distribution_, .scalars = fallbacks_}};
    const c10::IValue* value = stack->data() + stack->size() - readers_.size();
    for (const auto& [read, parameter] : readers_) {
      if (!read) call.own.push_back(value);
      if (read && !value->isNone()) read(call, *value, parameter);
      ++value;
    }
    at::Tensor result = sampler_(call);
    torch::jit::drop(*stack, readers_.size());
    stack->emplace_back(std::move(result));
  }

 private:
  const Distribution& distribution_;
  at::Tensor (*sampler_)(Call&);
  std::vector<Reader> readers_;
  std::array<double, kMaxParameters> fallbacks_;
};

}  // namespace

void Call::take_key(const at::Tensor& key) {
  source.key = key;
  if (key.dim() < 2 || key.layout() != at::kStrided || key.is_nested()) return;
  key_batch.assign(key.sym_sizes().begin(), key.sym_sizes().end() - 1);
  if (key.sym_numel().maybe_as_int() == 2 && key.sym_size(-1) == 2) source.key = key.reshape({2});
}

void Call::choose_dtype(at::ScalarType fallback) {
  request.dtype = dtype.value_or(out ? out->scalar_type() : fallback);
  check_dtype(dtype || !out ? "dtype" : "the dtype of out", request.dtype,
              request.distribution->dtypes, request.distribution->takes_complex);
}

void Call::be_like(const char* name, const at::Tensor& tensor) {
  const Distribution& distribution = *request.distribution;
  request.dtype = dtype.value_or(tensor.scalar_type());
  if (!is_among(request.dtype, distribution.dtypes)) {
    check_dtype(dtype ? "dtype" : c10::str("the dtype of ", name).c_str(), request.dtype,
                distribution.dtypes, distribution.takes_complex);
  }
  take_shape_of(name, tensor);
}

void Call::take_shape_of(const char* name, const at::Tensor& tensor) {
  check_strided(name, tensor);
  TORCH_CHECK_VALUE(full_shape || !request.region,
                    "region needs full_shape, the shape of the whole tensor");
  request.shape = full_shape ? *full_shape : c10::SymDimVector(tensor.sym_sizes());
  request.device = request.device.value_or(tensor.device());
  request.like = tensor;
  if (!full_shape) return;
  const c10::SymDimVector part = request.output_shape();
  TORCH_CHECK_VALUE(tensor.sym_sizes().equals(part), name, " has shape ", tensor.sym_sizes(),
                    ", but region and full_shape select ", c10::SymIntArrayRef(part));
}

void Call::take_rows_of(const char* name, const at::Tensor& tensor) {
  check_floating(name, tensor);
  request.dtype = tensor.scalar_type();
  take_shape_of(name, tensor);
  TORCH_CHECK_VALUE(tensor.dim() > 0, name, " must have at least one axis, got shape []");
  TORCH_CHECK_VALUE(tensor.sym_size(-1) == request.shape.back(),
                    "region must not cut the last axis of ", name, ", got ", tensor.sym_size(-1),
                    " of ", request.shape.back());
  const size_t leading = 3 * (tensor.dim() - 1);
  if (request.region && request.region->size() > leading) request.region->resize(leading);
  request.like.reset();
}

std::optional<c10::SymDimVector> sizes_in(const c10::IValue& list) {
  if (list.isNone()) return std::nullopt;
  c10::SymDimVector sizes;
  for (const c10::IValue& size : list.toListRef()) sizes.push_back(size.toSymInt());
  return sizes;
}

void define_sampler(torch::Library& library, const char* name, const Distribution& distribution,
                    const std::string& arguments, at::Tensor (*sampler)(Call&)) {
  std::string schema =
      c10::str(name, "(", arguments,
               ", str? stream=None, int[]? card=None, Tensor? key=None, "
               "Tensor? state=None, Generator? generator=None, SymInt[]? region=None");
  const c10::FunctionSchema declared = torch::schema((schema + ") -> Tensor").c_str());
  for (const Parameter& parameter : distribution.parameters) {
    if (parameter.name && !parameter.is_tensor() &&
        declared.argumentIndexWithName(parameter.name)) {
      schema += c10::str(", Tensor? ", parameter.name, "_tensor=None");
    }
  }
  schema += ") -> Tensor";
  const auto make_kernel = [&] {
    return torch::CppFunction::makeFromBoxedFunctor(
        std::make_unique<SamplerKernel>(torch::schema(schema.c_str()), distribution, sampler));
  };
  define_composite(library, schema, make_kernel, Effect::kHidden);
  sampler_names().push_back(name);
}

std::vector<std::string>& sampler_names() {
  static std::vector<std::string> names;
  return names;
}

}  // namespace paddle_rng::ops
