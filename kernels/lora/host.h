#pragma once

#include <cstdint>
#include <span>

#include "dsl/operation/operand_checker.h"
#include "kernels/lora/shape.h"
#include "tilewright/lora.h"

namespace tilewright::kernels {

/// All of the batch but its ranks and scalings, for an input of this many rows.
void check_lora_segments(const OperandChecker& checker, const LoraBatchView& batch, std::int64_t tokens);

/// Tensors whose types and shapes agree. They refer to the batch and the offsets that were checked.
struct LoraShrinkOperands {
  TensorView x, weights, out;
  const LoraBatchView* batch = nullptr;
  LoraShape<LoraStep::shrink> shape = {};

  static LoraShrinkOperands check(const TensorView& x, const TensorView& weights, const LoraBatchView& batch,
                                  int slices, const TensorView& out);
  Call bind(const LoraKnobs<LoraStep::shrink>& knobs) const;
};

struct LoraExpandOperands {
  TensorView x, weights, out;
  const LoraBatchView* batch = nullptr;
  std::span<const std::int64_t> slice_offsets;
  LoraShape<LoraStep::expand> shape = {};

  static LoraExpandOperands check(const TensorView& x, const TensorView& weights, const LoraBatchView& batch,
                                  std::span<const std::int64_t> slice_offsets, const TensorView& out);
  Call bind(const LoraKnobs<LoraStep::expand>& knobs) const;
};

}  // namespace tilewright::kernels
