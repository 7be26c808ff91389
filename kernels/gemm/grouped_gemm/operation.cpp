// The tuner's G problems have M rows each. Their matrices are stacked, and the addresses are offsets into the
// stacks. A call has no stacks, and gives M, N and K as those of a typical problem.
#include <fmt/format.h>

#include <bit>

#include "kernels/common/dot_product.h"
#include "kernels/gemm/grouped_gemm/kernel.h"
#include "tilewright/error.h"

namespace tilewright {
namespace kernels {
namespace {

void when_tuning(Sizes& sizes) {
  const int count = sizes.size("G");
  if (count > max_problems_a_launch || !std::has_single_bit(static_cast<unsigned>(count)))
    throw InputError(
        fmt::format("--G is {}, but must be a power of two up to {}", count, max_problems_a_launch));
  sizes.set("problems", count);
}

void chosen_for(Sizes& sizes) {
  constexpr unsigned usual_count = 8;
  const unsigned count = std::min<unsigned>(sizes.size("problems"), max_problems_a_launch);
  sizes.set("G", sizes.is_on("batch_invariant") ? usual_count : std::bit_ceil(count));
}

/// A table with the row `row_of(g, m, n, k)` for each problem.
OperandDescription table(std::string name, DType dtype, auto row_of) {
  return input(std::move(name), {"problems", 3}, dtype).with_content([=](const Sizes& sizes) {
    std::vector<double> all;
    for (int group = 0; group < sizes.size("G"); ++group) {
      const std::array<double, 3> row = row_of(group, sizes.size("M"), sizes.size("N"), sizes.size("K"));
      all.insert(all.end(), row.begin(), row.end());
    }
    return all;
  });
}

Reference reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  const SumError error = f32_sum_error(in.size("K"));
  Reference all{.frobenius_tolerance = error.of_norm};
  for (auto first = sample.rows.begin(); first != sample.rows.end();) {
    const std::int64_t group = *first / in.batch();
    const auto last =
        std::find_if(first, sample.rows.end(), [&](std::int64_t m) { return m / in.batch() != group; });
    const Reference part = products(
        {{first, last}, sample.columns}, error, [&](std::int64_t m) { return in.row("a", m); },
        [&](std::int64_t n) { return in.row("b", (group * in.size("N")) + n); });
    all.elements.insert(all.elements.end(), part.elements.begin(), part.elements.end());
    first = last;
  }
  return all;
}

}  // namespace

const Operation& grouped_gemm_operation() {
  constexpr auto never = [](const Sizes& /*sizes*/) { return false; };
  static const Operation operation(with_grouped_gemm_space({
      .name = "grouped_gemm",
      .summary = "G products of [M, K] and [N, K] transposed, described by tables on the device",
      .operands = {input("a", {"G", "M", "K"}, {bf16, f16}).optional(),
                   input("b", {"G", "N", "K"}, like("a")).optional(),
                   table("sizes", i32,
                         [](double, double m, double n, double k) { return std::array{m, n, k}; }),
                   table("addresses", i64,
                         [](double g, double m, double n, double k) {
                           return std::array{2 * g * m * k, 2 * g * n * k, 2 * g * m * n};
                         }),
                   table("leading_dimensions", i64,
                         [](double, double, double n, double k) { return std::array{k, k, n}; }),
                   input("first_rows", {"problems"}, i32).optional(never),
                   input("rows", {"listed_rows"}, i32).optional(never),
                   output("c", {"G", "M", "N"}, like("a")).optional()},
      .symbols = {{"N", 64, "columns of the output"},
                  {"K", 256, "columns of the activations"},
                  {"G", 8, "problems, of M rows each"},
                  flagless("problems"),
                  flagless("listed_rows")},
      .options = {host_option("b_is_k_by_n"), host_option("batch_invariant")},
      .bind = bind_grouped_gemm,
      .when_tuning = when_tuning,
      .reference = reference,
      .flops = "2 * G * M * N * K",
      .chosen_for = chosen_for,
      .file_names = {{"grouped_gemm,N={N},K={K},G={G},device_name={device}.json"}},
  }));
  return operation;
}

Calls bind_grouped_gemms(Device device, const GemmProblems& problems, const GroupedGemmOptions& options,
                         const std::optional<RowScatter>& scatter) {
  const Operation& operation = grouped_gemm_operation();
  const Operands operands = operation.check(
      device,
      {std::nullopt, std::nullopt, problems.sizes, problems.addresses, problems.leading_dimensions,
       scatter ? OperandArgument(scatter->first_rows) : std::nullopt,
       scatter ? OperandArgument(scatter->rows) : std::nullopt, std::nullopt},
      {{"dtype", problems.dtype},
       {"M", options.typical_m},
       {"N", options.typical_n},
       {"K", options.typical_k},
       {"b_is_k_by_n", options.b_is_k_by_n},
       {"batch_invariant", options.batch_invariant}});
  return bind_grouped_gemm(operands, operation.choose(operands, options.config));
}

}  // namespace kernels

void grouped_gemm(const Stream& stream, const GemmProblems& problems, const GroupedGemmOptions& options) {
  kernels::bind_grouped_gemms(stream.device(), problems, options).launch(stream);
}

}  // namespace tilewright
