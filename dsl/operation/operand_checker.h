// Checks of a host function's operands. They allocate nothing unless they fail.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string_view>
#include <utility>

#include "tilewright/tensor.h"

namespace tilewright::kernels {

constexpr std::int64_t max_extent = std::numeric_limits<std::int32_t>::max();

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return ceil_div(value, step) * step;
}

class OperandChecker {
 public:
  constexpr explicit OperandChecker(std::string_view kernel) : kernel_(kernel) {}

  /// The operand, which has one of these types, with its leading dimensions merged into one.
  TensorView batch(std::string_view name, const TensorView& operand,
                   std::initializer_list<DType> dtypes) const;
  /// The operand, which has one of these types and two dimensions.
  TensorView matrix(std::string_view name, const TensorView& operand,
                    std::initializer_list<DType> dtypes) const;
  /// The length of the operand, which has this type and one dimension.
  std::int64_t vector(std::string_view name, const TensorView& operand, DType dtype) const;

  void require_vector(std::string_view name, const TensorView& operand, DType dtype, std::string_view formula,
                      std::int64_t length) const;
  /// `formula` is the shape in letters, such as "[M, N]".
  void require_shape(std::string_view name, const TensorView& matrix, std::string_view formula,
                     std::int64_t rows, std::int64_t columns) const;
  void require_array(std::string_view name, const TensorView& operand, DType dtype, std::string_view formula,
                     const Shape& shape) const;
  /// Leading dimensions are merged, so [batch, time, ...] would otherwise pass for [time, batch, ...].
  void require_same_order(std::string_view name, const TensorView& first,
                          std::initializer_list<std::pair<std::string_view, const TensorView&>> others) const;
  /// Two elements of an output must not share an address. With over two axes, each stride must step over all
  /// that the smaller ones reach.
  void require_distinct_elements(std::string_view name, const TensorView& out) const;
  /// A contiguous vector of i8, aligned to 16 bytes. `sizer` is the function that gives `bytes`.
  void require_scratch(const TensorView& scratch, std::int64_t bytes, std::string_view sizer) const;
  /// An operand of any launch may be overwritten by another, so the launches' own checks do not suffice.
  void require_outside(const TensorView& scratch,
                       std::initializer_list<std::pair<std::string_view, const TensorView&>> operands) const;
  void require_positive(std::string_view name, int value) const;
  void require_within(std::string_view name, std::int64_t value, std::int64_t least,
                      std::int64_t greatest) const;

  [[noreturn]] void fail(std::string_view message) const;

 private:
  std::string_view kernel_;
};

}  // namespace tilewright::kernels
