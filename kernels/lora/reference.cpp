#include "kernels/lora/reference.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/common/dot_product.h"

namespace tilewright::kernels {
namespace {

/// Converts each row that is asked for once.
class Rows {
 public:
  explicit Rows(const tuner::HostMatrix& matrix) : matrix_(&matrix) {}

  const std::vector<double>& operator[](std::int64_t row) {
    auto [found, is_new] = rows_.try_emplace(row);
    if (is_new) found->second = matrix_->row(row);
    return found->second;
  }

 private:
  const tuner::HostMatrix* matrix_;
  std::map<std::int64_t, std::vector<double>> rows_;
};

double rounded(DType dtype, double value) {
  std::uint64_t bits = 0;
  store_element(dtype, &bits, value);
  return load_element(dtype, &bits);
}

}  // namespace

tuner::Reference lora_shrink_reference(const tuner::HostMatrix& x, const tuner::HostMatrix& weights,
                                       int slots, const tuner::Sample& sample) {
  const SumError error = f32_sum_error(x.operand().columns);
  const std::int64_t columns = weights.operand().rows / slots;
  Rows weight_rows(weights);
  tuner::Reference reference{.frobenius_tolerance = error.of_norm};
  for (const std::int64_t token : sample.rows) {
    const std::vector<double> row = x.row(token);
    for (const std::int64_t n : sample.columns) {
      reference.elements.push_back(dot_product(row, weight_rows[token % slots * columns + n], error));
    }
  }
  return reference;
}

tuner::Reference lora_expand_reference(const tuner::HostMatrix& x, const tuner::HostMatrix& weights,
                                       const tuner::HostMatrix& scalings, const tuner::HostMatrix& base,
                                       std::span<const std::int64_t> slice_offsets,
                                       const tuner::Sample& sample) {
  const DType dtype = x.operand().dtype;
  const std::int64_t rank = weights.operand().columns;
  const SumError error = f32_sum_error(rank);
  Rows weight_rows(weights);
  // A few products lie so near a tie that they round the other way.
  tuner::Reference reference{.frobenius_tolerance = dtype == bf16 ? 0x1p-10 : 0x1p-13};
  for (const std::int64_t token : sample.rows) {
    const std::vector<double> row = x.row(token);
    const std::int64_t slot = token % scalings.operand().columns;
    const double scaling = scalings.at(0, slot);
    for (const std::int64_t n : sample.columns) {
      const std::int64_t slice = std::ranges::upper_bound(slice_offsets, n) - slice_offsets.begin() - 1;
      const auto [sum, tolerance] = dot_product(std::span(row).subspan(slice * rank, rank),
                                                weight_rows[slot * slice_offsets.back() + n], error);
      // The product is rounded before it is added.
      const double least = rounded(dtype, (sum - tolerance) * scaling);
      const double greatest = rounded(dtype, (sum + tolerance) * scaling);
      const double total = base.at(token, n) + rounded(dtype, sum * scaling);
      reference.elements.push_back({total, std::abs(greatest - least) + std::abs(total) * 0x1p-23});
    }
  }
  return reference;
}

}  // namespace tilewright::kernels
