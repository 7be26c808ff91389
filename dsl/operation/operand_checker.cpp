#include "tilewright/operand_checker.h"

#include <fmt/format.h>

#include "dsl/launch/overlap.h"
#include "tilewright/error.h"

namespace tilewright {

TensorView OperandChecker::merge_rows(std::string_view name, const TensorView& operand) const {
  if (operand.rank() == 2) return operand;
  const Shape& shape = operand.shape();
  const Shape& strides = operand.strides();
  if (operand.rank() == 0)
    fail(fmt::format("{} must be a matrix, but its shape is {}", name, shape.to_string()));
  const int last = operand.rank() - 1;
  const bool is_empty = shape.size() == 0;
  std::int64_t rows = 1;
  std::int64_t row_stride = shape[last] * strides[last];
  for (int axis = last - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    if (rows == 1) {
      row_stride = strides[axis];
    } else if (!is_empty && strides[axis] != rows * row_stride) {
      fail(fmt::format(
          "the leading dimensions of {} (shape {}, strides {}) cannot be merged into one. Make it "
          "contiguous, or make one call for each matrix.",
          name, shape.to_string(), fmt::join(strides, ", ")));
    }
    rows *= shape[axis];
  }
  return {
      operand.device(), operand.data(), operand.dtype(), {rows, shape[last]}, {row_stride, strides[last]}};
}

void OperandChecker::require_array(std::string_view name, const TensorView& operand, DType dtype,
                                   std::string_view formula, const Shape& shape) const {
  if (operand.dtype() != dtype)
    fail(fmt::format("{} is {}, but must be {}", name, name_of(operand.dtype()), name_of(dtype)));
  if (operand.shape() != shape)
    fail(fmt::format("{} is {}, but must be {} = {}", name, operand.shape().to_string(), formula,
                     shape.to_string()));
}

void OperandChecker::require_distinct_elements(std::string_view name, const TensorView& out) const {
  if (!detail::may_overlap_itself(out)) return;
  fail(fmt::format(
      "{} is written, but with shape {} and strides {} its elements {}overlap. Give it its own memory.", name,
      out.shape().to_string(), fmt::join(out.strides(), ", "), out.rank() <= 2 ? "" : "may "));
}

void OperandChecker::require_apart(std::string_view name, const TensorView& operand,
                                   std::string_view other_name, const TensorView& other) const {
  if (detail::may_overlap(operand, other))
    fail(fmt::format("{} overlaps {}. Give each memory of its own.", name, other_name));
}

void OperandChecker::refuse_value(std::string_view name, std::int64_t value, std::int64_t least,
                                  std::int64_t greatest) const {
  fail(fmt::format("{} is {}, but must be from {} to {}", name, value, least, greatest));
}

void OperandChecker::fail(std::string_view message) const {
  throw InputError(fmt::format("{}: {}", function_, message));
}

}  // namespace tilewright
