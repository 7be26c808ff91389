// Lesson 2: reductions, broadcasting, and what a load gives past the edge. The softmax of each row.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>

#include "tilewright/tilewright.h"

namespace lessons {
namespace tw = tilewright;

// A tile holds whole rows, so memory is read once and written once.
inline void softmax_kernel(int rows, int width, const tw::View& x, const tw::View& out) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (const auto& [m] : tw::tiles_of({x.extent(0)}, {rows})) {
    // The tile may be wider than a row. Minus infinity there changes neither the maximum nor the sum.
    const tw::Tile values = x.load({m, 0}, {rows, width}, -infinity).to(tw::f32);
    // `keep_axis` leaves a column, which broadcasts back over the rows.
    const tw::Tile powers = tw::exp(values - tw::max(values, 1, tw::keep_axis));
    // Division is exact, and so is slow. Divide once a row, and multiply each element.
    const tw::Tile reciprocal = 1 / tw::sum(powers, 1, tw::keep_axis);
    out.store({m, 0}, (powers * reciprocal).to(out.dtype()));
  }
}

struct SoftmaxKnobs {
  int rows = 1;
  int num_warps = 4;

  /// About 32 elements for each thread: enough loads in flight, and few enough registers.
  static SoftmaxKnobs for_columns(std::int64_t columns) {
    const auto width = static_cast<int>(std::bit_ceil<std::uint64_t>(columns));
    return {std::clamp(4096 / width, 1, 64), std::clamp(width / 1024, 4, 16)};
  }
};

/// x and out are [M, N], of f16, bf16 or f32. Past some 32,768 columns a row no longer fits in registers.
inline tw::Call softmax(const tw::TensorView& x, const tw::TensorView& out, const SoftmaxKnobs& knobs) {
  static const auto kernel = tw::kernel("softmax", softmax_kernel);
  // Each width is a variant to compile. Rounding up lets rows of many lengths share one.
  const auto width = static_cast<int>(std::bit_ceil<std::uint64_t>(x.shape()[1]));
  return kernel.bind({.num_warps = knobs.num_warps}, knobs.rows, width, x, out);
}

}  // namespace lessons
