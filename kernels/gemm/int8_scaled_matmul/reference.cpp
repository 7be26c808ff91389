#include "kernels/gemm/int8_scaled_matmul/reference.h"

#include "kernels/common/dot_product.h"

namespace tilewright::kernels {

tuner::Reference int8_scaled_matmul_reference(std::span<const tuner::HostMatrix* const> inputs,
                                              const tuner::Sample& sample) {
  // The sum is exact. Its conversion, the two scales and the bias may each round.
  constexpr double rounding_error = 4 * 0x1p-24;
  std::vector<std::vector<double>> weights;
  for (const std::int64_t n : sample.columns) weights.push_back(inputs[1]->row(n));

  tuner::Reference reference{.frobenius_tolerance = rounding_error};
  for (const std::int64_t m : sample.rows) {
    const std::vector<double> row = inputs[0]->row(m);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const std::int64_t n = sample.columns[i];
      const double product =
          dot_product(row, weights[i], {}).value * inputs[2]->at(0, m) * inputs[3]->at(0, n);
      const double bias = inputs.size() > 4 ? inputs[4]->at(0, n) : 0;
      reference.elements.push_back({product + bias, (std::abs(product) + std::abs(bias)) * rounding_error});
    }
  }
  return reference;
}

}  // namespace tilewright::kernels
