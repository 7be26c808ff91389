#include "kernels/token_quant/host.h"

#include "kernels/choice.h"
#include "kernels/operands.h"
#include "kernels/token_quant/kernel.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {

TokenQuantOperands TokenQuantOperands::check(const TensorView& x, const TensorView& q,
                                             const TensorView& scales) {
  const OperandChecker checker("token_quant");
  TokenQuantOperands checked{checker.batch("x", x, {f16, bf16, f32}),
                             checker.batch("q", q, {i8, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz}),
                             checker.batch("scales", scales, {f32})};
  const Shape& extents = checked.x.shape();
  checker.require_shape("q", checked.q, "[M, K]", extents[0], extents[1]);
  checker.require_shape("scales", checked.scales, "[M, 1]", extents[0], 1);
  checker.require_same_order("x", x, {{"q", q}, {"scales", scales}});
  checker.require_distinct_elements("q", checked.q);
  checker.require_distinct_elements("scales", checked.scales);
  checked.shape = {.k = extents[1], .input = x.dtype(), .output = q.dtype()};
  return checked;
}

Call TokenQuantOperands::bind(const TokenQuantKnobs& knobs) const {
  return bind_token_quant(knobs.block_m, knobs.block_k, knobs.launch_options(), x, q, scales);
}

}  // namespace kernels

void token_quant(const Stream& stream, const TensorView& x, const TensorView& q, const TensorView& scales,
                 const TokenQuantOptions& options) {
  const auto operands = kernels::TokenQuantOperands::check(x, q, scales);
  const std::int64_t m = operands.x.shape()[0];
  const auto knobs = kernels::choose_knobs(operands.shape, {}, stream.device(), m, options.config);
  if (m != 0) operands.bind(knobs).launch(stream);
}

}  // namespace tilewright
