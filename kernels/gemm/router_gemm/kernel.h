#pragma once

#include "tilewright/call.h"

namespace tilewright::kernels {

struct RouterTiling {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int split_k = 1;

  bool operator==(const RouterTiling&) const = default;
};

/// out[M, N] = x[M, K] times weight[N, K] transposed. The parts of K meet within a cluster, or if `is_atomic`
/// are each added to `out`. The operands are taken to have been checked.
Call bind_router_gemm(const RouterTiling& tiling, const LaunchOptions& options, bool is_atomic,
                      const TensorView& x, const TensorView& weight, const TensorView& out);

}  // namespace tilewright::kernels
