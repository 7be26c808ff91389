#pragma once

#include "dsl/operation/traits.h"
#include "kernels/gemm/router_gemm/shape.h"
#include "tilewright/tensor.h"

namespace tilewright::kernels {

/// Matrices whose types and shapes agree.
struct RouterOperands {
  TensorView x, weight, out;
  RouterShape shape;

  static RouterOperands check(const TensorView& x, const TensorView& weight, const TensorView& out,
                              bool is_atomic);
  Traits traits() const { return {{Trait::type("out-dtype", out.dtype())}}; }
  Call bind(const RouterKnobs& knobs) const;
};

}  // namespace tilewright::kernels
