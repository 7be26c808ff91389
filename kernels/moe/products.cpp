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
                                  const ScaledView& weights, const Tile& expert, const Index& n, int parts,
                                  int width) {
  const auto& [w, w_scale] = weights;
  const int part_rows = known_extent(w, 1) / parts;
  const int step = left.step(c.block_k);
  const DType type = scaling.kind == channel && w.dtype() == i8 ? i32 : f32;
  std::vector<Tile> sums(parts, zeros({c.block_m, width}, type));
  for (const Index& k : range(0, left.depth(), step).split(c.split_k).unroll(c.unroll)) {
    const Quantised a = left.part(k, step);
    std::vector<Tile> right(parts), scales(parts);
    for (int i = 0; i < parts; ++i) {
      const Index first = n + i * part_rows;
      right[i] = w.load({expert, first, k}, {width, step}).t();
      if (scaling.kind != block) continue;
      scales[i] = a.scales * column_scales(w_scale, {expert}, first, k / scaling.block_k, width,
                                           std::gcd(width, i * part_rows), scaling.block_n);
    }
    for (int i = 0; i < parts; ++i)
      sums[i] += scaling.kind == block ? dot(a.values, right[i]) * scales[i] : dot(a.values, right[i]);
  }
  for (int i = 0; i < parts && scaling.kind == channel; ++i)
    sums[i] = sums[i].to(f32) * left.channel_scales() * w_scale.load({expert, n + i * part_rows}, {1, width});
  return sums;
}

Tile weighted(const Tile& products, const Tile& weights) {
  return select(weights == 0, 0, products * weights);
}

Tile activated(MoeActivation activation, const Tile& x) {
  if (activation == MoeActivation::gelu) return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2)));
  const Tile root = rsqrt(1 + exp(-x));  // Squared, it costs a fraction of a division.
  return x * root * root;
}

}  // namespace tilewright::kernels
