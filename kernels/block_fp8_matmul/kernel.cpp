#include "kernels/block_fp8_matmul/kernel.h"

#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

/// The longest step, up to `block_k`, that never straddles two scale groups.
int step_within_groups(int block_k, int scale_k, const View& a) {
  if (const auto k = a.constant_extent(1); k && *k <= scale_k) return block_k;
  while (scale_k % block_k != 0) --block_k;
  return block_k;
}

/// The weight scales of `count` columns from `n` on, in a tile that broadcasts to 1 x count.
Tile column_scales(const View& b_scale, const Index& n, const Index& group, int count, int scale_n) {
  if (scale_n % count == 0) return b_scale.load({n / scale_n, group}, {1, 1});
  if (count % scale_n == 0)
    return repeat(b_scale.load({n / scale_n, group}, {count / scale_n, 1}), 0, scale_n).t();
  return b_scale.load({(n + arange(count)) / scale_n, group}, {count, 1}).t();
}

void block_matmul(const MatmulTiling& c, int scale_n, int scale_k, const View& a, const View& b,
                  const View& a_scale, const View& b_scale, const View& out) {
  const int step = step_within_groups(c.block_k, scale_k, a);
  for (const auto& [m, n] : tiles_of(out, {c.block_m, c.block_n}, grouped(c.group_m))) {
    Tile acc = zeros({c.block_m, c.block_n}, f32);
    for (const Index& k : range(0, a.extent(1), step).unroll(c.unroll)) {
      const Index group = k / scale_k;
      const Tile scale =
          a_scale.load({m, group}, {c.block_m, 1}) * column_scales(b_scale, n, group, c.block_n, scale_n);
      acc += dot(a.load({m, k}, {c.block_m, step}), b.load({n, k}, {c.block_n, step}).t()) * scale;
    }
    out.store({m, n}, acc.to(out.dtype()));
  }
}

}  // namespace

Call bind_block_fp8_matmul(const MatmulTiling& tiling, const LaunchOptions& options, int scale_n, int scale_k,
                           const TensorView& a, const TensorView& b, const TensorView& a_scale,
                           const TensorView& b_scale, const TensorView& out) {
  static const auto matmul = kernel("block_fp8_matmul", block_matmul);
  return matmul.bind(options, tiling, scale_n, scale_k, ViewArgument(a).with_constant_extents({1}),
                     ViewArgument(b).with_constant_extents({0, 1}),
                     ViewArgument(a_scale).with_constant_extents({1}).with_any_layout(),
                     ViewArgument(b_scale).with_constant_extents({0, 1}).with_any_layout(),
                     ViewArgument(out).with_constant_extents({1}));
}

}  // namespace tilewright::kernels
