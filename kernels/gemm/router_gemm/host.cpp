#include "kernels/gemm/router_gemm/host.h"

#include <fmt/format.h>

#include "dsl/operation/operand_checker.h"
#include "kernels/common/choice.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr OperandChecker checker("router_gemm");

}  // namespace

RouterOperands RouterOperands::check(const TensorView& x, const TensorView& weight, const TensorView& out,
                                     bool is_atomic) {
  RouterOperands checked{checker.batch("x", x, {f16, bf16}), checker.matrix("weight", weight, {x.dtype()}),
                         checker.batch("out", out, {f32, f16, bf16})};
  if (is_atomic && out.dtype() != f32)
    checker.fail(
        fmt::format("out is {}, but atomic sums are kept in it, so it must be f32", name_of(out.dtype())));
  checked.shape = {{}, checked.out.shape()[1], checked.x.shape()[1], x.dtype(), out.dtype(), is_atomic};
  checker.require_shape("out", checked.out, "[M, N]", checked.x.shape()[0], checked.shape.n);
  checker.require_shape("weight", weight, "[N, K]", checked.shape.n, checked.shape.k);
  checker.require_same_order("x", x, {{"out", out}});
  checker.require_distinct_elements("out", checked.out);
  return checked;
}

Call RouterOperands::bind(const RouterKnobs& knobs) const {
  if (!shape.is_atomic && knobs.tiling.split_k > most_ordered_parts) {
    checker.fail(fmt::format("\"split_k\" is {}, but must be from 1 to {} unless the sums are atomic",
                             knobs.tiling.split_k, most_ordered_parts));
  }
  return bind_router_gemm(knobs.tiling, {.num_warps = knobs.num_warps, .num_stages = knobs.num_stages},
                          shape.is_atomic, x, weight, out);
}

}  // namespace kernels

void router_gemm(const Stream& stream, const TensorView& x, const TensorView& weight, const TensorView& out,
                 const RouterGemmOptions& options) {
  const auto operands = kernels::RouterOperands::check(x, weight, out, options.atomic);
  const auto knobs = kernels::choose_knobs(operands.shape, operands.traits(), stream.device(),
                                           operands.x.shape()[0], options.config);
  if (out.shape().size() != 0) operands.bind(knobs).launch(stream);
}

}  // namespace tilewright
