#pragma once

#include <cstdint>

#include "tilewright/tensor.h"

namespace tilewright::detail {

/// Everything about a tensor, besides its constant extents, that a variant is specialised on.
struct ViewTraits {
  static constexpr int no_axis = 7;

  std::uint64_t dtype : 8;
  std::uint64_t rank : 3;
  std::uint64_t unit_axis : 3;  ///< The axis with stride 1, or `no_axis`.
  std::uint64_t alignment : 5;  ///< Of the base and the other strides: 16 bytes, 4, or the element's size.
  std::uint64_t whole_vectors : 1;  ///< The unit axis is a whole number of `alignment` bytes long.
  std::uint64_t regular : 1;        ///< Extents and strides are positive, as TMA requires.
  std::uint64_t wide_offsets : 1;   ///< An element lies about 2^31 or more elements from the base.
  std::uint64_t wide_extents : 1;   ///< An extent is 2^30 or more.
  std::uint64_t constant_axes : 5;
  std::uint64_t constant_contents : 1;  ///< Only in a dependent launch.
  std::uint64_t near : 1;               ///< Every element lies within the 2 GiB that follow the base.
  std::uint64_t streamed_contents : 1;
  std::uint64_t large : 1;  ///< Counting its elements, or reaching a tile past the last, takes over 31 bits.
  std::uint64_t unused : 32;
};

ViewTraits traits_of(const TensorView& tensor, bool any_layout, unsigned constant_axes);

/// The stride to pass. That of an axis with one element means nothing, so it is made to fit the traits.
inline std::int64_t stride_argument(const TensorView& tensor, int axis) {
  return tensor.shape()[axis] > 1 ? tensor.strides()[axis] : 16;
}

}  // namespace tilewright::detail
