// For use in a kernel: a tile of packed weights, as 16-bit floats.
#pragma once

#include <algorithm>

#include "kernels/quant/weights/layout.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {

struct WeightCoding {
  WeightFormat format;
  int group_size = 0;  ///< A power of two, or 0 if there are no scales along K.
  bool has_zeros = false;

  /// What a step of so many columns loads for one row: its codes, and its groups' scales and zeros.
  int code_bytes(int columns) const { return columns * traits_of(format).bits() / 8; }
  int group_bytes(int columns) const { return group_size > 0 ? 3 * std::max(columns / group_size, 1) : 0; }

  /// Whether codes are read as subnormal numbers. No scale may then be over `largest_scale`.
  bool takes_subnormals(DType dtype) const {
    return dtype == bf16 && group_size > 0 && !has_zeros &&
           (format == WeightFormat::int4 || format == WeightFormat::mxfp4);
  }
  double largest_scale(DType dtype) const {
    return format == WeightFormat::int4 && takes_subnormals(dtype) ? 0x1p-6 : 2;
  }

  bool operator==(const WeightCoding&) const = default;
};

/// The step along K that a BLOCK_SIZE_K gives.
int whole_chunks(int block_k);

/// Codes as i32, unless they have been moved to where words cannot lie.
TensorView as_words(const TensorView& codes);

struct PackedView {
  WeightCoding coding;
  const View& codes;  ///< From `as_words`.
  const View& group_scales;
  const View& zeros;

  /// Rows from `n` and columns from `k`, without their channels' scales. `matrix` chooses among a stack.
  /// `columns` is as `whole_chunks` gives it, and `k` a multiple of that.
  Tile load(const std::vector<Operand>& matrix, const Index& n, const Index& k, int rows, int columns,
            DType dtype) const;
};

}  // namespace tilewright::kernels
