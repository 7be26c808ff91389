#include "kernels/gemm/matmul/reference.h"

#include "kernels/common/dot_product.h"

namespace tilewright::kernels {

tuner::Reference matmul_reference(const tuner::HostMatrix& a, const tuner::HostMatrix& b,
                                  const tuner::Sample& sample) {
  const SumError error = f32_sum_error(a.operand().columns);
  std::vector<std::vector<double>> columns;
  for (std::int64_t n : sample.columns) columns.push_back(b.column(n));

  tuner::Reference reference{.frobenius_tolerance = error.of_norm};
  for (std::int64_t m : sample.rows) {
    const std::vector<double> row = a.row(m);
    for (const std::vector<double>& column : columns)
      reference.elements.push_back(dot_product(row, column, error));
  }
  return reference;
}

}  // namespace tilewright::kernels
