#pragma once

#include "dsl/operation/traits.h"
#include "kernels/moe/shape.h"
#include "tuner/launches.h"

namespace tilewright::kernels {

constexpr int max_experts = 4096;
constexpr int max_top_k = 64;
constexpr std::int64_t max_moe_width = 1 << 16;
constexpr std::int64_t max_moe_pairs = 1 << 26;

/// Operands whose types and shapes agree.
struct MoeOperands {
  TensorView x;
  MoeWeights weights;
  MoeRouting routing;
  TensorView out, scratch;
  MoeShape shape;

  static MoeOperands check(const TensorView& x, const MoeWeights& weights, const MoeRouting& routing,
                           const TensorView& out, const TensorView& scratch);
  Traits traits(MoeActivation activation) const;
  tuner::Launches bind(const MoeKnobs& knobs, const FusedMoeOptions& options = {}) const;
};

std::int64_t moe_scratch_bytes(const MoeShape& shape, std::int64_t tokens);

}  // namespace tilewright::kernels
