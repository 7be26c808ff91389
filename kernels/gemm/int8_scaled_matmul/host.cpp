#include "kernels/gemm/int8_scaled_matmul/host.h"

#include <fmt/format.h>

#include "dsl/operation/operand_checker.h"
#include "kernels/common/choice.h"
#include "kernels/common/workload_operands.h"
#include "kernels/gemm/int8_scaled_matmul/kernel.h"
#include "tilewright/kernels.h"

namespace tilewright {
namespace kernels {
namespace {

constexpr OperandChecker checker("int8_scaled_matmul");
/// One more product of -128 and -128 would overflow the sum.
constexpr std::int64_t longest_k = max_extent / (128 * 128);

/// Quantisers and checkpoints keep scales as a column, and upstream's kernel takes a vector.
TensorView as_vector(std::string_view name, const TensorView& scales, std::string_view letter,
                     std::int64_t length) {
  const bool is_column = scales.rank() > 1 && scales.shape()[scales.rank() - 1] == 1;
  const TensorView vector = is_column ? only_row(checker.batch(name, scales, {f32}).t()) : scales;
  checker.require_vector(name, vector, f32, letter, length);
  return vector;
}

}  // namespace

Int8ScaledOperands Int8ScaledOperands::check(const TensorView& a, const TensorView& b,
                                             const TensorView& a_scale, const TensorView& b_scale,
                                             const std::optional<TensorView>& bias, const TensorView& out) {
  const TensorView rows = checker.batch("a", a, {i8});
  const TensorView result = checker.batch("out", out, {f16, bf16, f32});
  const std::int64_t m = rows.shape()[0];
  const std::int64_t k = rows.shape()[1];
  const std::int64_t n = result.shape()[1];
  checker.require_shape("out", result, "[M, N]", m, n);
  checker.require_shape("b", checker.matrix("b", b, {i8}), "[N, K]", n, k);
  checker.require_same_order("a", a, {{"a_scale", a_scale}, {"out", out}});
  checker.require_distinct_elements("out", result);
  if (bias) checker.require_vector("bias", *bias, out.dtype(), "N", n);
  if (k > longest_k) {
    checker.fail(fmt::format(
        "K is {}, and past {} an i32 sum can overflow. Split K, or use block_int8_matmul.", k, longest_k));
  }
  return {rows,
          b,
          as_vector("a_scale", a_scale, "M", m),
          as_vector("b_scale", b_scale, "N", n),
          bias,
          result,
          {n, k, i8, out.dtype()}};
}

Call Int8ScaledOperands::bind(const MatmulKnobs& knobs) const {
  return bind_int8_scaled_matmul(knobs.tiling, knobs.launch_options(), a, b, a_scale, b_scale, bias, out);
}

}  // namespace kernels

void int8_scaled_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                        const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                        const Int8ScaledMatmulOptions& options) {
  const auto operands = kernels::Int8ScaledOperands::check(a, b, a_scale, b_scale, options.bias, out);
  const auto knobs = kernels::choose_knobs(operands.shape, operands.traits(), stream.device(),
                                           operands.a.shape()[0], options.config);
  if (out.shape().size() != 0) operands.bind(knobs).launch(stream);
}

}  // namespace tilewright
