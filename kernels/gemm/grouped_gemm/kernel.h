#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "tilewright/grouped_gemm.h"
#include "tilewright/operands.h"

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

struct GroupedGemmOperands {
  GemmProblems problems;
  bool b_is_k_by_n = false;
  std::optional<RowScatter> scatter = {};
  std::array<std::int64_t, 3> origins = {};  ///< Added to the addresses of a, b and c.
};

/// The operands are taken to have been checked, and to be at most `max_problems_a_launch`.
Call bind_grouped_gemm(const GroupedGemmTiling& tiling, const LaunchOptions& options,
                       const GroupedGemmOperands& operands);

/// What `grouped_gemm` launches on the device.
Calls bind_grouped_gemms(Device device, const GemmProblems& problems, const GroupedGemmOptions& options,
                         const std::optional<RowScatter>& scatter = {});

}  // namespace tilewright::kernels
