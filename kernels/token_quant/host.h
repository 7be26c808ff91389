#pragma once

#include "kernels/token_quant/shape.h"
#include "tilewright/tensor.h"

namespace tilewright::kernels {

/// Matrices whose types and shapes agree.
struct TokenQuantOperands {
  TensorView x, q, scales;
  TokenQuantShape shape;

  static TokenQuantOperands check(const TensorView& x, const TensorView& q, const TensorView& scales);
  Call bind(const TokenQuantKnobs& knobs) const;
};

}  // namespace tilewright::kernels
