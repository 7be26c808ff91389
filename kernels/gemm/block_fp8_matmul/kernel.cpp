#include "kernels/gemm/block_fp8_matmul/kernel.h"

#include "kernels/common/block_scales.h"
#include "kernels/common/integers.h"
#include "kernels/common/launch_options.h"
#include "kernels/common/view_arguments.h"
#include "kernels/gemm/shape.h"
#include "kernels/quant/group_quant/kernel.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

void block_matmul(const MatmulTiling& c, int scale_n, int scale_k, const View& a, const View& a_scale,
                  const View& b, const View& b_scale, const View& out) {
  const int step = step_within_groups(c.block_k, scale_k, b);
  const int rows = c.block_m * c.cluster_m, columns = c.block_n * c.cluster_n;
  for (const auto& [top, left] : tiles_of(out, {rows, columns}, grouped(c.group_m))) {
    // The blocks of a cluster take neighbouring tiles, and fetch the operand that they share only once.
    for (const Index& block : side_by_side(c.cluster_m * c.cluster_n)) {
      const Index m = top + block % c.cluster_m * c.block_m;
      const Index n = left + block / c.cluster_m % c.cluster_n * c.block_n;
      Tile acc = zeros({c.block_m, c.block_n}, f32);
      for (const Index& k : steps_of(c, b.extent(1), step)) {
        const Tile values = a.load({m, k}, {c.block_m, step});
        const Tile a_scales = a_scale.load({m, k / scale_k}, {c.block_m, 1});
        const Tile b_scales = column_scales(b_scale, {}, n, k / scale_k, c.block_n, c.block_n, scale_n);
        const Tile scale = a_scales.to(f32) * b_scales.to(f32);
        acc += dot(values, b.load({n, k}, {c.block_n, step}).t()) * scale;
      }
      out.store({m, n}, acc.to(out.dtype()));
    }
  }
}

/// The same, for activations that it quantises as it goes.
void block_linear(const MatmulTiling& c, int scale_n, int scale_k, DType dtype, const View& x, const View& b,
                  const View& b_scale, const View& out) {
  const int step = step_within_groups(c.block_k, scale_k, b);
  for_each_tile(c, out, [&](const Index& m, const Index& n) {
    Tile acc = zeros({c.block_m, c.block_n}, f32);
    for (const Index& k : steps_of(c, b.extent(1), step)) {
      const Quantised a = quantise_rows(x.load({m, k}, {c.block_m, step}), dtype);
      const Tile b_scales = column_scales(b_scale, {}, n, k / scale_k, c.block_n, c.block_n, scale_n);
      const Tile scale = a.scales * b_scales.to(f32);
      acc += dot(a.values, b.load({n, k}, {c.block_n, step}).t()) * scale;
    }
    out.store({m, n}, acc.to(out.dtype()));
  });
}

ViewArgument weights_of(const Operands& in, const MatmulTiling& tiling) {
  return as_weights(in, tiling.block_m, with_known_shape(in["b"]));
}

Call bind_product(const Operands& in, const Knobs& knobs, const TensorView& a, const TensorView& a_scale) {
  static const auto for_fp8 = kernel("block_fp8_matmul", block_matmul);
  static const auto for_int8 = kernel("block_int8_matmul", block_matmul);
  const MatmulTiling tiling = as_struct<MatmulKnobs>(knobs).tiling;
  // A short tile has too few scales for wide copies to matter, so one variant serves every layout.
  const ViewArgument scales =
      tiling.block_m < 64 ? with_known_width(a_scale).with_any_layout() : with_known_width(a_scale);
  return (a.dtype() == i8 ? for_int8 : for_fp8)
      .bind(launch_options(in, knobs), tiling, in.size("block_n"), in.size("block_k"), with_known_width(a),
            scales, weights_of(in, tiling), with_known_shape(in["b_scale"]).with_any_layout(),
            with_known_width(in["out"]));
}

/// Each program of the fused kernel quantises its rows for itself, which pays only if that is little work.
bool is_worth_fusing(const Sizes& sizes, const MatmulTiling& tiling) {
  constexpr std::int64_t most_elements = 2048;
  const int group = sizes.size("block_k");
  const std::int64_t steps = ceil_div(ceil_div(sizes.size("K"), group), tiling.split_k);
  return tiling.block_k == group && sizes.batch() <= tiling.block_m &&
         tiling.block_m * steps * group <= most_elements;
}

}  // namespace

Call bind_block_matmul(const Operands& in, const Knobs& knobs) {
  return bind_product(in, knobs, in["a"], in["a_scale"]);
}

Calls bind_block_linear(const Operands& in, const Knobs& knobs) {
  static const auto linear = kernel("block_fp8_linear", block_linear);
  const TensorView &x = in["x"], &q = in["q"], &scales = in["scales"], &out = in["out"];
  const int group = in.size("block_k");
  if (out.shape().size() == 0) return {};
  if (const MatmulTiling tiling = as_struct<MatmulKnobs>(knobs).tiling; is_worth_fusing(in, tiling)) {
    return linear.bind(launch_options(in, knobs), tiling, in.size("block_n"), group, q.dtype(),
                       with_known_width(x), weights_of(in, tiling),
                       with_known_shape(in["b_scale"]).with_any_layout(), with_known_width(out));
  }
  const Operation& quant = group_quant_operation();
  const Knobs rows = quant.choose(quant.check(in.device(), {x, q, scales}, {{"group_size", group}}));
  Calls calls = bind_group_quant(rows["BLOCK_SIZE_M"], launch_options(in, rows), group, x, q, scales);
  calls.push_back(bind_product(in, knobs, q, scales));
  return calls;
}

}  // namespace tilewright::kernels
