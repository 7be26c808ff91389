#include "dsl/overlap.h"

#include <algorithm>
#include <cstdlib>

namespace tilewright::detail {
namespace {

/// The bytes that a tensor reaches.
struct Footprint {
  std::int64_t begin;
  std::int64_t size;
};

/// Axes whose stride is a multiple of `period` bytes are left out: they move nothing, modulo the period.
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

bool interleave(const TensorView& first, const TensorView& second, std::int64_t period) {
  const Footprint a = footprint(first, period);
  const Footprint b = footprint(second, period);
  const std::int64_t gap = (((b.begin - a.begin) % period) + period) % period;
  return gap >= a.size && gap + b.size <= period;
}

}  // namespace

bool may_overlap(const TensorView& first, const TensorView& second) {
  const Footprint a = footprint(first, 0);
  const Footprint b = footprint(second, 0);
  if (a.begin >= b.begin + b.size || b.begin >= a.begin + a.size) return false;
  for (const TensorView* tensor : {&first, &second}) {
    for (const std::int64_t stride : tensor->strides()) {
      const std::int64_t period = std::abs(stride) * size_in_bytes(tensor->dtype());
      if (period != 0 && interleave(first, second, period)) return false;
    }
  }
  return true;
}

}  // namespace tilewright::detail
