// What the library's kernels have compiled in about their views.
#pragma once

#include <cstdint>

#include "tilewright/tilewright.h"

namespace tilewright::kernels {

/// A matrix whose number of columns is a constant of the variant.
inline ViewArgument with_known_width(const TensorView& matrix) {
  return ViewArgument(matrix).with_constant_extents({1});
}

inline ViewArgument with_known_shape(const TensorView& matrix) {
  return ViewArgument(matrix).with_constant_extents({0, 1});
}

/// One variant serves every layout of it.
inline ViewArgument any_layout(const TensorView& tensor) { return ViewArgument(tensor).with_any_layout(); }

/// For use in a kernel, on an axis that was bound as a constant. An `int`, so that it widens no arithmetic.
inline int known_extent(const View& view, int axis) {
  return static_cast<int>(view.constant_extent(axis).value_or(0));
}

}  // namespace tilewright::kernels
