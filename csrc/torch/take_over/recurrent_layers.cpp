// RNN, LSTM and GRU with dropout. cuDNN has a mask of its own. So each layer runs in torch's fast
// kernel without dropout, and our dropout comes between the layers.
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/ones_like.h>

#include "torch/sources/sample_axes.h"
#include "torch/sources/stack.h"
#include "torch/take_over/route.h"

namespace paddle_rng::ops::routes {
namespace {

// The arguments from the hidden state on. A packed input has its batch sizes before them.
enum { kHidden, kWeights, kHasBiases, kLayers, kRate, kTraining, kBidirectional, kBatchFirst };

// The dropout in each gap between two layers.
class GapDropout {
 public:
  GapDropout(const Routed& call, double p, bool is_packed, bool is_batch_first, bool projects)
      : p_(p) {
    const Request mask = {&kDropout};
    const Stream stream = call.source.choice().on(call.tensor(0).device(), mask);
    const bool is_paddle = stream != Stream::kPortable;
    TORCH_CHECK_VALUE(!is_packed || !(is_paddle || stack::is_per_sample()),
                      "under a Paddle stream or pr.per_sample, dropout between recurrent layers "
                      "needs a padded input, not a PackedSequence");
    TORCH_CHECK_VALUE(
        !is_paddle_on_a_card(stream) || projects,
        "on a GPU, Paddle's dropout between recurrent layers is cuDNN's or MIOpen's, which cannot "
        "be matched. Set it to 0, or use pr.seed(seed, 'paddle_cpu')");
    // Paddle draws one time-first mask for all gaps. With a projection it draws one for each gap,
    // in the input's layout.
    has_one_mask_ = is_paddle && !projects;
    const bool draws_batch_first =
        stack::is_per_sample() || (is_paddle && projects && is_batch_first);
    transposes_ = !is_packed && draws_batch_first != is_batch_first;
  }

  at::Tensor operator()(const at::Tensor& output) {
    const Hinting hinting({AxisHint::kBatchFirst});
    const at::Tensor x = transposes_ ? output.transpose(0, 1) : output;
    if (has_one_mask_ && !factors_.defined()) factors_ = at::dropout(at::ones_like(x), p_, true);
    const at::Tensor dropped = has_one_mask_ ? x.mul(factors_) : at::dropout(x, p_, true);
    return transposes_ ? dropped.transpose(0, 1) : dropped;
  }

 private:
  double p_;
  bool has_one_mask_, transposes_;
  at::Tensor factors_;
};

// cuDNN keeps all layers' weights in one buffer, followed by room for their biases. Given the first
// layer alone, torch would take the start of that buffer for a whole one, and so read the second
// layer's weights as biases. Copies make it lay out a new buffer, with zeros there.
std::vector<at::Tensor> apart_from_later_layers(at::TensorList weights, bool has_biases) {
  std::vector<at::Tensor> own = weights.vec();
  for (at::Tensor& weight : own) {
    if (!has_biases && weight.is_cuda()) weight = weight.clone();
  }
  return own;
}

void layer_by_layer(Routed& call) {
  const bool is_packed = call.op.operator_name().overload_name == "data";
  const int first = is_packed ? 2 : 1;
  const auto given = call.arguments.slice(first);
  const int64_t layers = given[kLayers].toInt();
  const double p = given[kRate].toDouble();
  if (!given[kTraining].toBool() || !(p > 0) || layers < 2) return;
  const bool is_lstm = given[kHidden].isTensorList();
  const std::vector<at::Tensor> weights = given[kWeights].toTensorVector();
  const std::vector<at::Tensor> hidden =
      is_lstm ? given[kHidden].toTensorVector() : std::vector{given[kHidden].toTensor()};
  const int64_t directions = 1 + given[kBidirectional].toBool();
  const auto is_stacked = [&](const at::Tensor& state) {
    return state.dim() == 3 && state.sym_size(0) == layers * directions;
  };
  if (weights.size() % layers != 0 || hidden.size() != 1u + is_lstm) return;  // torch refuses it.
  if (!std::ranges::all_of(hidden, is_stacked)) return;
  const bool projects = hidden.front().sym_size(2) != hidden.back().sym_size(2);
  GapDropout drop(call, p, is_packed, !is_packed && given[kBatchFirst].toBool(), projects);

  // cuDNN would ask for flatten_parameters(), since one layer's weights are not all of a buffer.
  WarningWatch muted("single contiguous chunk");
  const size_t weights_each = weights.size() / layers;
  at::Tensor x = call.tensor(0);
  std::vector<std::vector<at::Tensor>> last_states(hidden.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::vector<at::Tensor> states;
    for (const at::Tensor& all : hidden)
      states.push_back(all.narrow(0, layer * directions, directions));
    torch::jit::Stack stack = call.arguments.vec();
    stack[0] = layer == 0 ? x : drop(x);
    stack[first + kHidden] = is_lstm ? c10::IValue(states) : states[0];
    stack[first + kWeights] =
        apart_from_later_layers(at::TensorList(weights).slice(layer * weights_each, weights_each),
                                given[kHasBiases].toBool());
    stack[first + kLayers] = 1;
    stack[first + kRate] = 0.0;
    call.op.callBoxed(stack);
    x = stack[0].toTensor();
    for (size_t i = 0; i < hidden.size(); ++i) last_states[i].push_back(stack[1 + i].toTensor());
  }
  call.results = {x};
  for (const auto& states : last_states) call.results.push_back(at::cat(states));
}

}  // namespace

std::vector<Route> recurrent_layers() {
  std::vector<Route> routes;
  for (const char* name : {"lstm", "gru", "rnn_tanh", "rnn_relu"}) {
    routes.push_back({name, {"input", "data"}, layer_by_layer});
  }
  return routes;
}

}  // namespace paddle_rng::ops::routes
