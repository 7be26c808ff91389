#pragma once

#include "kernels/lora/grouped_gemm/workspace.h"

namespace tilewright::kernels {

constexpr int max_graph_modules = 4;

/// Fills the workspace's tables, with a problem for each module and segment, and copies the rows of x in the
/// batch's order. The last of `outs` stands in for any modules that there are not.
Call bind_lora_gemm_setup(const Operands& in, const std::array<const TensorView*, max_graph_modules>& outs,
                          const LoraGemmWorkspace& workspace);

}  // namespace tilewright::kernels
