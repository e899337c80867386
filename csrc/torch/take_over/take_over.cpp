#include "torch/take_over/take_over.h"

#include <ATen/ops/empty_strided.h>
#include <c10/util/ScopeExit.h>

#include "torch/private_api/aten_kernels.h"
#include "torch/private_api/internals.h"
#include "torch/sources/backward.h"
#include "torch/sources/global_source.h"
#include "torch/sources/shared_sequence.h"
#include "torch/sources/stack.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops::routes {
namespace {

// torch tags these as seeded, but they only choose a kernel or repeat a forward pass's mask.
// cuDNN's state is made only for _cudnn_rnn, which warns.
constexpr std::string_view kSilent[] = {
    "aten::_cudnn_attention_backward",
    "aten::_cudnn_init_dropout_state",
    "aten::_fill_mem_eff_dropout_mask_",
    "aten::_fused_sdp_choice",
    "aten::_nested_tensor_softmax_with_shape",
    "aten::_scaled_dot_product_cudnn_attention_backward",
    "aten::_scaled_dot_product_efficient_attention_backward",
};

// It is never destroyed at exit, when daemon threads may still be drawing.
auto& installed = *new std::optional<AtenKernels>;
std::atomic<bool> routes_attention = false;
std::atomic<int> take_overs = 0;
std::map<std::string, std::string> known_treatments;
thread_local bool is_rehearsing = false;

// Sparse, nested and quantized tensors are left to torch, whose kernels for them either call a leaf
// on plain tensors or draw nothing.
bool is_plain_memory(const c10::IValue& argument) {
  if (!argument.isTensor() || !argument.toTensor().defined()) return true;
  const at::Tensor& tensor = argument.toTensor();
  return tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized();
}

bool is_on_meta(const c10::IValue& argument) {
  return argument.isTensor() && argument.toTensor().is_meta();
}

// The fused kernels draw only at a positive rate, and the recurrent ones only between layers.
bool would_draw(const Routed& call) {
  const auto has = [&](const char* name, const c10::IValue& value) {
    const std::optional<int> place = call.op.schema().argumentIndexWithName(name);
    return place && call.arguments[*place] == value;
  };
  return !has("dropout_p", 0.0) && !has("dropout", 0.0) && !has("train", false) &&
         !has("training", false) && !(has("p", 0.0) && has("train", true)) &&
         !has("num_layers", 1) && !std::ranges::any_of(call.arguments, is_on_meta);
}

// Whether the compiler itself is drawing, as for inputs to time a kernel with. It puts torch's
// generators back afterwards, but would leave any other source moved.
bool is_compilers_own() {
  return (stack::block_in_force() || global::seeded_choice()) && !is_in_dispatch_mode() &&
         python.is_compiling();
}

// To torch, passing the default generator is the same as passing none.
std::optional<at::Generator> own_generator(const Routed& call) {
  const auto given = std::ranges::find_if(call.arguments, &c10::IValue::isGenerator);
  if (given == call.arguments.end()) return std::nullopt;
  const at::Generator generator = given->toGenerator();
  return generator == default_generator(generator.device()) ? std::nullopt
                                                            : std::optional(generator);
}

void serve_leaf(const Serve& serve, Routed& call) {
  const at::NoGradGuard no_backward;
  const c10::AutoFwGradMode no_forward(false);
  serve(call);
  const at::Tensor* out = call.out();
  if (!out || call.results.empty() || call.results[0].is_same(*out)) return;
  resize_out(*out, call.results[0].sym_sizes());
  call.results = {out->copy_(call.results[0])};
}

void route_leaf(const Serve& serve, Routed& call) {
  const c10::ArrayRef<c10::IValue> arguments = call.arguments;
  if (is_rehearsing || std::ranges::any_of(arguments, is_on_meta) || is_compilers_own()) return;
  if (!std::ranges::all_of(arguments, is_plain_memory)) {
    const auto is_nested = [](const auto& x) { return x.isTensor() && x.toTensor().is_nested(); };
    TORCH_CHECK_VALUE(
        !std::ranges::any_of(arguments, is_nested) || !stack::is_per_sample() || !would_draw(call),
        "pr.per_sample needs nested tensors to have layout=torch.jagged");
    return;
  }
  backward::refuse_if_node_is_from_before_take_over();
  call.source.generator = own_generator(call);
  // If torch refuses the arguments too, its error is the one that callers expect.
  const auto ask_torch = [&] {
    if (is_traced()) return;
    rehearse(call, [](const at::Tensor& x) {
      return at::empty_strided(x.sizes(), x.strides(), x.scalar_type());
    });
  };
  try {
    serve_leaf(serve, call);
  } catch (const c10::ValueError&) {
    ask_torch();
    throw;
  } catch (const c10::TypeError&) {
    ask_torch();
    throw;
  }
}

void route_composite(const Serve& serve, Routed& call) {
  if (std::ranges::all_of(call.arguments, is_plain_memory)) serve(call);
}

// For an operator that has no route. It warns once in each take-over.
Serve warning_once() {
  return [warned_in = std::make_shared<std::atomic<int>>(0)](Routed& call) {
    TORCH_CHECK(!stack::is_per_sample() || !would_draw(call), "pr.per_sample cannot reach ",
                call.op.operator_name(),
                ", which makes its noise inside. Call torch's public function");
    const int now = take_overs;
    if (*warned_in != now && would_draw(call) && warned_in->exchange(now) != now) {
      python.warn(c10::str("paddle_rng has no route for ", call.op.operator_name(),
                           ", which draws torch's own numbers. They differ from device to device"));
    }
  };
}

// torch makes its own seeds with a random_ that has no bounds, as in each pass of a DataLoader.
void refuse_own_draw(const Routed& call) {
  const c10::OperatorName& name = call.op.operator_name();
  const bool is_for_a_seed = name == c10::OperatorName("aten::random_", "");
  TORCH_CHECK(is_for_a_seed || own_generator(call) || !would_draw(call) || is_compilers_own(),
              "torch's own ", name.name,
              " would ignore this pr.per_sample or pr.use block. Call pr.take_over_torch() first");
}

// Our kernels may be registered without a take-over. They then pass a call on to torch, unless the
// block in force refuses or routes it.
AtenKernels::Attempt while_in_force(Serve serve, bool is_attention, bool is_composite) {
  return [=](const c10::OperatorHandle& op, torch::jit::Stack& stack) {
    Source::WithoutTakeOver wish = Source::kLeft;
    if (sharing::is_taken_over()) {
      if (!is_attention || routes_attention) wish = Source::kRouted;
    } else if (const stack::BlockPtr block = stack::block_in_force()) {
      if (const SourcePtr source = block->source()) wish = source->without_take_over;
    }
    if (wish == Source::kLeft) return false;
    Routed call = {op, torch::jit::last(stack, op.schema().arguments().size())};
    if (wish == Source::kRefused && !is_composite) refuse_own_draw(call);
    if (wish == Source::kRouted) serve(call);
    if (call.results.empty()) return false;
    torch::jit::drop(stack, call.arguments.size());
    for (at::Tensor& result : call.results) stack.emplace_back(std::move(result));
    return true;
  };
}

bool takes_dropout_p(const c10::OperatorHandle& op) {
  return op.schema().argumentIndexWithName("dropout_p").has_value();
}

// Returns what take_over() does for exact attention.
std::map<std::string, std::string> install_kernels() {
  WarningWatch muted("Overriding a previously registered kernel");
  installed.emplace();
  std::map<std::string, std::string> treatments;
  const auto install = [&](const std::vector<Route>& routes, bool are_leaves) {
    for (const auto& [name, overloads, serve] : routes) {
      for (const char* overload : overloads) {
        const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(
            c10::str("aten::", name).c_str(), overload);
        const auto attempt =
            while_in_force(std::bind_front(are_leaves ? route_leaf : route_composite, serve),
                           takes_dropout_p(op), !are_leaves);
        are_leaves ? installed->before_backends(op, attempt)
                   : installed->before_composite(op, attempt);
        treatments[c10::toString(op.operator_name())] = are_leaves ? "leaf" : "composite";
      }
    }
  };
  install(fills(), true);
  install(draws(), true);
  install(dropouts(), false);
  install(recurrent_layers(), false);
  install(attentions(), false);

  for (const c10::OperatorHandle& op : seeded_aten_operators()) {
    const std::string name = c10::toString(op.operator_name());
    if (treatments.contains(name)) continue;
    const bool is_attention = takes_dropout_p(op);
    if (std::ranges::count(kSilent, op.operator_name().name) > 0) {
      treatments[name] = "silent";
    } else if (is_made_of_others(op, /*on_every_device=*/is_attention)) {
      treatments[name] = "made of others";
    } else {
      treatments[name] = "warns";
      installed->before_backends(op, while_in_force(warning_once(), is_attention, false));
    }
  }
  installed->register_all();
  return treatments;
}

}  // namespace

void rehearse(const Routed& call, FunctionRef<at::Tensor(const at::Tensor&)> stand_in) {
  const Unobserved unobserved;
  thread_local const at::Generator spare = at::make_generator<at::CPUGeneratorImpl>();
  torch::jit::Stack stack = call.arguments.vec();
  for (size_t i = 0; i < stack.size(); ++i) {
    const c10::Argument& argument = call.op.schema().arguments()[i];
    if (argument.name() == "generator") stack[i] = spare;
    if (!stack[i].isTensor()) continue;
    const at::Tensor& given = stack[i].toTensor();
    stack[i] = argument.alias_info() ? stand_in(given) : given.detach().cpu();
  }
  is_rehearsing = true;
  const auto done = c10::make_scope_exit([] { is_rehearsing = false; });
  call.op.callBoxed(stack);
}

Hooks& python = *new Hooks;  // Never destroyed, since threads may outlive main.

void watch() {
  if (!installed) known_treatments = install_kernels();
}

std::map<std::string, std::string> take_over(bool exact_attention) {
  watch();
  std::map<std::string, std::string> treatments = known_treatments;
  treatments["aten::scaled_dot_product_attention"] =
      exact_attention ? "composite" : "made of others";
  routes_attention = exact_attention;
  ++take_overs;
  backward::note_take_over();
  sharing::set_taken_over(true);
  return treatments;
}

void release(bool removes_kernels) {
  sharing::set_taken_over(false);
  if (removes_kernels) installed.reset();
}

}  // namespace paddle_rng::ops::routes
