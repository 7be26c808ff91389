#include "kernels/moe/products.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "kernels/common/block_scales.h"
#include "kernels/common/view_arguments.h"
#include "kernels/quant/token_quant/kernel.h"

namespace tilewright::kernels {

using enum MoeScaling::Kind;

namespace {

/// Every thread holds a scalar, so what is worked out from it need not pass between them.
Tile scalar_if_one(const Tile& tile) { return tile.shape().size() == 1 ? tile.reshape({}) : tile; }

}  // namespace

ViewArgument Scaled::scales_or(const TensorView& stand_in) const {
  return (scales ? with_known_width(*scales) : ViewArgument(stand_in)).with_any_layout();
}

ViewArgument part_or(const std::optional<TensorView>& part, const TensorView& stand_in) {
  if (!part) return TensorView(stand_in.device(), stand_in.data(), i8, {});
  return ViewArgument(*part).with_constant_extents({1, part->rank() - 1});
}

Tile ExpertView::right(const Tile& expert, const Index& n, const Index& k, int rows, int step,
                       DType of_rows) const {
  if (!scaling.packed) return values.load({expert, n, k}, {rows, step}).t();
  return PackedView{*scaling.packed, values, group_scales, zeros}
      .load({expert}, n, k, rows, step, of_rows)
      .t();
}

Tile ExpertView::finished(Tile products, const Tile& experts, const Index& n) const {
  const Shape shape{experts.shape().size(), products.shape()[1]};
  if (scaling.packed) products *= scales.load({experts, n}, shape);
  return scaling.has_bias ? products + bias.load({experts, n}, shape) : products;
}

LeftRows::LeftRows(const MoeScaling& scaling, const ScaledView& matrix, DType dtype, const Tile& rows,
                   int count)
    : scaling_(scaling), matrix_(matrix), dtype_(dtype), rows_(rows), count_(count) {
  if (!quantises() || scaling.kind != channel) return;
  const int length = known_extent(matrix.values, 1);
  const int at_once = std::min(length, 8192 / count);
  magnitudes_ = scalar_if_one(row_magnitudes(load(0, at_once)));
  if (length > at_once) {
    for (const Index& k : range(at_once, depth(), at_once))
      magnitudes_ = maximum(magnitudes_, scalar_if_one(row_magnitudes(load(k, at_once))));
  }
}

int LeftRows::step(int block_k) const {
  if (scaling_.packed) return whole_chunks(block_k);
  return scaling_.kind == block ? step_within_groups(block_k, scaling_.block_k, matrix_.values) : block_k;
}

Quantised LeftRows::part(const Index& k, int step) const {
  const Tile values = load(k, step);
  if (scaling_.kind != block)
    return {quantises() ? quantise_tokens(values, magnitudes_, dtype_).values : values};
  const Index group = k / scaling_.block_k;
  if (!quantises()) return {values, matrix_.scales.load({rows_, group}, {count_, 1})};
  const Tile whole = step == scaling_.block_k ? values : load(group * scaling_.block_k, scaling_.block_k);
  return quantise_rows(values, scalar_if_one(row_magnitudes(whole)), dtype_);
}

Quantised LeftRows::groups(const Index& k, int groups) const {
  return quantise_rows(load(k, groups * scaling_.block_k).reshape({count_ * groups, scaling_.block_k}),
                       dtype_);
}

Tile LeftRows::channel_scales() const {
  // Quantising the magnitudes themselves gives the scales, by the rule that `part` follows.
  return quantises() ? quantise_tokens(magnitudes_, magnitudes_, dtype_).scales
                     : matrix_.scales.load({rows_, 0}, {count_, 1});
}

Tile LeftRows::load(const Index& k, std::int64_t columns) const {
  return matrix_.values.load({rows_, k}, {count_, columns});
}

std::vector<Tile> expert_products(const MatmulTiling& c, const MoeScaling& scaling, const LeftRows& left,
                                  const ExpertView& weights, const Tile& expert, const Index& n, int parts,
                                  int width) {
  const View &w = weights.values, &w_scale = weights.scales;
  const int part_rows = known_extent(w, 1) / parts;
  const int step = left.step(c.block_k);
  const DType type = scaling.kind == channel && w.dtype() == i8 ? i32 : f32;
  std::vector<Tile> sums(parts, zeros({c.block_m, width}, type));
  for (const Index& k : range(0, left.depth(), step).split(c.split_k).unroll(c.unroll)) {
    const Quantised a = left.part(k, step);
    std::vector<Tile> right(parts), scales(parts);
    for (int i = 0; i < parts; ++i) {
      const Index first = n + i * part_rows;
      right[i] = weights.right(expert, first, k, width, step, left.dtype());
      if (scaling.kind != block) continue;
      scales[i] = a.scales * column_scales(w_scale, {expert}, first, k / scaling.block_k, width,
                                           std::gcd(width, i * part_rows), scaling.block_n);
    }
    for (int i = 0; i < parts; ++i)
      sums[i] += scaling.kind == block ? dot(a.values, right[i]) * scales[i] : dot(a.values, right[i]);
  }
  for (int i = 0; i < parts && scaling.kind == channel; ++i)
    sums[i] = sums[i].to(f32) * left.channel_scales() * w_scale.load({expert, n + i * part_rows}, {1, width});
  for (int i = 0; i < parts; ++i) sums[i] = weights.finished(sums[i], expert, n + i * part_rows);
  return sums;
}

Tile weighted(const Tile& products, const Tile& weights) {
  return select(weights == 0, 0, products * weights);
}

Tile activated(MoeActivation activation, const Tile& gate, const Tile& up) {
  if (activation == MoeActivation::gelu) return 0.5 * gate * (1 + erf(gate * (1 / std::numbers::sqrt2))) * up;
  const bool clamps = activation == MoeActivation::clamped_swiglu;
  // Unlike `minimum`, these leave a NaN as it is.
  const Tile x = clamps ? select(gate > swiglu_limit, swiglu_limit, gate) : gate;
  const Tile y =
      clamps ? select(up > swiglu_limit, swiglu_limit, select(up < -swiglu_limit, -swiglu_limit, up)) + 1
             : up;
  const Tile root =
      rsqrt(1 + exp(clamps ? x * -swiglu_slope : -x));  // Squared, it costs a fraction of a division.
  return x * root * root * y;
}

}  // namespace tilewright::kernels
