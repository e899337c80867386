// From a distribution D and its sampler to a launch. `device` is an OnCpu or an OnCuda.
//
// With parameters that are arrays, an element gets what the scalar form would give it at its index,
// were its own parameters the scalars.
#pragma once

#include <utility>

#include "core/launch/sampler.h"
#include "core/math/rounding.h"
#include "core/portable/spec.h"

namespace paddle_rng::portable {

// T is float or double. If it has scalar parameters, its constructor takes the dtype and those.
template <class T, int kWords = 1, int kValues = 1>
using RealSampler = Sampler<T, math::BitsOf<T>, kWords, kValues>;

template <class D>
inline constexpr int kParameterCount = D::kSpec.parameter_count();

// function(values[0], values[1], ...)
CALLS_EITHER_SIDE template <class Function, class T, int... kIndex>
HOST_DEVICE auto spread(const Function& function, const T* values,
                        std::integer_sequence<int, kIndex...>) {
  return function(values[kIndex]...);
}

CALLS_EITHER_SIDE template <int kCount, class Function, class T>
HOST_DEVICE auto spread(const Function& function, const T* values) {
  return spread(function, values, std::make_integer_sequence<int, kCount>{});
}

// Gathers the conditions of a check, with no branch.
struct Verdict {
  bool holds = true;
  HOST_DEVICE void operator()(bool condition, const char*) { holds &= condition; }
};

// The base of each distribution, whose own checks hide these. By the result Nothing, check_elements
// sees that there is no check, and skips its pass over the parameters.
struct Unchecked {
  struct Nothing {};
  static HOST_DEVICE Nothing check(const auto&...) { return {}; }
  static HOST_DEVICE void check_portable(const auto&...) {}
};

template <class D, class T>
HOST_DEVICE bool accepts(Dtype dtype, const T* parameters) {
  Verdict verdict;
  const auto check = [&](auto... each) {
    D::check(verdict, dtype, each...);
    D::check_portable(verdict, dtype, each...);
  };
  spread<kParameterCount<D>>(check, parameters);
  return verdict.holds;
}

// What an element with bad parameters gets, since a kernel cannot raise an error.
template <class Value>
HOST_DEVICE Value no_value() {
  if constexpr (std::is_floating_point_v<Value>) {
    return Value(NAN);
  } else {
    return std::is_signed_v<Value> ? -1 : 0;
  }
}

// Makes an S for each element. What the elements of a sample share, the compiler computes once.
template <class D, class S, bool kIsChecked>
struct PerElement : Sampler<typename S::Value, typename S::Word, S::kWords, S::kValues> {
  using Parameter = typename S::Parameter;
  using Value = typename S::Value;
  static constexpr int kParameters = kParameterCount<D>;
  Dtype dtype;

  HOST_DEVICE Value operator()(const Parameter* parameters, const typename S::Word* words,
                               int which) const {
    Value values[S::kValues];
    spread<kParameters>([&](auto... each) { S(dtype, each...)(words, values); }, parameters);
    return kIsChecked || accepts<D>(dtype, parameters) ? values[which] : no_value<Value>();
  }
};

// For a sampler that does not reject. If it reads an input, its other parameters are scalars.
template <class D, class S, class Device>
void in_groups(const Device& device) {
  constexpr int kScalars = kParameterCount<D> - S::kReadsInput;
  const Draw& draw = device.draw;
  if constexpr (!S::kReadsInput && kScalars > 0) {
    if (draw.has_array_parameters())
      return device.varying_groups(PerElement<D, S, Device::kChecksFirst>{{}, draw.dtype()});
  }
  if constexpr (kScalars == 0) {
    device.groups(S());
  } else {
    const auto make = [&](auto... scalars) { return S(draw.dtype(), scalars...); };
    device.groups(spread<kScalars>(make, draw.scalars.real + S::kReadsInput));
  }
}

template <class D, template <class> class S>
void in_groups(const auto& device) {
  visit_working(device.draw.dtype(), [&]<class T>(T) { in_groups<D, S<T>>(device); });
}

template <class D, class ValueType, class ParameterType>
struct ByMethod {
  using Value = ValueType;
  using Parameter = ParameterType;
  static constexpr int kParameters = kParameterCount<D>;
  Dtype dtype;

  HOST_DEVICE Value operator()(const Parameter* parameters, const Bits& bits, int64_t index) const {
    Value value = no_value<Value>();
    const auto use = [&](const auto& sampler) { value = value_at(sampler, bits, index); };
    const auto choose = [&](auto... each) { D::template choose<Value>(use, dtype, each...); };
    if (accepts<D>(dtype, parameters)) spread<kParameters>(choose, parameters);
    return value;
  }
};

// For a distribution whose parameters decide the sampler, and with that the words of an element.
// D has `choose<Value>(use, dtype, parameters...)`, which calls use(sampler).
template <class D, class Value, class Parameter>
void in_groups_by_method(const auto& device, const Parameter* scalars) {
  const Draw& draw = device.draw;
  if (draw.has_array_parameters())
    return device.elements(ByMethod<D, Value, Parameter>{draw.dtype()});
  const auto use = [&](const auto& sampler) { device.groups(sampler); };
  const auto choose = [&](auto... each) { D::template choose<Value>(use, draw.dtype(), each...); };
  spread<kParameterCount<D>>(choose, scalars);
}

// For a staged sampler, whose inputs are D's parameters.
template <class D, class S>
void in_stages(const auto& device) {
  visit_working(device.draw.dtype(), [&]<class T>(T) { device.template staged<D, S, T>(); });
}

template <class D, template <class> class S>
void in_stages(const auto& device) {
  visit_working(device.draw.dtype(), [&]<class T>(T) { device.template staged<D, S<T>, T>(); });
}

}  // namespace paddle_rng::portable
