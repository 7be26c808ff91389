// Lesson 5: two dots in one loop, with a running softmax between them. Causal flash attention.
#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "tilewright/tilewright.h"

namespace lessons {
namespace tw = tilewright;

struct AttentionKnobs {
  int block_m = 64;  ///< Queries in a tile.
  int block_n = 32;  ///< Keys in a step.
  int group_heads = 8;
  int num_warps = 4;
  int num_stages = 2;
  /// Whether a program takes many tiles in turn, or just one. Causal tiles differ in length, and with one
  /// each the GPU balances them.
  bool persistent = false;

  bool operator==(const AttentionKnobs&) const = default;

  /// For heads of up to 128 elements. Hopper has the shared memory for larger tiles.
  static AttentionKnobs for_device(const tw::DeviceProperties& device) {
    if (device.target != "sm_90a") return {};
    return {.block_m = 128, .block_n = 128, .num_warps = 8};
  }
};

inline void attention_kernel(const AttentionKnobs& c, const tw::View& q, const tw::View& k, const tw::View& v,
                             const tw::View& out) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::int64_t size = q.constant_extent(3).value();
  // The hardware's exponential is exp2, so its factor joins the scale of the scores.
  const double scale = std::numbers::log2e / std::sqrt(size);
  const tw::Index tokens = q.extent(2);

  // A few heads at a time, so that their keys and values stay in the cache.
  for (const auto& [batch, head, from_end] :
       tw::tiles_of({q.extent(0), q.extent(1), tokens}, {1, 1, c.block_m}, tw::grouped(c.group_heads))) {
    // Later queries see more keys. They go first, which leaves short tiles to fill the gaps at the end.
    // `maximum` changes nothing, but shows the compiler that m is not negative, which a TMA store needs.
    const tw::Index m = tw::maximum((tokens - 1) / c.block_m * c.block_m - from_end, 0);
    const tw::Tile queries = q.load({batch, head, m, 0}, {c.block_m, size});
    tw::Tile largest = tw::full({c.block_m, 1}, -infinity, tw::f32);
    tw::Tile total = tw::zeros({c.block_m, 1}, tw::f32);
    tw::Tile acc = tw::zeros({c.block_m, size}, tw::f32);

    for (const tw::Index& n : tw::range(0, tw::minimum(m + c.block_m, tokens), c.block_n)) {
      tw::Tile scores = tw::dot(queries, k.load({batch, head, n, 0}, {c.block_n, size}).t());
      // `when` is a branch on the device. Only the last steps have keys that a query must not see, and
      // those include any past the end.
      tw::when(n + c.block_n - 1 > m, [&] {
        const tw::Tile visible = n + tw::arange(c.block_n) <= m + tw::arange(c.block_m).unsqueeze(1);
        scores = tw::select(visible, scores, -infinity);
      });
      const tw::Tile new_largest = tw::maximum(largest, tw::max(scores, 1, tw::keep_axis) * scale);
      const tw::Tile weights = tw::exp2(tw::fma(scores, scale, -new_largest));
      // What was summed so far is relative to the old maximum.
      const tw::Tile correction = tw::exp2(largest - new_largest);
      largest = new_largest;
      total = total * correction + tw::sum(weights, 1, tw::keep_axis);
      acc = acc * correction + tw::dot(weights.to(v.dtype()), v.load({batch, head, n, 0}, {c.block_n, size}));
    }
    out.store({batch, head, m, 0}, (acc * (1 / total)).to(out.dtype()));
  }
}

/// All four are [batch, heads, tokens, head size], of f16 or bf16, with any strides.
inline tw::Call causal_attention(const tw::TensorView& q, const tw::TensorView& k, const tw::TensorView& v,
                                 const tw::TensorView& out, const AttentionKnobs& knobs) {
  static const auto kernel = tw::kernel("causal_attention", attention_kernel);
  tw::LaunchOptions options{.num_warps = knobs.num_warps, .num_stages = knobs.num_stages};
  // `tiles_of` shares its tiles among however many programs there are.
  const tw::Shape& shape = q.shape();
  if (!knobs.persistent)
    options.grid = {shape[0] * shape[1] * ((shape[2] + knobs.block_m - 1) / knobs.block_m)};
  const auto sized = [](const tw::TensorView& tensor) {
    return tw::ViewArgument(tensor).with_constant_extents({3});
  };
  return kernel.bind(options, knobs, sized(q), sized(k), sized(v), sized(out));
}

}  // namespace lessons
