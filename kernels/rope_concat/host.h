#pragma once

#include "kernels/rope_concat/kernel.h"
#include "kernels/rope_concat/shape.h"
#include "tilewright/rope.h"

namespace tilewright::kernels {

/// Operands whose types and shapes agree.
struct RopeOperands {
  TensorView positions, cos_sin;
  RopeSide q, k;
  RopeShape shape;

  static RopeOperands check(const TensorView& positions, const TensorView& cos_sin, const RopeHeads& q,
                            const RopeHeads& k, bool interleaved);
  Call bind(const RopeKnobs& knobs) const;
};

}  // namespace tilewright::kernels
