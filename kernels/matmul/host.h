#pragma once

#include "kernels/matmul_shape.h"
#include "tilewright/tensor.h"

namespace tilewright::kernels {

/// Matrices whose types and shapes agree.
struct MatmulOperands {
  TensorView a, b, out;
  MatmulShape shape;

  static MatmulOperands check(const TensorView& a, const TensorView& b, const TensorView& out);
  Call bind(const MatmulKnobs& knobs) const;
};

}  // namespace tilewright::kernels
