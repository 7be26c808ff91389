// For use in the kernels of a layer: what its sorted and unsorted forms share.
#pragma once

#include <optional>
#include <vector>

#include "kernels/gemm/tiling.h"
#include "kernels/quant/group_quant/kernel.h"
#include "kernels/quant/weights/dequantise.h"

namespace tilewright::kernels {

struct MoeScaling {
  enum class Kind : std::uint8_t { none, block, channel };
  Kind kind = Kind::none;
  int block_n = 0;  ///< Both are 0 unless it is by blocks.
  int block_k = 0;
  std::optional<WeightCoding> packed = {};  ///< Then the kind is none, since the rows are not quantised.
  bool has_bias = false;

  bool operator==(const MoeScaling&) const = default;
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

/// The operands of one product's weights. Packed ones have a scale for each channel too.
struct ExpertStack : Scaled {
  std::optional<TensorView> group_scales = {}, zeros = {}, bias = {};
};
/// For one of those three. If it is absent, one element of `stand_in` is passed and never read.
ViewArgument part_or(const std::optional<TensorView>& part, const TensorView& stand_in);

/// The same in a kernel.
struct ExpertView {
  const MoeScaling& scaling;
  const View &values, &scales, &group_scales, &zeros, &bias;

  /// The type in which it meets rows of this type.
  DType dtype(DType of_rows) const { return scaling.packed ? of_rows : values.dtype(); }
  /// `rows` rows from `n` and `step` columns from `k`, transposed.
  Tile right(const Tile& expert, const Index& n, const Index& k, int rows, int step, DType of_rows) const;
  /// With what a packed channel's scale and the bias do. `experts` is a scalar, or lists one for each row.
  Tile finished(Tile products, const Tile& experts, const Index& n) const;
};

/// `count` rows of `matrix`, as the left operand of a product with weights of type `dtype`. If they are of
/// another type, they are quantised on the way, and the matrix's scales are not read.
class LeftRows {
 public:
  /// `rows` is the first, or a list.
  LeftRows(const MoeScaling& scaling, const ScaledView& matrix, DType dtype, const Tile& rows, int count);

  DType dtype() const { return dtype_; }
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
                                  const ExpertView& weights, const Tile& expert, const Index& n, int parts,
                                  int width);

/// An expert with a weight of 0 adds nothing, even if its own result has overflowed.
Tile weighted(const Tile& products, const Tile& weights);

constexpr float swiglu_limit = 7, swiglu_slope = 1.702F;
Tile activated(MoeActivation activation, const Tile& gate, const Tile& up);

}  // namespace tilewright::kernels
