// Lesson 3: what is fixed when a kernel is compiled, and what is given at each launch. RMSNorm.
#pragma once

#include <algorithm>
#include <bit>

#include "tilewright/tilewright.h"

namespace lessons {
namespace tw = tilewright;

// `rows` is a constant: each value gets a variant. `epsilon` is a Scalar: one variant serves every value.
inline void rms_norm_kernel(int rows, const tw::View& x, const tw::View& weight,
                            const tw::Scalar<float>& epsilon, const tw::View& out) {
  // The launch made this extent a constant, so it can size a tile. It need not be a power of two.
  const std::int64_t columns = x.constant_extent(1).value();
  for (const auto& [m] : tw::tiles_of({x.extent(0)}, {rows})) {
    // Arithmetic on 16-bit tiles rounds after every step, so widen first and narrow last.
    const tw::Tile values = x.load({m, 0}, {rows, columns}).to(tw::f32);
    const tw::Tile gain = weight.load({0}, {columns});
    const tw::Tile mean_square = tw::sum(values * values, 1, tw::keep_axis) * (1.0 / columns);
    out.store({m, 0}, (values * tw::rsqrt(mean_square + epsilon) * gain).to(out.dtype()));
  }
}

struct RmsNormKnobs {
  int rows = 1;
  int num_warps = 4;

  /// About 32 elements for each thread, as for softmax.
  static RmsNormKnobs for_columns(std::int64_t columns) {
    const auto width = static_cast<int>(std::bit_ceil<std::uint64_t>(columns));
    return {std::clamp(4096 / width, 1, 64), std::clamp(width / 1024, 4, 16)};
  }
};

/// out[m, n] = x[m, n] * weight[n] / sqrt(the mean square of row m + epsilon), for at least one column.
inline tw::Call rms_norm(const tw::TensorView& x, const tw::TensorView& weight, float epsilon,
                         const tw::TensorView& out, const RmsNormKnobs& knobs) {
  static const auto kernel = tw::kernel("rms_norm", rms_norm_kernel);
  // A model has few widths and many batch sizes. So the width is compiled in, which also removes the checks
  // at that edge, and the number of rows is not.
  return kernel.bind({.num_warps = knobs.num_warps}, knobs.rows,
                     tw::ViewArgument(x).with_constant_extents({1}),
                     tw::ViewArgument(weight).with_constant_extents({0}), epsilon,
                     tw::ViewArgument(out).with_constant_extents({1}));
}

}  // namespace lessons
