#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/grouped_gemm.h"
#include "tilewright/operation.h"

namespace tilewright::kernels {

/// Every program holds a number for each problem.
constexpr std::int64_t max_problems_a_launch = 1024;

struct GroupedGemmTiling {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int split_k = 1;

  bool operator==(const GroupedGemmTiling&) const = default;
};

/// Row i of problem g is stored as row `rows[first_rows[g] + i]` of its c, if that is below the length of
/// `rows`.
struct RowScatter {
  TensorView first_rows;  ///< i32 [G]
  TensorView rows;        ///< i32
};

/// In shape.cpp. Adds the knobs, default choice and search space.
OperationDescription with_grouped_gemm_space(OperationDescription description);
Calls bind_grouped_gemm(const Operands& in, const Knobs& knobs);
/// What `grouped_gemm` launches on the device.
Calls bind_grouped_gemms(Device device, const GemmProblems& problems, const GroupedGemmOptions& options,
                         const std::optional<RowScatter>& scatter = {});

}  // namespace tilewright::kernels
