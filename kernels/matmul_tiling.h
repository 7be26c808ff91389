#pragma once

namespace tilewright::kernels {

/// How a matmul is cut up. None of it changes the result by more than rounding.
struct MatmulTiling {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int group_m = 1;
  int unroll = 1;

  bool operator==(const MatmulTiling&) const = default;
};

}  // namespace tilewright::kernels
