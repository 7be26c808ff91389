// For use in the kernels of a layer: what its sorted and unsorted forms share.
#pragma once

#include <optional>
#include <vector>

#include "kernels/gemm/tiling.h"
#include "kernels/quant/group_quant/kernel.h"
#include "tilewright/moe.h"

namespace tilewright::kernels {

struct MoeScaling {
  enum class Kind : std::uint8_t { none, block, channel };
  Kind kind = Kind::none;
  int block_n = 0;  ///< Both are 0 unless it is by blocks.
  int block_k = 0;

  auto operator<=>(const MoeScaling&) const = default;
};

/// Rows, or a stack of weights, with their scales if they are quantised.
struct Scaled {
  TensorView values;
  std::optional<TensorView> scales = {};

  /// Where there are no scales, `stand_in` is passed and never read.
  ViewArgument scales_or(const TensorView& stand_in) const;
};

/// The same in a kernel.
struct ScaledView {
  const View& values;
  const View& scales;
};

/// `count` rows of `matrix`, as the left operand of a product with weights of type `dtype`. If they are of
/// another type, they are quantised on the way, and the matrix's scales are not read.
class LeftRows {
 public:
  /// `rows` is the first, or a list.
  LeftRows(const MoeScaling& scaling, const ScaledView& matrix, DType dtype, const Tile& rows, int count);

  Index depth() const { return matrix_.values.extent(1); }
  /// The longest step along the rows, up to `block_k`, that has one scale.
  int step(int block_k) const;
  /// The columns from `k` on. They come with scales only if those are by blocks.
  Quantised part(const Index& k, int step) const;
  /// Quantises so many scale groups from `k` on, each as a row of its own.
  Quantised groups(const Index& k, int groups) const;
  Tile channel_scales() const;

 private:
  bool quantises() const { return matrix_.values.dtype() != dtype_; }
  Tile load(const Index& k, std::int64_t columns) const;

  MoeScaling scaling_;
  ScaledView matrix_;
  DType dtype_;
  Tile rows_;
  int count_;
  Tile magnitudes_;  ///< Of whole rows, if they are quantised here by channels.
};

/// For each of `parts` equal parts of the expert's matrix: `left` times `width` of the part's rows from `n`
/// on, transposed.
std::vector<Tile> expert_products(const MatmulTiling& c, const MoeScaling& scaling, const LeftRows& left,
                                  const ScaledView& weights, const Tile& expert, const Index& n, int parts,
                                  int width);

/// An expert with a weight of 0 adds nothing, even if its own result has overflowed.
Tile weighted(const Tile& products, const Tile& weights);

Tile activated(MoeActivation activation, const Tile& x);

}  // namespace tilewright::kernels
