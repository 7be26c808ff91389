#pragma once

#include <optional>

#include "dsl/operation/traits.h"
#include "kernels/gemm/shape.h"
#include "tilewright/tensor.h"

namespace tilewright::kernels {

/// Matrices and vectors whose types and shapes agree.
struct Int8ScaledOperands {
  TensorView a, b, a_scale, b_scale;
  std::optional<TensorView> bias;
  TensorView out;
  MatmulShape shape;

  static Int8ScaledOperands check(const TensorView& a, const TensorView& b, const TensorView& a_scale,
                                  const TensorView& b_scale, const std::optional<TensorView>& bias,
                                  const TensorView& out);
  Traits traits() const { return {{Trait::type("out-dtype", out.dtype()), Trait{"bias", bias ? 1 : 0}}}; }
  Call bind(const MatmulKnobs& knobs) const;
};

}  // namespace tilewright::kernels
