#include "kernels/gemm/router_gemm/reference.h"

#include "kernels/common/dot_product.h"

namespace tilewright::kernels {

tuner::Reference router_gemm_reference(std::span<const tuner::HostMatrix* const> inputs,
                                       const tuner::Sample& sample) {
  const SumError error = f32_sum_error(inputs[0]->operand().columns);
  const std::size_t width = sample.columns.size();
  std::vector<std::vector<double>> weights(width);
  for (std::size_t i = 0; i < width; ++i) weights[i] = inputs[1]->row(sample.columns[i]);

  tuner::Reference reference{.frobenius_tolerance = error.of_norm};
  for (const std::int64_t m : sample.rows) {
    const std::vector<double> token = inputs[0]->row(m);
    for (std::size_t i = 0; i < width; ++i) {
      const auto [sum, tolerance] = dot_product(token, weights[i], error);
      const double before = inputs.size() > 2 ? inputs[2]->at(m, sample.columns[i]) : 0;
      reference.elements.push_back({before + sum, tolerance + (std::abs(before) * error.of_magnitudes)});
    }
  }
  return reference;
}

}  // namespace tilewright::kernels
