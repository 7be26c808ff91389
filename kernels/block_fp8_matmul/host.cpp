#include "kernels/block_fp8_matmul/host.h"

#include <fmt/format.h>

#include "kernels/block_fp8_matmul/kernel.h"
#include "kernels/choice.h"
#include "kernels/fp8.h"
#include "kernels/operands.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {

BlockFp8Operands BlockFp8Operands::check(const TensorView& a, const TensorView& b, const TensorView& a_scale,
                                         const TensorView& b_scale, const TensorView& out, int block_n,
                                         int block_k) {
  const OperandChecker checker("block_fp8_matmul");
  checker.require_positive("block_n", block_n);
  checker.require_positive("block_k", block_k);
  BlockFp8Operands checked{checker.batch("a", a, fp8_types), checker.matrix("b", b, fp8_types),
                           checker.batch("a_scale", a_scale, {f32}),
                           checker.matrix("b_scale", b_scale, {f32}),
                           checker.batch("out", out, {f16, bf16, f32})};
  if (is_fnuz(a.dtype()) != is_fnuz(b.dtype())) {
    checker.fail(
        fmt::format("a is {} and b is {}, in which the same bits mean different numbers. Convert e4m3fn "
                    "weights and their scales with convert_to_fnuz, or quantise a to the format of b.",
                    name_of(a.dtype()), name_of(b.dtype())));
  }
  const std::int64_t m = checked.a.shape()[0];
  const std::int64_t k = checked.a.shape()[1];
  const std::int64_t n = checked.out.shape()[1];
  checker.require_shape("out", checked.out, "[M, N]", m, n);
  checker.require_shape("b", b, "[N, K]", n, k);
  checker.require_shape("a_scale", checked.a_scale, "[M, ceil(K / block_k)]", m, ceil_div(k, block_k));
  checker.require_shape("b_scale", b_scale, "[ceil(N / block_n), ceil(K / block_k)]", ceil_div(n, block_n),
                        ceil_div(k, block_k));
  checker.require_distinct_elements("out", checked.out);
  checked.shape = {n, k, a.dtype(), out.dtype(), block_n, block_k};
  return checked;
}

Call BlockFp8Operands::bind(const MatmulKnobs& knobs) const {
  return bind_block_fp8_matmul(knobs.tiling, knobs.launch_options(), shape.scale_n, shape.scale_k, a, b,
                               a_scale, b_scale, out);
}

}  // namespace kernels

void block_fp8_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                      const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                      const BlockFp8MatmulOptions& options) {
  const auto operands =
      kernels::BlockFp8Operands::check(a, b, a_scale, b_scale, out, options.block_n, options.block_k);
  const auto knobs =
      kernels::choose_knobs(operands.shape, stream.device(), operands.a.shape()[0], options.config);
  if (out.shape().size() != 0) operands.bind(knobs).launch(stream);
}

}  // namespace tilewright
