#include "torch/attention/attention.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/empty_permuted.h>
#include <c10/core/DeviceGuard.h>

#include "core/function_ref.h"
#include "core/samplers/packed_mask.h"
#include "core/with_cuda.h"
#include "torch/attention/triton.h"
#include "torch/placement.h"

namespace paddle_rng::ops::attention {
namespace {

using portable::kMaskBlock;
using portable::MaskWindow;
using triton::Argument;

constexpr int kWidestHead = 256, kLongest = 1 << 29, kBiasPack = 8;

// A mask grows with the square of the length. It is saved for backward while the queries or the
// keys number at most this. It then has up to 4 times the bytes of a 16-bit query that is at least
// 32 wide, or twice if it is causal. Beyond that, each pass draws it again in parts half as large.
c10::SymInt longest_saved(const at::Tensor& query) { return query.sym_size(3).max(32) * 64; }

// Under a causal mask no query sees the keys beyond the last query.
c10::SymInt seen_keys(const at::Tensor& query, const at::Tensor& key, bool is_causal) {
  return is_causal ? key.sym_size(2).min(query.sym_size(2)) : key.sym_size(2);
}

c10::SymInt blocks_for(const c10::SymInt& tokens) { return (tokens + kMaskBlock - 1) / kMaskBlock; }

int64_t in_whole_blocks(int64_t tokens) { return blocks_for(tokens).expect_int() * kMaskBlock; }

// A mask that is not saved gets one block. A branch on a size would be a guard in a compiled graph.
c10::SymInt words_of_saved_mask(const at::Tensor& query, const at::Tensor& key, bool is_causal) {
  const c10::SymInt across = blocks_for(seen_keys(query, key, is_causal));
  const c10::SymInt of_head = portable::blocks_in_rows<c10::SymInt>(blocks_for(query.sym_size(2)),
                                                                    is_causal ? across : 0, across);
  const c10::SymInt is_saved = (longest_saved(query) / seen_keys(query, key, true)).min(1);
  const c10::SymInt blocks = query.sym_size(0) * query.sym_size(1) * of_head * is_saved;
  return (blocks + 1) * portable::kWordsInMaskBlock;
}

c10::SymDimVector shape_of_totals(const at::Tensor& query) {
  return {query.sym_size(0), query.sym_size(1), 2, blocks_for(query.sym_size(2)) * kMaskBlock};
}

// The tensor broadcasts to four axes. An axis of size 1 gets the stride 0.
int64_t stride_of(const at::Tensor& tensor, int axis) {
  const int own = axis - (4 - tensor.dim());
  return own >= 0 && tensor.size(own) > 1 ? tensor.stride(own) : 0;
}

triton::Parameter with_strides(const at::Tensor& tensor) {
  triton::Parameter parameter;
  if (!tensor.defined()) return parameter;
  parameter.push_back(tensor);
  for (int axis = 0; axis < 4; ++axis) {
    parameter.push_back(Argument::stride(stride_of(tensor, axis), /*is_in_tile=*/axis >= 2));
  }
  return parameter;
}

bool has_packed_rows(const at::Tensor& tensor) {
  const auto is_whole_packs = [&](int axis) { return stride_of(tensor, axis) % kBiasPack == 0; };
  return Argument(tensor).is_aligned && tensor.stride(-1) == 1 &&
         std::ranges::all_of(std::array{0, 1, 2}, is_whole_packs);
}

// One call's kernels, and the mask that they read.
class Launches {
 public:
  Launches(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
           MaybeTensor bias, const at::Tensor& keys, MaybeTensor samples, MaybeTensor shifts,
           double p, bool is_causal, double scale, const at::Tensor& saved_mask)
      : batches(query.size(0)),
        heads(query.size(1)),
        queries(query.size(2)),
        length(seen_keys(query, key, is_causal).expect_int()),
        is_saved(saved_mask.numel() > portable::kWordsInMaskBlock),
        is_whole_(is_saved),
        guard_(query.device()),
        inputs_{query, key, value},
        key_(keys.contiguous()),
        words_(saved_mask),
        gain_(1 / (1 - p)),
        scale_(scale) {
    if (bias) inputs_[3] = as_bias(unexpanded(*bias), query.scalar_type());
    const uint64_t all_keys = key.size(2);
    mask_.emplace(
        portable::PackedMask{.window = {0, queries, 0, length, is_causal},
                             .heads = heads,
                             .first_head = 0,
                             .end_head = batches * heads,
                             .is_causal = is_causal,
                             .keeps = portable::Keep(p),
                             .key = static_cast<const portable::Key*>(key_.const_data_ptr()),
                             .batch_pitch = samples ? pitch_of(3) : heads * queries * all_keys,
                             .head_pitch = samples ? pitch_of(2) : queries * all_keys,
                             .query_pitch = samples ? pitch_of(1) : all_keys,
                             .queries = table_of(samples, 2),
                             .keys = table_of(shifts, 3),
                             .shift_unit = kPitchUnit});
  }

  const int64_t batches, heads;
  const int queries, length;
  const bool is_saved;

  void draw_mask() {
    mask_->words = static_cast<uint32_t*>(words_.mutable_data_ptr());
    if (words_.is_cpu()) return portable::draw_mask_on_cpu(*mask_);
    if constexpr (kWithCuda) portable::draw_mask_on_cuda(*mask_);
  }

  // Calls body(count) for so many heads at a time, counted over the batch. If `may_split`, they are
  // few enough for their whole masks to be in hand.
  void for_each_heads(bool may_split, FunctionRef<void(int64_t)> body) {
    const int64_t all = batches * heads;
    if (is_saved) return body(all);
    const int64_t room =
        all * (strip() / kMaskBlock) * blocks_for(std::max(queries, length)).expect_int();
    words_ = words_.new_empty({(room + 1) * portable::kWordsInMaskBlock});
    const int64_t step = room / mask_->window.blocks() / group() * group();
    is_whole_ = may_split && step > 0;
    if (!is_whole_) return body(all);
    for (int64_t first = 0; first < all; first += step) {
      mask_->first_head = first;
      mask_->end_head = std::min(all, first + step);
      draw_mask();
      body(mask_->end_head - first);
    }
  }

  // Inside that, calls body(count) with a mask for so many of the queries, or else of the keys.
  void for_each_strip(bool of_keys, FunctionRef<void(int64_t)> body) {
    const int all = of_keys ? length : queries;
    if (is_whole_) return body(all);
    for (int first = 0; first < all; first += strip()) {
      const int count = std::min(strip(), all - first);
      const int top = of_keys && !mask_->is_causal ? 0 : first;
      const int seen = mask_->is_causal ? std::min(length, first + count) : length;
      mask_->window =
          of_keys ? MaskWindow{top, queries - top, first, count} : MaskWindow{top, count, 0, seen};
      draw_mask();
      body(count);
    }
  }

  int64_t group() const { return heads / inputs_[1].size(1); }

  // `walked` are the tensors that the kernel's loop reads, and `own` its last parameters.
  void run(const char* name, triton::Extents extents, c10::ArrayRef<at::Tensor> walked,
           std::initializer_list<triton::Parameter> own) const {
    const MaskWindow& window = mask_->window;
    c10::SmallVector<triton::Parameter, 13> parameters;
    for (const at::Tensor& input : inputs_) parameters.push_back(with_strides(input));
    parameters.append({{words_, window.top, window.height, window.left, window.width,
                        window.short_rows(), window.blocks(), mask_->first_head},
                       {heads, Argument::often_one(group()), queries, length},
                       {scale_},
                       {gain_}});
    parameters.append(own);
    const at::Tensor& query = inputs_[0];
    const bool is_half = query.element_size() == 2;
    const bool folds_top = is_half && !inputs_[3].defined() && float(scale_) > 0;
    // A short loop does not repay the making of a descriptor.
    const auto can_be_described = [](const at::Tensor& each) {
      return each.size(2) >= kShortestDescribed && each.stride(2) > 0 && has_packed_rows(each);
    };
    const bool has_descriptors = !walked.empty() && std::ranges::all_of(walked, can_be_described);
    triton::launch(name, parameters, {query.size(3), mask_->is_causal, folds_top, has_descriptors},
                   extents);
  }

 private:
  static constexpr int kShortestDescribed = 128;

  // How many queries or keys get a mask at a time: a whole number of any kernel's tiles.
  int strip() const { return longest_saved(inputs_[0]).expect_int() / 2 / 128 * 128; }

  static portable::PackedMask::Table table_of(MaybeTensor table, int token_axis) {
    if (!table) return {};
    const auto stride = [&](int axis) { return table->size(axis) > 1 ? table->stride(axis) : 0; };
    return {static_cast<const uint64_t*>(table->const_data_ptr()), stride(0), stride(token_axis),
            table->size(token_axis)};
  }

  bool is_whole_;  // Whether the mask in hand has all the queries and keys of its heads.
  const c10::DeviceGuard guard_;
  std::array<at::Tensor, 4> inputs_;
  const at::Tensor key_;
  at::Tensor words_;
  std::optional<portable::PackedMask> mask_;
  const double gain_, scale_;
};

// How the bias's gradient is summed. A program sums over the heads that share its part of the bias,
// and over as many such samples as leave enough programs. `sums` still has the other axes.
struct BiasSums {
  BiasSums(const Launches& call, const at::Tensor& bias, int64_t keys) {
    constexpr int64_t kEnoughPrograms = 512;
    const auto is_shared = [&](int axis) {
      return bias.dim() < 4 - axis || bias.size(axis - 4) == 1;
    };
    heads_each = is_shared(1) ? call.heads : 1;
    const int64_t tiles = (blocks_for(call.queries) * blocks_for(call.length)).expect_int();
    const int64_t wanted = math::ceil_div(kEnoughPrograms, tiles * call.heads / heads_each);
    batches_each = is_shared(0) ? math::ceil_div(call.batches, wanted) : 1;
    const std::array shape = {math::ceil_div(call.batches, batches_each), call.heads / heads_each,
                              int64_t{call.queries}, keys};
    const bool is_final = c10::multiply_integers(shape) == bias.numel();
    sums = bias.new_empty(shape, is_final ? bias.scalar_type() : at::kFloat);
    if (call.length < keys) sums.zero_();
  }

  int64_t batches_each, heads_each;
  at::Tensor sums;
};

void check_inputs(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                  MaybeTensor bias, const at::Tensor& keys, MaybeTensor samples, MaybeTensor shifts,
                  double p) {
  TORCH_CHECK_VALUE(fits_kernels(query, key, value, bias) && p > 0 && p < 1 &&
                        (!bias || bias->is_floating_point()),
                    "the attention kernels cannot take these arguments");
  const auto check_words = [&](MaybeTensor words, c10::SymIntArrayRef shape) {
    TORCH_CHECK_VALUE(
        !words ||
            (words->scalar_type() == at::kLong && words->device() == query.device() &&
             words->dim() == std::ssize(shape) && at::is_expandable_to(words->sym_sizes(), shape)),
        "attention's key or tables do not fit it");
  };
  check_words(keys, {2});
  check_words(samples, {query.sym_size(0), 1, query.sym_size(2), 1, 3});
  check_words(shifts, {query.sym_size(0), 1, 1, key.sym_size(2)});
  TORCH_CHECK_VALUE(keys.sym_size(0) == 2 &&
                        (!samples || (samples->sym_size(4) == 3 && samples->sym_stride(4) == 1)),
                    "attention's key or tables do not fit it");
}

}  // namespace

bool has_usual_shapes(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                      MaybeTensor mask) {
  if (query.dim() != 4 || key.dim() != 4 || value.dim() != 4) return false;
  const c10::SymIntArrayRef queries = query.sym_sizes(), keys = key.sym_sizes();
  return keys[0] == queries[0] && keys[1] > 0 && queries[1] % keys[1] == 0 &&
         keys[3] == queries[3] && value.sym_sizes().slice(0, 3).equals(keys.slice(0, 3)) &&
         (!mask ||
          (mask->device() == query.device() && mask->dim() >= 2 &&
           at::is_expandable_to(mask->sym_sizes(), {queries[0], queries[1], queries[2], keys[2]})));
}

bool fits_kernels(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                  MaybeTensor mask) {
  const at::ScalarType dtype = query.scalar_type();
  const auto is_alike = [&](const at::Tensor& each) {
    return each.scalar_type() == dtype && each.device() == query.device() &&
           each.layout() == at::kStrided && each.sym_numel() > 0;
  };
  return (dtype == at::kHalf || dtype == at::kBFloat16 || dtype == at::kFloat) && is_alike(query) &&
         is_alike(key) && is_alike(value) && has_usual_shapes(query, key, value, mask) &&
         value.sym_size(3) == query.sym_size(3) && query.sym_size(3) <= kWidestHead &&
         query.sym_size(2).max(key.sym_size(2)).maybe_as_int().value_or(0) <= kLongest;
}

at::Tensor unexpanded(const at::Tensor& bias) {
  at::Tensor own = bias;
  for (int axis = 0; axis < bias.dim(); ++axis) {
    if (bias.sym_stride(axis).maybe_as_int() == 0) own = own.narrow(axis, 0, 1);
  }
  return own;
}

at::Tensor as_bias(const at::Tensor& mask, at::ScalarType dtype) {
  const int64_t length = mask.size(-1), padding = length > 1 ? -length & (kBiasPack - 1) : 0;
  int64_t end = mask.storage_offset() + 1 + padding;
  for (int axis = 0; axis < mask.dim(); ++axis) end += (mask.size(axis) - 1) * mask.stride(axis);
  const bool has_room = end * mask.element_size() <= int64_t(mask.storage().nbytes());
  if (mask.is_floating_point() && (length == 1 || (has_packed_rows(mask) && has_room))) return mask;
  c10::DimVector shape(mask.sizes());
  shape.back() += padding;
  at::Tensor bias =
      mask.new_full(shape, -INFINITY, mask.is_floating_point() ? mask.scalar_type() : dtype);
  if (padding > 0) bias = bias.narrow(-1, 0, length);
  return mask.is_floating_point() ? bias.copy_(mask) : bias.masked_fill_(mask, 0);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> forward(const at::Tensor& query,
                                                       const at::Tensor& key,
                                                       const at::Tensor& value, MaybeTensor bias,
                                                       const at::Tensor& keys, MaybeTensor samples,
                                                       MaybeTensor shifts, double p, bool is_causal,
                                                       double scale, c10::IntArrayRef layout) {
  check_inputs(query, key, value, bias, keys, samples, shifts, p);
  const at::TensorOptions options = query.options();
  const at::Tensor output = at::empty_permuted_symint(query.sym_sizes(), layout, options);
  const at::Tensor totals = at::empty_symint(shape_of_totals(query), options.dtype(at::kFloat));
  const at::Tensor mask =
      at::empty_symint({words_of_saved_mask(query, key, is_causal)}, options.dtype(at::kInt));
  if (query.is_meta()) return {output, totals, mask};
  Launches call(query, key, value, bias, keys, samples, shifts, p, is_causal, scale, mask);
  call.is_saved ? call.draw_mask() : void(mask.zero_());
  call.for_each_heads(/*may_split=*/true, [&](int64_t heads) {
    call.for_each_strip(/*of_keys=*/false, [&](int64_t rows) {
      call.run("attend", {heads, in_whole_blocks(rows), 1}, {key, value},
               {{totals}, with_strides(output)});
    });
  });
  return {output, totals, mask};
}

Gradients backward(const at::Tensor& d_output, const at::Tensor& output, const at::Tensor& totals,
                   const at::Tensor& mask, const at::Tensor& query, const at::Tensor& key,
                   const at::Tensor& value, MaybeTensor bias, const at::Tensor& keys,
                   MaybeTensor samples, MaybeTensor shifts, double p, bool is_causal, double scale,
                   bool with_bias) {
  check_inputs(query, key, value, bias, keys, samples, shifts, p);
  TORCH_CHECK_VALUE(bias || !with_bias, "attention has no bias to take the gradient of");
  // torch's efficient kernel lays out gradients as its output, and its other kernels as the inputs.
  const bool is_efficient = query.is_contiguous() && !output.is_contiguous();
  const auto gradient_of = [&](const at::Tensor& x) {
    return is_efficient ? at::empty_permuted_symint(x.sym_sizes(), {0, 2, 1, 3}, x.options())
                        : at::empty_like(x);
  };
  const at::Tensor d_query = gradient_of(query), d_key = gradient_of(key);
  const at::Tensor d_value = gradient_of(value), nothing = at::empty({0}, query.options());
  if (query.is_meta()) {
    return {d_query, d_key, d_value,
            with_bias ? at::empty_symint(bias->sym_sizes(), bias->options()) : nothing};
  }
  const auto is_like = [&](const at::Tensor& x, c10::SymIntArrayRef shape, at::ScalarType dtype) {
    return x.sym_sizes().equals(shape) && x.scalar_type() == dtype && x.device() == query.device();
  };
  TORCH_CHECK_VALUE(is_like(d_output, query.sym_sizes(), query.scalar_type()) &&
                        is_like(output, query.sym_sizes(), query.scalar_type()) &&
                        is_like(totals, shape_of_totals(query), at::kFloat) &&
                        is_like(mask, {words_of_saved_mask(query, key, is_causal)}, at::kInt) &&
                        totals.is_contiguous() && mask.is_contiguous(),
                    "these are not the results of that attention");
  Launches call(query, key, value, bias, keys, samples, shifts, p, is_causal, scale, mask);
  // The gradient of a sum is one number, expanded. The loops would load it element by element.
  const at::Tensor d_o = d_output.stride(3) == 1 ? d_output : d_output.contiguous();
  const at::Tensor pairs = at::empty_like(totals);
  std::optional<BiasSums> of_bias;
  if (with_bias) of_bias.emplace(call, *bias, key.size(2));
  if (call.length < key.size(2)) d_key.zero_(), d_value.zero_();
  call.for_each_heads(/*may_split=*/!with_bias, [&](int64_t heads) {
    call.for_each_strip(/*of_keys=*/false, [&](int64_t rows) {
      call.run("query_gradient", {heads, in_whole_blocks(rows), 1}, {key, value},
               {{totals}, {pairs}, with_strides(d_o), with_strides(output), with_strides(d_query)});
      if (!with_bias) return;
      const auto& [batches_each, heads_each, sums] = *of_bias;
      const triton::Parameter shares = {call.batches, batches_each,
                                        Argument::often_one(heads_each)};
      call.run("bias_gradient", {sums.size(0) * sums.size(1), rows, call.length}, {},
               {{totals}, {pairs}, with_strides(d_o), with_strides(sums), shares});
    });
    call.for_each_strip(/*of_keys=*/true, [&](int64_t count) {
      call.run("key_and_value_gradients", {heads / call.group(), 1, count}, {query, d_o},
               {{totals}, {pairs}, with_strides(d_o), with_strides(d_key), with_strides(d_value)});
    });
  });
  if (!with_bias) return {d_query, d_key, d_value, nothing};
  const at::Tensor& sums = of_bias->sums;
  return {d_query, d_key, d_value,
          sums.numel() == bias->numel() ? sums.view(bias->sizes())
                                        : at::sum_to(sums, bias->sizes()).to(bias->scalar_type())};
}

}  // namespace paddle_rng::ops::attention
