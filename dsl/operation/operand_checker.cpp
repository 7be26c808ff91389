#include "dsl/operation/operand_checker.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "dsl/launch/overlap.h"
#include "tilewright/error.h"

namespace tilewright::kernels {
namespace {

std::string list_names(std::initializer_list<DType> dtypes) {
  std::vector<std::string_view> names(dtypes.size());
  std::ranges::transform(dtypes, names.begin(), name_of);
  return fmt::format("{}", fmt::join(names, " or "));
}

}  // namespace

TensorView OperandChecker::batch(std::string_view name, const TensorView& operand,
                                 std::initializer_list<DType> dtypes) const {
  if (operand.rank() == 2 || operand.rank() == 0) return matrix(name, operand, dtypes);

  const Shape& shape = operand.shape();
  const Shape& strides = operand.strides();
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
  return matrix(
      name,
      {operand.device(), operand.data(), operand.dtype(), {rows, shape[last]}, {row_stride, strides[last]}},
      dtypes);
}

TensorView OperandChecker::matrix(std::string_view name, const TensorView& operand,
                                  std::initializer_list<DType> dtypes) const {
  if (std::ranges::find(dtypes, operand.dtype()) == dtypes.end()) {
    fail(fmt::format("{} is {}, but must be {}", name, name_of(operand.dtype()), list_names(dtypes)));
  }
  if (operand.rank() != 2) {
    fail(fmt::format("{} must be a matrix, but its shape is {}", name, operand.shape().to_string()));
  }
  if (std::ranges::max(operand.shape()) > max_extent) {
    fail(fmt::format("{} is {}, and no extent may be over {}. Split it.", name, operand.shape().to_string(),
                     max_extent));
  }
  return operand;
}

std::int64_t OperandChecker::vector(std::string_view name, const TensorView& operand, DType dtype) const {
  if (operand.dtype() != dtype || operand.rank() != 1 || operand.shape()[0] > max_extent) {
    fail(fmt::format("{} is {} of {}, but must be a vector of up to {} {}", name, operand.shape().to_string(),
                     name_of(operand.dtype()), max_extent, name_of(dtype)));
  }
  return operand.shape()[0];
}

void OperandChecker::require_vector(std::string_view name, const TensorView& operand, DType dtype,
                                    std::string_view formula, std::int64_t length) const {
  if (vector(name, operand, dtype) == length) return;
  fail(fmt::format("{} has {} elements, but must be {} = {}", name, operand.shape()[0], formula, length));
}

void OperandChecker::require_shape(std::string_view name, const TensorView& matrix, std::string_view formula,
                                   std::int64_t rows, std::int64_t columns) const {
  const Shape& shape = matrix.shape();
  if (shape[0] == rows && shape[1] == columns) return;
  const bool is_transposed = shape[0] == columns && shape[1] == rows;
  fail(fmt::format("{} is {}, but must be {} = {}x{}{}", name, shape.to_string(), formula, rows, columns,
                   is_transposed ? ". If it is stored transposed, pass its t()." : ""));
}

void OperandChecker::require_array(std::string_view name, const TensorView& operand, DType dtype,
                                   std::string_view formula, const Shape& shape) const {
  if (operand.dtype() == dtype && operand.shape() == shape) return;
  fail(fmt::format("{} is {} of {}, but must be {} = {} of {}", name, operand.shape().to_string(),
                   name_of(operand.dtype()), formula, shape.to_string(), name_of(dtype)));
}

void OperandChecker::require_same_order(
    std::string_view name, const TensorView& first,
    std::initializer_list<std::pair<std::string_view, const TensorView&>> others) const {
  if (first.rank() < 3) return;
  const auto leading = [](const TensorView& operand) {
    Shape extents;
    for (int axis = 0; axis + 1 < operand.rank(); ++axis) {
      if (operand.shape()[axis] != 1) extents.push_back(operand.shape()[axis]);
    }
    return extents;
  };
  for (const auto& [other_name, other] : others) {
    const Shape a = leading(first), b = leading(other);
    if (a == b || !std::ranges::is_permutation(a, b)) continue;
    fail(fmt::format("{} is {} and {} is {}, with the leading dimensions in another order. Transpose one.",
                     name, first.shape().to_string(), other_name, other.shape().to_string()));
  }
}

void OperandChecker::require_distinct_elements(std::string_view name, const TensorView& out) const {
  if (!detail::may_overlap_itself(out)) return;
  fail(fmt::format(
      "{} is written, but with shape {} and strides {} its elements {}overlap. Give it its own memory.", name,
      out.shape().to_string(), fmt::join(out.strides(), ", "), out.rank() <= 2 ? "" : "may "));
}

void OperandChecker::require_scratch(const TensorView& scratch, std::int64_t bytes,
                                     std::string_view sizer) const {
  if (scratch.dtype() != i8 || scratch.rank() != 1 || scratch.shape()[0] < bytes) {
    fail(fmt::format("scratch is {} of {}, but must be a vector of at least {} i8. {} gives the size.",
                     scratch.shape().to_string(), name_of(scratch.dtype()), bytes, sizer));
  }
  if (bytes > 0 && (scratch.strides()[0] != 1 || reinterpret_cast<std::uintptr_t>(scratch.data()) % 16 != 0))
    fail(
        "scratch must be contiguous, and start on a multiple of 16 bytes. Give it an allocation of its own.");
}

void OperandChecker::require_outside(
    const TensorView& scratch,
    std::initializer_list<std::pair<std::string_view, const TensorView&>> operands) const {
  for (const auto& [name, operand] : operands) {
    if (scratch.data() != nullptr && detail::may_overlap(scratch, operand))
      fail(fmt::format("{} overlaps scratch. Give each memory of its own.", name));
  }
}

void OperandChecker::require_positive(std::string_view name, int value) const {
  if (value < 1) fail(fmt::format("{} is {}, but must be at least 1", name, value));
}

void OperandChecker::require_within(std::string_view name, std::int64_t value, std::int64_t least,
                                    std::int64_t greatest) const {
  if (value >= least && value <= greatest) return;
  fail(fmt::format("{} is {}, but must be from {} to {}", name, value, least, greatest));
}

void OperandChecker::fail(std::string_view message) const {
  throw InputError(fmt::format("{}: {}", kernel_, message));
}

}  // namespace tilewright::kernels
