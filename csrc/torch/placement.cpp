#include "torch/placement.h"

#include <ATen/ExpandUtils.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

namespace paddle_rng::ops {
namespace {

// The pitch that an axis has if its index is a coordinate. The two parts of a complex value are
// neighbours in the logical index.
uint64_t plain_pitch(const Request& request, int64_t axis) {
  const int64_t later = std::ssize(request.shape) - 1 - axis - request.is_complex;
  return later == 0 && request.is_complex ? 2 : pitch_of(later);
}

// The indices that the region has along an axis, laid out to broadcast to the output.
at::Tensor indices_along(const Request& request, int64_t axis, at::TensorOptions options) {
  const Slice slice = request.slice_of(axis);
  const int64_t start = slice.start.expect_int(), count = slice.count.expect_int();
  const int64_t step = count > 1 ? slice.step.expect_int() : 1;
  c10::DimVector sizes(request.shape.size(), 1);
  sizes[axis] = count;
  return at::arange(start, start + count * step, step, options).view(sizes);
}

void add_term(at::Tensor& sum, const at::Tensor& term, uint64_t factor) {
  if (factor == 0) return;
  const at::Tensor product = factor == 1 ? term : term.mul(int64_t(factor));
  sum = sum.defined() ? sum.add(product) : product;
}

}  // namespace

uint64_t pitch_of(int64_t later_coordinates) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t pitch = later_coordinates > 0 ? kPitchUnit : 1;
  for (int64_t i = 0; i < later_coordinates; ++i) pitch *= kGoldenRatio;
  return pitch;
}

SampleTables tables_of(const Placement& placement, const Request& request, bool is_whole_index) {
  const int64_t rank = request.shape.size();
  const auto options = placement.keys.options();
  const at::Tensor zero = at::zeros(c10::DimVector(rank, 1), options);
  at::Tensor entry, shift_entry, units, shifts;
  const auto add_to_index = [&](const at::Tensor& term, uint64_t pitch) {
    pitch % kPitchUnit == 0 ? add_term(units, term, pitch / kPitchUnit)
                            : add_term(shifts, term, pitch);
  };
  const auto add_steps = [&](const at::Tensor& index, const Placement::Steps& steps) {
    add_term(entry, index, steps.keys / 3);
    add_term(shift_entry, index, steps.shifts / 3);
    add_to_index(index, steps.index);
  };
  for (int64_t axis = 0; axis < rank - is_whole_index; ++axis) {
    const uint64_t plain = is_whole_index ? 0 : plain_pitch(request, axis);
    const bool is_split = axis == 0 && placement.inner > 1;
    Placement::Steps steps = placement.steps[axis == 0 && !is_split ? 0 : axis + 1];
    if (!is_split && steps.keys == 0 && steps.shifts == 0 && steps.index == plain) continue;
    const at::Tensor index = indices_along(request, axis, options);
    if (is_split) {
      add_steps(index.div(placement.inner, "trunc"), placement.steps[0]);
      add_steps(index.remainder(placement.inner), steps);
      steps = {};
    }
    steps.index -= plain;
    add_steps(index, steps);
  }
  const auto or_zero = [&](const at::Tensor& sum) { return sum.defined() ? sum : zero; };
  const auto look_up = [&](const at::Tensor& entries) {
    c10::DimVector sizes(or_zero(entries).sizes());
    sizes.push_back(3);
    return placement.keys.index_select(0, or_zero(entries).flatten()).view(sizes);
  };
  const at::Tensor found = look_up(entry);
  add_to_index(found.select(-1, 2), placement.key_shift_pitch);
  if (placement.shifts.defined())
    add_term(shifts, look_up(shift_entry).select(-1, 2), placement.shift_pitch);
  c10::DimVector sizes = at::infer_size_dimvector(or_zero(entry).sizes(), or_zero(units).sizes());
  const at::Tensor last_words = or_zero(units).expand(sizes).unsqueeze(-1);
  sizes.push_back(2);
  return {at::cat({found.narrow(-1, 0, 2).expand(sizes), last_words}, -1), shifts};
}

Placement placement_of(const SampleTables& tables, const Request& request) {
  Placement placement = {tables.rows, tables.shifts, kPitchUnit, 1};
  for (int64_t axis = 0; axis < std::ssize(request.shape); ++axis) {
    const auto step_in = [&](const at::Tensor& table) {
      return table.defined() && table.size(axis) > 1 ? table.stride(axis) : 0;
    };
    placement.steps.push_back(
        {step_in(tables.rows), step_in(tables.shifts), plain_pitch(request, axis)});
    if (axis == 0) placement.steps.emplace_back();
  }
  return placement;
}

Placement with_index_in_keys(const Placement& placement, const Request& request) {
  const at::Tensor rows = tables_of(placement, request, /*is_whole_index=*/true).rows;
  rows.select(-1, 0).bitwise_xor_(rows.select(-1, 2).mul(int64_t{kPitchUnit}));
  Placement keyed = placement_of({rows}, request);
  keyed.key_shift_pitch = 0;
  for (Placement::Steps& steps : keyed.steps) steps.index = steps.index == 1;
  return keyed;
}

void check_tables(const SampleTables& tables, const Request& request, c10::Device device) {
  const auto check = [&](const at::Tensor& table, c10::SymIntArrayRef shape) {
    check_strided("a table of samples", table);
    TORCH_CHECK_VALUE(table.scalar_type() == at::kLong && is_on(table, device) &&
                          table.dim() == std::ssize(shape) &&
                          at::is_expandable_to(table.sym_sizes(), shape),
                      "a table of shape ", table.sym_sizes(), " does not fit a draw of ", shape);
  };
  c10::SymDimVector shape = request.output_shape();
  if (tables.shifts.defined()) check(tables.shifts, shape);
  shape.push_back(3);
  TORCH_CHECK_VALUE(tables.rows.defined() && request.distribution != &kRandperm &&
                        request.distribution != &kNextKey,
                    "this draw cannot take those tables of samples");
  check(tables.rows, shape);
  TORCH_CHECK_VALUE(tables.rows.sym_size(-1) == 3 && tables.rows.sym_stride(-1) == 1,
                    "a row's three words must lie side by side");
}

}  // namespace paddle_rng::ops
