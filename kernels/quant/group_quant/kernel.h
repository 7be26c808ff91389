#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

/// A matrix that stands for `values` times `scales`, which has one column.
struct Quantised {
  Tile values;
  Tile scales;
};

/// For use in a kernel: gives each row of `x` a scale.
Quantised quantise_rows(const Tile& x, DType dtype);
/// The same for a part of each row. `magnitudes` is the greatest `row_magnitudes` of all the parts.
Quantised quantise_rows(const Tile& x, const Tile& magnitudes, DType dtype);
/// What the largest magnitude is brought to, and the scale that does so.
float quantised_limit(DType dtype);
Tile scale_for(const Tile& magnitudes, DType dtype);
/// The largest magnitude in each row, as a column of f32. It is never zero.
Tile row_magnitudes(const Tile& x);
/// As `Rounding::nearest_even` for f32 values that fit, in a fraction of the instructions.
Tile nearest_int8(const Tile& x);

/// Quantises each run of `group_size` columns of x[M, K] into q, and writes its scale. A program takes
/// `block_m` rows of one group at a time. The operands are taken to have been checked.
Call bind_group_quant(int block_m, const LaunchOptions& options, int group_size, const TensorView& x,
                      const TensorView& q, const TensorView& scales, bool power_of_two = false);

/// Whether the scales are e8m0, which `infer` sets.
OptionDescription e8m0_flag();

const Operation& group_quant_operation();
/// Why rows of `k` columns cannot be quantised so, or nothing if they can.
std::string refuse_partial_group(int k, int group_size);

}  // namespace tilewright::kernels
