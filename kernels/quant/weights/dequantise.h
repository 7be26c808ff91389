// For use in a kernel: a tile of packed weights, as 16-bit floats.
#pragma once

#include "kernels/quant/weights/layout.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {

struct WeightCoding {
  WeightFormat format;
  int group_size = 0;  ///< A power of two, or 0 if there are no scales along K.
  bool has_zeros = false;

  bool operator==(const WeightCoding&) const = default;
};

struct PackedView {
  WeightCoding coding;
  const View& codes;
  const View& group_scales;
  const View& zeros;

  /// Rows from `n` and columns from `k`, without their channels' scales. `columns` is a power of two of whole
  /// chunks, and `k` a multiple of it.
  Tile load(const Index& n, const Index& k, int rows, int columns, DType dtype) const;
};

}  // namespace tilewright::kernels
