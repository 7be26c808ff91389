#include "dsl/launch/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace tilewright::detail {
namespace {

bool interleave(const TensorView& first, const TensorView& second, std::int64_t period) {
  const Footprint a = footprint(first, period);
  const Footprint b = footprint(second, period);
  const std::int64_t gap = (((b.begin - a.begin) % period) + period) % period;
  return gap >= a.size && gap + b.size <= period;
}

/// Column slices of a 3-axis array with padded rows interleave only once the padded axis is set aside. It can
/// be if both tensors step along it alike, and their parts of one step together end before the next step.
bool interleave_within_steps(const TensorView& first, const TensorView& second, int axis) {
  const std::int64_t stride = first.strides()[axis];
  if (stride != second.strides()[axis] || first.shape()[axis] < 2 || second.shape()[axis] < 2) return false;
  const TensorView first_step = first.slice(axis, 0, 1), second_step = second.slice(axis, 0, 1);
  const Footprint a = footprint(first_step);
  const Footprint b = footprint(second_step);
  const std::int64_t both = std::max(a.begin + a.size, b.begin + b.size) - std::min(a.begin, b.begin);
  return both <= std::abs(stride) * size_in_bytes(first.dtype()) && !may_overlap(first_step, second_step);
}

/// Whether each stride steps over all that the smaller ones reach.
bool has_nested_axes(const TensorView& array) {
  const auto step = [&](int axis) { return std::abs(array.strides()[axis]); };
  for (int axis = 0; axis < array.rank(); ++axis) {
    std::int64_t reach = 0;
    for (int other = 0; other < array.rank(); ++other) {
      if (other != axis && step(other) <= step(axis)) reach += (array.shape()[other] - 1) * step(other);
    }
    if (array.shape()[axis] > 1 && step(axis) <= reach) return false;
  }
  return true;
}

}  // namespace

Footprint footprint(const TensorView& tensor, std::int64_t period) {
  const int element = size_in_bytes(tensor.dtype());
  Footprint bytes{reinterpret_cast<std::intptr_t>(tensor.data()), element};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] == 0) return {0, 0};
    const std::int64_t stride = tensor.strides()[axis] * element;
    if (period != 0 && stride % period == 0) continue;
    const std::int64_t reach = (tensor.shape()[axis] - 1) * stride;
    bytes.begin += std::min<std::int64_t>(reach, 0);
    bytes.size += std::abs(reach);
  }
  return bytes;
}

bool may_overlap_itself(const TensorView& tensor) {
  if (tensor.rank() == 2 && tensor.strides()[1] == 1 && tensor.strides()[0] >= tensor.shape()[1])
    return false;
  if (has_nested_axes(tensor) || tensor.shape().size() == 0) return false;
  if (tensor.rank() != 2) return true;
  const std::int64_t row_stride = std::abs(tensor.strides()[0]);
  const std::int64_t column_stride = std::abs(tensor.strides()[1]);
  // The nearest pair of elements with one address is column_stride / d rows and row_stride / d columns apart.
  const std::int64_t d = std::gcd(row_stride, column_stride);
  return d == 0 || (column_stride / d < tensor.shape()[0] && row_stride / d < tensor.shape()[1]);
}

bool may_overlap(const TensorView& first, const TensorView& second) {
  if (!footprint(first).meets(footprint(second))) return false;
  for (const TensorView* tensor : {&first, &second}) {
    for (const std::int64_t stride : tensor->strides()) {
      const std::int64_t period = std::abs(stride) * size_in_bytes(tensor->dtype());
      if (period != 0 && interleave(first, second, period)) return false;
    }
  }
  if (first.rank() != second.rank() || first.dtype() != second.dtype()) return true;
  for (int axis = 0; axis < first.rank(); ++axis) {
    if (interleave_within_steps(first, second, axis)) return false;
  }
  return true;
}

}  // namespace tilewright::detail
