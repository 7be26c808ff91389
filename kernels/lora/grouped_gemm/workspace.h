// What the two forms of `lora_grouped_gemm` share: the workspace, and the two products over its tables.
#pragma once

#include "kernels/gemm/grouped_gemm/kernel.h"
#include "tilewright/operand_checker.h"

namespace tilewright::kernels {

constexpr OperandChecker lora_gemm_checker("lora_grouped_gemm");
constexpr int max_lora_modules = 64;
constexpr int max_lora_gemm_tokens = (1 << 30) - 1;
constexpr int max_weight_index = 1 << 20;
/// The rows before the first segment and after the last are problems too, which write zeros.
constexpr int problems_beside_segments = 2;

/// The tables have the "in" problems at index 0 and the "out" problems at 1.
struct LoraGemmWorkspace {
  /// `memory` has the bytes for `sizes`, which reckon with at least so many problems.
  static LoraGemmWorkspace within(const TensorView& memory, const LoraGroupedGemmSizes& sizes, DType dtype,
                                  std::int64_t problems);

  Calls bind_products(Device device, std::int64_t mean_columns, std::int64_t typical_rows,
                      bool batch_invariant, const std::optional<RowScatter>& scatter) const;

  TensorView sizes;               ///< i32 [2, problems, 3]
  TensorView addresses;           ///< i64 [2, problems, 3]
  TensorView leading_dimensions;  ///< i64 [2, problems, 3]
  TensorView first_rows;          ///< i32 [problems]
  TensorView low_rank;            ///< [modules, T, max_rank]
  TensorView sorted_x;            ///< [T, K]
};

/// Kernels get only such a matrix's address, so what a launch would check is checked here.
void require_addressable(std::string_view name, const TensorView& matrix, const TensorView& workspace);

}  // namespace tilewright::kernels
