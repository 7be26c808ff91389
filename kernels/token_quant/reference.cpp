#include "kernels/token_quant/reference.h"

#include <algorithm>
#include <cmath>

namespace tilewright::kernels {

tuner::Reference token_int8_reference(const tuner::HostMatrix& x, const tuner::Sample& sample) {
  tuner::Reference reference;
  for (const std::int64_t m : sample.rows) {
    const std::vector<double> row = x.row(m);
    float largest = 1e-10F;
    for (const double value : row) largest = std::max(largest, std::abs(static_cast<float>(value)));
    for (const std::int64_t k : sample.columns)
      reference.elements.push_back({std::round(static_cast<float>(row[k]) * (127 / largest))});
  }
  return reference;
}

}  // namespace tilewright::kernels
