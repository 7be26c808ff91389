#pragma once

#include <cstdint>
#include <span>

#include "tilewright/call.h"
#include "tilewright/grouped_gemm.h"

namespace tilewright::kernels {

constexpr int max_graph_modules = 4;
/// The rows before the first segment and after the last are problems too, which write zeros.
constexpr int problems_beside_segments = 2;

/// The parts of a workspace. The tables have the "in" problems at index 0 and the "out" problems at 1.
struct LoraGemmWorkspace {
  TensorView sizes;               ///< i32 [2, problems, 3]
  TensorView addresses;           ///< i64 [2, problems, 3]
  TensorView leading_dimensions;  ///< i64 [2, problems, 3]
  TensorView first_rows;          ///< i32 [problems]
  TensorView low_rank;            ///< [modules, T, max_rank]
  TensorView sorted_x;            ///< [T, K]
};

/// Fills the workspace's tables, with a problem for each module and segment, and copies the rows of x in the
/// batch's order. The operands are taken to have been checked.
Call bind_lora_gemm_setup(const TensorView& x, const LoraBatchView& batch, const LoraWeightTables& weights,
                          std::span<const TensorView> outs, int weight_index,
                          const LoraGemmWorkspace& workspace);

}  // namespace tilewright::kernels
