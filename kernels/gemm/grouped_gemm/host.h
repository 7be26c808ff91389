#pragma once

#include "kernels/gemm/grouped_gemm/shape.h"

namespace tilewright::kernels {

/// Throws `InputError` unless the tables' types and shapes agree.
void check_gemm_problems(const GemmProblems& problems);

/// One launch for each `max_problems_a_launch`. `options` has the typical sizes and the config.
void launch_grouped_gemm(const Stream& stream, const GroupedGemmOperands& operands,
                         const GroupedGemmOptions& options);

}  // namespace tilewright::kernels
