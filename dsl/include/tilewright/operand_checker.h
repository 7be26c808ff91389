// Checks that name the function whose operands they refuse. They allocate nothing unless they fail.
#pragma once

#include <cstdint>
#include <string_view>

#include "tilewright/tensor.h"

namespace tilewright {

class OperandChecker {
 public:
  constexpr explicit OperandChecker(std::string_view function) : function_(function) {}

  /// The operand as a matrix, with its leading dimensions merged into one.
  TensorView merge_rows(std::string_view name, const TensorView& operand) const;
  /// `formula` is the shape in letters, such as "[M, N]".
  void require_array(std::string_view name, const TensorView& operand, DType dtype, std::string_view formula,
                     const Shape& shape) const;
  /// Two elements of an output must not share an address. With over two axes, each stride must step over all
  /// that the smaller ones reach.
  void require_distinct_elements(std::string_view name, const TensorView& out) const;
  void require_apart(std::string_view name, const TensorView& operand, std::string_view other_name,
                     const TensorView& other) const;
  void require_within(std::string_view name, std::int64_t value, std::int64_t least,
                      std::int64_t greatest) const {
    if (value < least || value > greatest) refuse_value(name, value, least, greatest);
  }

  [[noreturn]] void fail(std::string_view message) const;

 private:
  [[noreturn]] void refuse_value(std::string_view name, std::int64_t value, std::int64_t least,
                                 std::int64_t greatest) const;
  std::string_view function_;
};

}  // namespace tilewright
