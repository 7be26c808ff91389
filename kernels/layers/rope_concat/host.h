#pragma once

#include "dsl/operation/traits.h"
#include "kernels/layers/rope_concat/kernel.h"
#include "kernels/layers/rope_concat/shape.h"
#include "tilewright/rope.h"

namespace tilewright::kernels {

/// Operands whose types and shapes agree.
struct RopeOperands {
  TensorView positions, cos_sin;
  RopeSide q, k;
  RopeShape shape;

  static RopeOperands check(const TensorView& positions, const TensorView& cos_sin, const RopeHeads& q,
                            const RopeHeads& k, bool interleaved);
  Traits traits() const {
    return {{Trait::type("table-dtype", cos_sin.dtype()), Trait::type("index-dtype", positions.dtype())}};
  }
  Call bind(const RopeKnobs& knobs) const;
};

}  // namespace tilewright::kernels
