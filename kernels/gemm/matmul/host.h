#pragma once

#include "dsl/operation/traits.h"
#include "kernels/gemm/shape.h"
#include "tilewright/tensor.h"

namespace tilewright::kernels {

/// Matrices whose types and shapes agree.
struct MatmulOperands {
  TensorView a, b, out;
  MatmulShape shape;

  static MatmulOperands check(const TensorView& a, const TensorView& b, const TensorView& out);
  Traits traits() const { return {{Trait::type("out-dtype", out.dtype()), Trait::layout("b-layout", b)}}; }
  Call bind(const MatmulKnobs& knobs) const;
};

}  // namespace tilewright::kernels
