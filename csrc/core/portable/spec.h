// What a header in core/distributions says of its distribution. Checks, schemas and tracing follow
// from that. The header `log_normal.h` defines `struct LogNormal : Unchecked`, which has:
//
//   kSpec
//   check(require, dtype, parameters...)           optional; calls require(condition, message)
//   check_portable(require, dtype, parameters...)  the same, for what Paddle's streams let pass
//   launch(device)                                 calls one of the functions in layouts.h
//
// A message names a value as {mean} or {dtype}. It must name each parameter that its condition
// uses.
#pragma once

#include <optional>

#include "core/launch/draw.h"
#include "core/paddle/draw.h"
#include "core/portable/bits.h"

namespace paddle_rng::portable {

struct Parameter {
  enum Kind {
    kReal,     // A number, or a tensor that broadcasts.
    kInteger,  // Likewise. There are two: the least value and the greatest.
    kInput,    // A tensor of the output's shape.
    kRows,     // A floating tensor with one more axis, whose length and stride become the integers.
  };

  const char* name = nullptr;
  std::optional<double> fallback;  // Its default.
  Kind kind = kReal;
  double complex_factor = 1;  // Each part of a complex value takes the parameter times this.

  constexpr bool is_tensor() const { return kind == kInput || kind == kRows; }
};

// How a result depends on tensor parameters. torch/dispatch/derivatives.cpp has the formulas.
enum class Derivative {
  kNone,           // It has no gradient, as with torch's own operator.
  kRefused,        // A parameter that requires one is an error.
  kLocationScale,  // The first plus the second times the draw with default parameters.
  kBounds,         // That draw says how far it lies from the first to the second.
  kRate,           // That draw over the parameter.
  kLogLocationScale,
  kIdentity,
  kGamma,  // These two are implicit (Figurnov, Mohamed and Mnih, 2018).
  kBeta,
};

struct Spec {
  const char* name;  // Exported programs store it.
  Domain domain;
  Parameter parameters[kMaxParameters] = {};
  DtypeSet dtypes = kFloating;
  std::optional<Dtype> input_dtype;  // Unless it is the output's.
  bool takes_complex = false;
  bool has_rows = false;  // Its last axis is one sample, which a batch of keys may not cut.
  Derivative derivative = Derivative::kNone;
  paddle::Distribution paddle = paddle::Distribution::kNone;

  // The public operators to make from this. Any other is written in torch/operators.
  const char* function = nullptr;  // It takes a shape, unless its parameters are inputs.
  const char* like = nullptr;      // It takes a tensor's shape, dtype, device and layout.
  const char* fill = nullptr;      // It overwrites a tensor.

  const char* original = nullptr;  // The name of the distribution that it is a variant of.

  // For messages and records.
  constexpr const char* public_name() const { return original ? original : name; }
  constexpr int parameter_count() const {
    int count = 0;
    while (count < kMaxParameters && parameters[count].name) ++count;
    return count;
  }
  constexpr bool reads_input() const { return parameters[0].kind == Parameter::kInput; }
  constexpr bool takes_integers() const { return parameters[0].kind == Parameter::kInteger; }
};

}  // namespace paddle_rng::portable
