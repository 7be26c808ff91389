// The end of a running softmax, whose logarithms are to base 2.
#pragma once

#include <limits>
#include <numbers>

#include "tilewright/tilewright.h"

namespace tilewright::kernels {

constexpr float no_score = -std::numeric_limits<float>::infinity();
/// Where the running maximum starts. It is finite, since a row may see no key at all.
constexpr float lowest_score = std::numeric_limits<float>::lowest();

/// The running maximum after a step. It is left behind by up to 8, so that the sums seldom need correcting.
inline Tile raised(const Tile& largest, const Tile& of_step) {
  return select(of_step > largest + 8, of_step, largest);
}

/// With no weight at all, a mean is zero.
inline Tile reciprocal(const Tile& total) { return select(total == 0, 0, 1 / total); }

/// A sink is one more score, whose value is zero.
inline void add_sink(const Tile& sink, Tile& largest, Tile& total, Tile& acc) {
  const Tile score = sink * std::numbers::log2e, new_largest = maximum(largest, score);
  const Tile correction = exp2(largest - new_largest);
  largest = new_largest;
  total = total * correction + exp2(score - new_largest);
  acc *= correction;
}

/// To base e.
inline Tile log_sum_exp(const Tile& largest, const Tile& total) {
  return (largest + log2(total)) * std::numbers::ln2;
}

}  // namespace tilewright::kernels
