#include "kernels/group_quant/reference.h"

#include <algorithm>
#include <cmath>

namespace tilewright::kernels {
namespace {

/// Four last places of an f32, which lets a division be approximate.
constexpr double division_error = 0x1p-21;

/// The kernel is specified in f32, and which way a quotient is converted can hang on that rounding.
double to_f32(double value) { return static_cast<float>(value); }

double group_scale(const tuner::HostMatrix& x, std::int64_t row, std::int64_t group, int group_size,
                   DType quantised) {
  double largest = to_f32(1e-10);
  for (std::int64_t k = group * group_size; k < (group + 1) * group_size; ++k) {
    largest = std::max(largest, std::abs(x.at(row, k)));
  }
  if (quantised == i8) return to_f32(largest / 127);
  if (quantised == e4m3fnuz) return to_f32(largest / 224);
  return to_f32(largest / (quantised == e4m3fn ? 448 : 57344));
}

tuner::Reference::Element quotient(double value) { return {value, std::abs(value) * division_error}; }

/// One integer, or two if the quotient may lie on either side of a half.
tuner::Reference::Element nearest_integers(const tuner::Reference::Element& element) {
  const double low = std::nearbyint(element.value - element.tolerance);
  const double high = std::nearbyint(element.value + element.tolerance);
  return {(low + high) / 2, (high - low) / 2};
}

}  // namespace

tuner::Reference quantised_values_reference(const tuner::HostMatrix& x, int group_size, DType quantised,
                                            const tuner::Sample& sample) {
  tuner::Reference reference{.frobenius_tolerance = division_error};
  for (std::int64_t row : sample.rows) {
    std::int64_t group = -1;
    double scale = 0;
    for (std::int64_t k : sample.columns) {
      if (k / group_size != group) {
        group = k / group_size;
        scale = group_scale(x, row, group, group_size, quantised);
      }
      const tuner::Reference::Element element = quotient(to_f32(x.at(row, k) / scale));
      reference.elements.push_back(quantised == i8 ? nearest_integers(element) : element);
    }
  }
  return reference;
}

tuner::Reference group_scales_reference(const tuner::HostMatrix& x, int group_size, DType quantised,
                                        const tuner::Sample& sample) {
  tuner::Reference reference{.frobenius_tolerance = division_error};
  for (std::int64_t row : sample.rows) {
    for (std::int64_t group : sample.columns) {
      reference.elements.push_back(quotient(group_scale(x, row, group, group_size, quantised)));
    }
  }
  return reference;
}

}  // namespace tilewright::kernels
