#include "kernels/gemm/block_fp8_matmul/kernel.h"

#include "kernels/common/block_scales.h"
#include "kernels/common/view_arguments.h"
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
      for (const Index& k : range(0, b.extent(1), step).split(c.split_k).unroll(c.unroll)) {
        const Tile values = a.load({m, k}, {c.block_m, step});
        const Tile a_scales = a_scale.load({m, k / scale_k}, {c.block_m, 1});
        const Tile b_scales = column_scales(b_scale, {}, n, k / scale_k, c.block_n, c.block_n, scale_n);
        const Tile scale = a_scales * b_scales;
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
  const int rows = c.block_m * c.cluster_m, columns = c.block_n * c.cluster_n;
  for (const auto& [top, left] : tiles_of(out, {rows, columns}, grouped(c.group_m))) {
    for (const Index& block : side_by_side(c.cluster_m * c.cluster_n)) {
      const Index m = top + block % c.cluster_m * c.block_m;
      const Index n = left + block / c.cluster_m % c.cluster_n * c.block_n;
      Tile acc = zeros({c.block_m, c.block_n}, f32);
      for (const Index& k : range(0, b.extent(1), step).split(c.split_k).unroll(c.unroll)) {
        const Quantised a = quantise_rows(x.load({m, k}, {c.block_m, step}), dtype);
        const Tile b_scales = column_scales(b_scale, {}, n, k / scale_k, c.block_n, c.block_n, scale_n);
        const Tile scale = a.scales * b_scales;
        acc += dot(a.values, b.load({n, k}, {c.block_n, step}).t()) * scale;
      }
      out.store({m, n}, acc.to(out.dtype()));
    }
  }
}

ViewArgument values_of(const BlockWeights& weights) {
  const ViewArgument values = ViewArgument(weights.b).with_constant_extents({0, 1});
  return weights.is_constant ? values.with_constant_contents() : values;
}

ViewArgument scales_of(const BlockWeights& weights) {
  return ViewArgument(weights.scale).with_constant_extents({0, 1}).with_any_layout();
}

}  // namespace

Call bind_block_fp8_matmul(const MatmulTiling& tiling, const LaunchOptions& options, const TensorView& a,
                           const TensorView& a_scale, const BlockWeights& weights, const TensorView& out) {
  static const auto for_fp8 = kernel("block_fp8_matmul", block_matmul);
  static const auto for_int8 = kernel("block_int8_matmul", block_matmul);
  const auto& matmul = a.dtype() == i8 ? for_int8 : for_fp8;
  // A short tile has too few scales for wide copies to matter, so one variant serves every layout.
  const ViewArgument scales =
      tiling.block_m < 64 ? with_known_width(a_scale).with_any_layout() : with_known_width(a_scale);
  return matmul.bind(options, tiling, weights.scale_n, weights.scale_k, with_known_width(a), scales,
                     values_of(weights), scales_of(weights), with_known_width(out));
}

Call bind_block_fp8_linear(const MatmulTiling& tiling, const LaunchOptions& options, const TensorView& x,
                           DType dtype, const BlockWeights& weights, const TensorView& out) {
  static const auto linear = kernel("block_fp8_linear", block_linear);
  return linear.bind(options, tiling, weights.scale_n, weights.scale_k, dtype, with_known_width(x),
                     values_of(weights), scales_of(weights), with_known_width(out));
}

}  // namespace tilewright::kernels
