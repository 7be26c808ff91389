#include "kernels/gemm/int8_scaled_matmul/kernel.h"

#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

void scaled_matmul(const MatmulTiling& c, bool has_bias, const View& a, const View& b, const View& a_scale,
                   const View& b_scale, const View& bias, const View& out) {
  for_each_tile(c, out, [&](const Index& m, const Index& n) {
    const Tile row_scales = a_scale.load({m}, {c.block_m}).unsqueeze(1);
    const Tile column_scales = b_scale.load({n}, {c.block_n});
    const Tile offsets = has_bias ? bias.load({n}, {c.block_n}) : Tile();
    Tile sums = zeros({c.block_m, c.block_n}, i32);
    for (const Index& k : range(0, b.extent(1), c.block_k).split(c.split_k).unroll(c.unroll)) {
      sums += dot(a.load({m, k}, {c.block_m, c.block_k}), b.load({n, k}, {c.block_n, c.block_k}).t());
    }
    const Tile by_row = sums * row_scales;
    out.store({m, n},
              (has_bias ? fma(by_row, column_scales, offsets) : by_row * column_scales).to(out.dtype()));
  });
}

}  // namespace

Call bind_int8_scaled_matmul(const MatmulTiling& tiling, const LaunchOptions& options, const TensorView& a,
                             const TensorView& b, const TensorView& a_scale, const TensorView& b_scale,
                             const std::optional<TensorView>& bias, const TensorView& out) {
  static const auto matmul = kernel("int8_scaled_matmul", scaled_matmul);
  const auto columns = [](const TensorView& vector) {
    return ViewArgument(vector).with_constant_extents({0});
  };
  return matmul.bind(options, tiling, bias.has_value(), with_known_width(a),
                     ViewArgument(b).with_constant_extents({0, 1}), any_layout(a_scale), columns(b_scale),
                     columns(bias.value_or(b_scale)), with_known_width(out));
}

}  // namespace tilewright::kernels
