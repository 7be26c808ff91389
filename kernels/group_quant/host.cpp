#include "kernels/group_quant/host.h"

#include <fmt/format.h>

#include "kernels/choice.h"
#include "kernels/group_quant/kernel.h"
#include "kernels/operands.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {

GroupQuantOperands GroupQuantOperands::check(const TensorView& x, const TensorView& q,
                                             const TensorView& scales, int group_size) {
  const OperandChecker checker("group_quant");
  checker.require_positive("group_size", group_size);
  GroupQuantOperands checked{checker.batch("x", x, {f16, bf16, f32}),
                             checker.batch("q", q, {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, i8}),
                             checker.batch("scales", scales, {f32})};
  const std::int64_t m = checked.x.shape()[0];
  const std::int64_t k = checked.x.shape()[1];
  if (k % group_size != 0) {
    checker.fail(
        fmt::format("group_size {} does not divide K = {}. Pad x, or choose another size.", group_size, k));
  }
  checker.require_shape("q", checked.q, "[M, K]", m, k);
  checker.require_shape("scales", checked.scales, "[M, K / group_size]", m, k / group_size);
  checker.require_same_order("x", x, {{"q", q}, {"scales", scales}});
  checker.require_distinct_elements("q", checked.q);
  checker.require_distinct_elements("scales", checked.scales);
  checked.shape = {{}, k, group_size, x.dtype(), q.dtype()};
  return checked;
}

Call GroupQuantOperands::bind(const GroupQuantKnobs& knobs) const {
  return bind_group_quant(knobs.block_m, knobs.launch_options(), shape.group_size, x, q, scales);
}

}  // namespace kernels

void group_quant(const Stream& stream, const TensorView& x, const TensorView& q, const TensorView& scales,
                 const GroupQuantOptions& options) {
  const auto operands = kernels::GroupQuantOperands::check(x, q, scales, options.group_size);
  const auto knobs = kernels::choose_knobs(operands.shape, operands.traits(), stream.device(),
                                           operands.x.shape()[0], options.config);
  if (x.shape().size() != 0) operands.bind(knobs).launch(stream);
}

}  // namespace tilewright
