#include "kernels/gemm/grouped_gemm/host.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "dsl/operation/operand_checker.h"
#include "kernels/common/choice.h"

namespace tilewright {
namespace kernels {

void check_gemm_problems(const GemmProblems& problems) {
  const OperandChecker checker("grouped_gemm");
  if (problems.dtype != f16 && problems.dtype != bf16) {
    checker.fail(fmt::format("dtype is {}, but must be f16 or bf16", name_of(problems.dtype)));
  }
  const std::int64_t count = checker.matrix("sizes", problems.sizes, {i32}).shape()[0];
  checker.require_shape("sizes", problems.sizes, "[G, 3]", count, 3);
  checker.require_shape("addresses", checker.matrix("addresses", problems.addresses, {i64}), "[G, 3]", count,
                        3);
  checker.require_shape("leading_dimensions",
                        checker.matrix("leading_dimensions", problems.leading_dimensions, {i64}), "[G, 3]",
                        count, 3);
}

void launch_grouped_gemm(const Stream& stream, const GroupedGemmOperands& operands,
                         const GroupedGemmOptions& options) {
  const std::int64_t count = operands.problems.sizes.shape()[0];
  constexpr std::uint64_t usual_count = 8;
  const std::uint64_t groups = options.batch_invariant ? usual_count : std::min(count, max_problems_a_launch);
  const GroupedGemmShape shape{options.typical_n, options.typical_k,
                               static_cast<std::int64_t>(std::bit_ceil(groups))};
  const GroupedGemmKnobs knobs = choose_knobs(shape, Traits::of_type(operands.problems.dtype),
                                              stream.device(), options.typical_m, options.config);
  for (std::int64_t first = 0; first < count; first += max_problems_a_launch) {
    GroupedGemmOperands part = operands;
    auto cut = [&](TensorView& table) {
      table = table.slice(0, first, std::min(count, first + max_problems_a_launch));
    };
    cut(part.problems.sizes);
    cut(part.problems.addresses);
    cut(part.problems.leading_dimensions);
    if (part.scatter) cut(part.scatter->first_rows);
    bind_grouped_gemm(knobs.tiling, knobs.launch_options(), part).launch(stream);
  }
}

}  // namespace kernels

void grouped_gemm(const Stream& stream, const GemmProblems& problems, const GroupedGemmOptions& options) {
  kernels::check_gemm_problems(problems);
  for (const std::int64_t size : {options.typical_m, options.typical_n, options.typical_k}) {
    kernels::OperandChecker("grouped_gemm").require_within("a typical size", size, 0, kernels::max_extent);
  }
  kernels::launch_grouped_gemm(stream, {problems, options.b_is_k_by_n}, options);
}

}  // namespace tilewright
