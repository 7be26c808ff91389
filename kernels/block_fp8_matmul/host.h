#pragma once

#include "kernels/matmul_shape.h"
#include "tilewright/tensor.h"

namespace tilewright::kernels {

/// Matrices whose types and shapes agree.
struct BlockFp8Operands {
  TensorView a, b, a_scale, b_scale, out;
  MatmulShape shape;

  static BlockFp8Operands check(const TensorView& a, const TensorView& b, const TensorView& a_scale,
                                const TensorView& b_scale, const TensorView& out, int block_n, int block_k);
  Call bind(const MatmulKnobs& knobs) const;
};

}  // namespace tilewright::kernels
