// For the matmuls' references: the exact sum, and how far a right kernel may stray from it before rounding.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "tilewright/dtype.h"
#include "tilewright/reference.h"

namespace tilewright::kernels {

struct SumError {
  double of_magnitudes = 0;  ///< For one element, relative to the sum of its terms' magnitudes.
  double of_norm = 0;        ///< For all elements together, with random data.
};

/// Each f32 addition may lose a whole last place, since tensor cores truncate. Scaling adds a few more.
inline SumError f32_sum_error(std::int64_t terms) {
  const auto operations = static_cast<double>(terms + 4);
  return {operations * 0x1p-23, std::max(1e-5, operations * 0x1p-25)};
}

/// Hopper's FP8 unit lines each product up with the running sum and keeps about 14 bits of it, until the sum
/// moves to f32 at the end of a scale group. These allow several times the usual loss.
inline SumError fp8_unit_sum_error(std::int64_t terms, std::int64_t group) {
  const double growth = std::sqrt(std::max(1.0, static_cast<double>(std::min(terms, group)) / 128));
  const SumError f32_part = f32_sum_error(terms);
  return {f32_part.of_magnitudes + growth * 0x1p-10, std::max(f32_part.of_norm, growth * 8e-4)};
}

inline Reference::Element dot_product(std::span<const double> left, std::span<const double> right,
                                      const SumError& error) {
  double sum = 0;
  double magnitudes = 0;
  for (std::size_t k = 0; k < left.size(); ++k) {
    const double term = left[k] * right[k];
    sum += term;
    magnitudes += std::abs(term);
  }
  return {sum, magnitudes * error.of_magnitudes};
}

/// Each sampled row times each sampled column. `finish` makes an element of a product, given where it lies.
template <typename Row, typename Column, typename Finish>
Reference products(const Sample& sample, const SumError& error, Row row_at, Column column_at, Finish finish) {
  std::vector<std::vector<double>> columns;
  for (const std::int64_t n : sample.columns) columns.push_back(column_at(n));
  Reference reference{.frobenius_tolerance = error.of_norm};
  for (const std::int64_t m : sample.rows) {
    const std::vector<double> row = row_at(m);
    for (std::size_t i = 0; i < columns.size(); ++i)
      reference.elements.push_back(finish(dot_product(row, columns[i], error), m, sample.columns[i]));
  }
  return reference;
}

template <typename Row, typename Column>
Reference products(const Sample& sample, const SumError& error, Row row_at, Column column_at) {
  return products(sample, error, row_at, column_at,
                  [](const Reference::Element& product, std::int64_t, std::int64_t) { return product; });
}

/// An epilogue in f32, whose conversion of the sum, two scales and bias may each round.
inline Reference::Element scaled_and_biased(const Reference::Element& sum, double scale, double bias) {
  constexpr double rounding_error = 4 * 0x1p-24;
  const double product = sum.value * scale;
  return {product + bias,
          (sum.tolerance * std::abs(scale)) + ((std::abs(product) + std::abs(bias)) * rounding_error)};
}

/// To the nearest value of the type.
inline double rounded(DType dtype, double value) {
  std::uint64_t bits = 0;
  store_element(dtype, &bits, value);
  return load_element(dtype, &bits);
}

}  // namespace tilewright::kernels
