// Between the matrices that the tuner holds and the vectors and arrays that kernels take.
#pragma once

#include <string>
#include <vector>

#include "tuner/measure/host_matrix.h"

namespace tilewright::kernels {

template <typename T>
tuner::Operand index_operand(const std::string& name, const std::vector<T>& values, DType dtype = i32) {
  return {.name = name,
          .dtype = dtype,
          .rows = 1,
          .columns = std::ssize(values),
          .content = std::vector<double>(values.begin(), values.end())};
}

inline TensorView only_row(const TensorView& matrix) {
  return {matrix.device(), matrix.data(), matrix.dtype(), {matrix.shape()[1]}, {matrix.strides()[1]}};
}

/// [count * rows, columns] as [count, rows, columns].
inline TensorView with_rows_parted(const TensorView& matrix, std::int64_t count) {
  const std::int64_t rows = matrix.shape()[0] / count;
  const Shape& strides = matrix.strides();
  return {matrix.device(),
          matrix.data(),
          matrix.dtype(),
          {count, rows, matrix.shape()[1]},
          {rows * strides[0], strides[0], strides[1]}};
}

/// [rows, count * columns] as [rows, count, columns].
inline TensorView with_columns_parted(const TensorView& matrix, std::int64_t count) {
  const std::int64_t columns = matrix.shape()[1] / count;
  const Shape& strides = matrix.strides();
  return {matrix.device(),
          matrix.data(),
          matrix.dtype(),
          {matrix.shape()[0], count, columns},
          {strides[0], columns * strides[1], strides[1]}};
}

}  // namespace tilewright::kernels
