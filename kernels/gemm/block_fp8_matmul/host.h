#pragma once

#include "dsl/operation/traits.h"
#include "kernels/gemm/block_fp8_matmul/kernel.h"
#include "kernels/gemm/shape.h"
#include "tilewright/kernels.h"
#include "tilewright/tensor.h"

namespace tilewright::kernels {

enum class BlockFormat : std::uint8_t { fp8, int8 };

/// Matrices whose types and shapes agree.
struct BlockOperands {
  TensorView a, b, a_scale, b_scale, out;
  MatmulShape shape;

  static BlockOperands check(BlockFormat format, const TensorView& a, const TensorView& b,
                             const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                             int block_n, int block_k);
  Traits traits() const {
    return {{Trait::type("dtype", a.dtype()), Trait::type("out-dtype", out.dtype()),
             Trait::layout("scale-layout", a_scale)}};
  }
  MatmulKnobs choose(Device device, const BlockFp8MatmulOptions& options) const;
  BlockWeights weights(const BlockFp8MatmulOptions& options) const;
  Call bind(const MatmulKnobs& knobs, const BlockFp8MatmulOptions& options = {}) const;
  void launch(const Stream& stream, const BlockFp8MatmulOptions& options) const;
};

}  // namespace tilewright::kernels
