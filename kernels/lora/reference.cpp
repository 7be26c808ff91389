#include "kernels/lora/reference.h"

#include <cmath>
#include <map>

#include "kernels/common/dot_product.h"

namespace tilewright::kernels {
namespace {

/// Converts each row that is asked for once.
class Rows {
 public:
  Rows(const Operands& in, Name name) : in_(&in), name_(name) {}

  const std::vector<double>& operator[](std::int64_t row) {
    auto [found, is_new] = rows_.try_emplace(row);
    if (is_new) found->second = in_->row(name_, row);
    return found->second;
  }

 private:
  const Operands* in_;
  Name name_;
  std::map<std::int64_t, std::vector<double>> rows_;
};

/// Within its tolerance a sum may lie on either side of a tie.
Reference::Element rounded_product(DType dtype, const Reference::Element& sum, double factor = 1) {
  const double least = rounded(dtype, (sum.value - sum.tolerance) * factor);
  const double greatest = rounded(dtype, (sum.value + sum.tolerance) * factor);
  return {rounded(dtype, sum.value * factor), std::abs(greatest - least)};
}

/// A few products lie so near a tie that they round the other way.
double error_of_ties(DType dtype) { return dtype == bf16 ? 0x1p-10 : 0x1p-13; }

}  // namespace

Reference lora_shrink_reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  const SumError error = f32_sum_error(in.size("K"));
  const std::int64_t columns = in["weights"].shape()[1];
  Rows weights(in, "weights");
  Reference reference{.frobenius_tolerance = error.of_norm};
  for (const std::int64_t token : sample.rows) {
    const std::vector<double> row = in.row("x", token);
    for (const std::int64_t n : sample.columns)
      reference.elements.push_back(
          dot_product(row, weights[(token % in.size("adapters") * columns) + n], error));
  }
  return reference;
}

Reference lora_expand_reference(const Operands& in, std::string_view /*output*/, const Sample& sample) {
  const DType dtype = in.dtype("x");
  const std::int64_t rank = in.size("R");
  Rows weights(in, "weights");
  Reference reference{.frobenius_tolerance = error_of_ties(dtype)};
  for (const std::int64_t token : sample.rows) {
    const std::vector<double> row = in.row("x", token), before = in.row("out", token);
    const std::int64_t slot = token % in.size("adapters");
    for (const std::int64_t n : sample.columns) {
      const std::int64_t slice = n < in.size("first_edge") ? 0 : n < in.size("second_edge") ? 1 : 2;
      const Reference::Element sum = dot_product(std::span(row).subspan(slice * rank, rank),
                                                 weights[(slot * in.size("K")) + n], f32_sum_error(rank));
      // The product is rounded before it is added.
      const auto [product, tolerance] = rounded_product(dtype, sum, in.at("scalings", 0, slot));
      const double total = before[n] + product;
      reference.elements.push_back({total, tolerance + (std::abs(total) * 0x1p-23)});
    }
  }
  return reference;
}

Reference lora_grouped_gemm_reference(const Operands& in, std::string_view output, const Sample& sample) {
  const DType dtype = in.dtype("x");
  const std::int64_t module = output.back() - '0', rank = in.size("max_rank"), slots = in.size("adapters");
  Rows a(in, "a"), b(in, "b");
  Reference reference{.frobenius_tolerance = error_of_ties(dtype)};
  for (const std::int64_t token : sample.rows) {
    const std::vector<double> row = in.row("x", token);
    const std::int64_t matrix = (module * slots) + (token % slots);
    std::vector<double> low(rank), doubts(rank);
    for (std::int64_t r = 0; r < rank; ++r) {
      const auto [value, doubt] =
          rounded_product(dtype, dot_product(row, a[(matrix * rank) + r], f32_sum_error(in.size("K"))));
      low[r] = value;
      doubts[r] = doubt;
    }
    for (const std::int64_t n : sample.columns) {
      const std::vector<double>& weights = b[(matrix * in.size("N")) + n];
      const auto [sum, tolerance] = dot_product(low, weights, f32_sum_error(rank));
      reference.elements.push_back(
          {sum, tolerance + dot_product(doubts, weights, {.of_magnitudes = 1}).tolerance});
    }
  }
  return reference;
}

}  // namespace tilewright::kernels
