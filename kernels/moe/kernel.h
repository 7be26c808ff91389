// The launches of a layer, and the scratch that they share.
#pragma once

#include "kernels/moe/shape.h"
#include "tilewright/moe.h"

namespace tilewright::kernels {

/// What both forms of a layer are given.
struct MoeCall {
  const MatmulKnobs &up, &down;
  const MoeScaling& scaling;
  MoeActivation activation;
  float routed_scaling;
  MoeRouting routing;
  ExpertStack w1, w2;
  const TensorView &x, &out;
};

std::int64_t moe_scratch_bytes(const MoeShape& shape, std::int64_t tokens);
Calls bind_moe(const Operands& in, const Knobs& knobs, const MoeShape& shape);
/// In unsorted.cpp. `hidden` lies between its two launches.
Calls bind_unsorted_moe(const MoeCall& call, const TensorView& hidden);

}  // namespace tilewright::kernels
