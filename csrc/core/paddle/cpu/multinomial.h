// How Paddle's CPU multinomial turns points in [0, 1) into classes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>

namespace paddle_rng::paddle::cpu_stream {

// Rounding can leave `ends` out of order, so the way of searching is part of the numbers.
template <class T>
int64_t bisect(std::span<T> ends, T point) {
  int64_t low = 0, high = ends.size();
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    ends[middle] < point ? low = middle + 1 : high = middle;
  }
  return low;
}

// Takes a class's share away from the running sums. That is inexact, so it can come up again.
template <class T>
void remove_class(std::span<T> ends, int64_t chosen) {
  const T share = ends[chosen] - (chosen > 0 ? ends[chosen - 1] : 0);
  const T rest = 1.0 - share;
  for (int64_t i = 0; i < std::ssize(ends); ++i)
    ends[i] = (ends[i] - (i < chosen ? 0 : share)) / rest;
}

// For one row. It overwrites the weights.
template <class T>
void choose_classes(std::span<T> weights, std::span<const T> points, bool replaces,
                    int64_t* classes) {
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  const std::span<T> ends = weights;
  const T total = ends.back();
  for (T& end : ends) end /= total;
  for (size_t i = 0; i < points.size(); ++i) {
    if (i > 0 && !replaces) remove_class(ends, classes[i - 1]);
    ends.back() = 1;
    classes[i] = bisect(ends, points[i]);
  }
}

}  // namespace paddle_rng::paddle::cpu_stream
