#include "kernels/gemm/matmul/host.h"

#include "dsl/operation/operand_checker.h"
#include "kernels/common/choice.h"
#include "kernels/gemm/matmul/kernel.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {

MatmulOperands MatmulOperands::check(const TensorView& a, const TensorView& b, const TensorView& out) {
  const OperandChecker checker("matmul");
  MatmulOperands checked{checker.batch("a", a, {f16, bf16}), checker.matrix("b", b, {a.dtype()}),
                         checker.batch("out", out, {f16, bf16, f32})};
  const std::int64_t m = checked.a.shape()[0];
  const std::int64_t k = checked.a.shape()[1];
  const std::int64_t n = checked.out.shape()[1];
  checker.require_shape("out", checked.out, "[M, N]", m, n);
  checker.require_shape("b", b, "[K, N]", k, n);
  checker.require_same_order("a", a, {{"out", out}});
  checker.require_distinct_elements("out", checked.out);
  checked.shape = {n, k, a.dtype(), out.dtype()};
  return checked;
}

Call MatmulOperands::bind(const MatmulKnobs& knobs) const {
  return bind_matmul(knobs.tiling, knobs.launch_options(), a, b, out);
}

}  // namespace kernels

void matmul(const Stream& stream, const TensorView& a, const TensorView& b, const TensorView& out,
            const MatmulOptions& options) {
  const auto operands = kernels::MatmulOperands::check(a, b, out);
  const auto knobs = kernels::choose_knobs(operands.shape, operands.traits(), stream.device(),
                                           operands.a.shape()[0], options.config);
  if (out.shape().size() != 0) operands.bind(knobs).launch(stream);
}

}  // namespace tilewright
