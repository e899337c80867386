#include "torch/private_api/linear_map.h"

#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

namespace paddle_rng::ops {
namespace {

using torch::autograd::variable_list;

class LinearNode : public torch::autograd::Node {
 public:
  explicit LinearNode(const LinearMap& map)
      : name_(map.node_name),
        apply_(map.apply),
        saved_(map.saved, /*is_output=*/false),
        p_(map.p) {}

  std::string name() const override { return name_; }

  variable_list apply(variable_list&& gradients) override {
    const std::lock_guard lock(mutex_);
    return {gradients[0].defined() ? apply_(gradients[0], saved_.unpack(), p_) : at::Tensor()};
  }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    saved_.reset_data();
  }

 private:
  const char* name_;
  decltype(LinearMap::apply) apply_;
  torch::autograd::SavedVariable saved_;
  double p_;
};

// Nodes are held by shared_ptr in torch 2.11, and by intrusive_ptr in 2.13.
template <class Node>
auto make_node(const LinearMap& map) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Node>) {
    return c10::make_intrusive<Node>(map);
  } else {
    return std::shared_ptr<Node>(new Node(map), [](auto* node) { deleteNode(node); });
  }
}

}  // namespace

at::Tensor with_derivative(at::Tensor result, const at::Tensor& x, const LinearMap& map) {
  if (torch::autograd::compute_requires_grad(x)) {
    const auto node = make_node<LinearNode>(map);
    node->set_next_edges(torch::autograd::collect_next_edges(x));
    torch::autograd::set_history(result, node);
  }
  if (const at::Tensor& tangent = x._fw_grad(0); tangent.defined()) {
    result._set_fw_grad(map.apply(tangent, map.saved, map.p), 0, /*is_inplace_op=*/false);
  }
  return result;
}

}  // namespace paddle_rng::ops
