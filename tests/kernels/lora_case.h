// Small whole numbers, so that every LoRA product is exact, and the device must match the host in every bit.
#pragma once

#include <catch2/catch.hpp>
#include <cmath>
#include <limits>
#include <vector>

#include "tests/support/choices.h"
#include "tests/support/device.h"
#include "tilewright/tensor.h"

namespace tilewright::testing {

constexpr double unset = std::numeric_limits<double>::quiet_NaN();

inline double rounded(DType dtype, double value) {
  std::uint64_t bits = 0;
  store_element(dtype, &bits, value);
  return load_element(dtype, &bits);
}

struct Numbers {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<double> values = std::vector(rows * columns, unset);

  static Numbers random(Choices& choices, std::int64_t rows, std::int64_t columns) {
    Numbers numbers{rows, columns};
    for (double& value : numbers.values) value = choices.among({-2, -1, 1, 2});
    return numbers;
  }

  double& at(std::int64_t row, std::int64_t column) { return values.at(row * columns + column); }
  double at(std::int64_t row, std::int64_t column) const { return values.at(row * columns + column); }
  Tensor on(const Stream& stream, DType dtype) const {
    return Tensor::from_values(stream, dtype, {rows, columns}, values);
  }
  void write_to(const Stream& stream, const Tensor& tensor) const {
    const Tensor source = on(stream, tensor.dtype());
    tensor.copy_from(stream, source);
    stream.synchronize();
  }

  /// Of `count` elements of this row, from `first` on, with the start of a row of `other`.
  double dot(std::int64_t row, std::int64_t first, std::int64_t count, const Numbers& other,
             std::int64_t other_row) const {
    double sum = 0;
    for (std::int64_t i = 0; i < count; ++i) sum += at(row, first + i) * other.at(other_row, i);
    return sum;
  }

  /// NaN must be where it is expected, too.
  void require_in(const Stream& stream, const Tensor& tensor) const {
    const std::vector<double> actual = tensor.to_values(stream);
    REQUIRE(actual.size() == values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (actual[i] == values[i] || (std::isnan(actual[i]) && std::isnan(values[i]))) continue;
      FAIL("[" << i / columns << ", " << i % columns << "] is " << actual[i] << ", not " << values[i]);
    }
  }
};

/// a is [S * rank, K] and b is [N, rank].
struct TestAdapter {
  int rank = 0;
  float scaling = 1;
  Numbers a, b;

  static TestAdapter random(Choices& choices, int rank, std::int64_t k,
                            const std::vector<std::int64_t>& offsets) {
    return {rank, choices.among({0.5F, 1.0F, 2.0F}),
            Numbers::random(choices, (std::ssize(offsets) - 1) * rank, k),
            Numbers::random(choices, offsets.back(), rank)};
  }

  void shrink(DType dtype, const Numbers& x, std::int64_t row, Numbers& low_rank) const {
    for (std::int64_t n = 0; n < a.rows; ++n)
      low_rank.at(row, n) = rounded(dtype, x.dot(row, 0, x.columns, a, n));
  }

  void expand(DType dtype, const Numbers& low_rank, std::int64_t row,
              const std::vector<std::int64_t>& offsets, Numbers& out) const {
    for (std::int64_t slice = 0; slice + 1 < std::ssize(offsets); ++slice) {
      for (std::int64_t n = offsets[slice]; n < offsets[slice + 1]; ++n) {
        const double change = rounded(dtype, scaling * low_rank.dot(row, slice * rank, rank, b, n));
        out.at(row, n) = rounded(dtype, out.at(row, n) + change);
      }
    }
  }
};

}  // namespace tilewright::testing
