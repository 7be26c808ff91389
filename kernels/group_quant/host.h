#pragma once

#include "kernels/group_quant/shape.h"
#include "kernels/traits.h"
#include "tilewright/tensor.h"

namespace tilewright::kernels {

/// Matrices whose types and shapes agree.
struct GroupQuantOperands {
  TensorView x, q, scales;
  GroupQuantShape shape;

  static GroupQuantOperands check(const TensorView& x, const TensorView& q, const TensorView& scales,
                                  int group_size);
  Traits traits() const { return {{Trait::layout("scale-layout", scales)}}; }
  Call bind(const GroupQuantKnobs& knobs) const;
};

}  // namespace tilewright::kernels
