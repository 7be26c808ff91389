#include "kernels/gemm/block_fp8_matmul/reference.h"

#include "kernels/common/dot_product.h"

namespace tilewright::kernels {
namespace {

std::vector<double> dequantised(std::vector<double> values, const std::vector<double>& scales, int block_k) {
  for (std::size_t k = 0; k < values.size(); ++k) values[k] *= scales[k / block_k];
  return values;
}

}  // namespace

tuner::Reference block_fp8_matmul_reference(std::span<const tuner::HostMatrix* const> inputs, int block_n,
                                            int block_k, const tuner::Sample& sample, DeviceKind device) {
  const tuner::HostMatrix& a = *inputs[0];
  const tuner::HostMatrix& b = *inputs[1];
  const tuner::HostMatrix& a_scale = *inputs[2];
  const tuner::HostMatrix& b_scale = *inputs[3];
  const std::int64_t terms = a.operand().columns;
  const bool keeps_all_bits = device == DeviceKind::cpu || a.operand().dtype == i8;
  const SumError error = keeps_all_bits ? f32_sum_error(terms) : fp8_unit_sum_error(terms, block_k);

  std::vector<std::vector<double>> weights;
  for (std::int64_t n : sample.columns)
    weights.push_back(dequantised(b.row(n), b_scale.row(n / block_n), block_k));

  tuner::Reference reference{.frobenius_tolerance = error.of_norm};
  for (std::int64_t m : sample.rows) {
    const std::vector<double> activations = dequantised(a.row(m), a_scale.row(m), block_k);
    for (const std::vector<double>& weight : weights) {
      reference.elements.push_back(dot_product(activations, weight, error));
    }
  }
  return reference;
}

}  // namespace tilewright::kernels
