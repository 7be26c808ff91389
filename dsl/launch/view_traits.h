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
  std::uint64_t large : 1;   ///< Counting its elements, or reaching a tile past the last, takes over 31 bits.
  std::uint64_t bytes : 32;  ///< From the base to the end, if it is `near`. It alone is no part of the key.
};

/// One pass, since every launch makes it for every view. No stride is negative, and no view spans 2^48 bytes.
[[gnu::always_inline]] inline ViewTraits traits_of(const TensorView& tensor, unsigned rank, bool any_layout,
                                                   unsigned constant_axes) {
  constexpr std::int64_t max_regular_stride_bytes = std::int64_t{1} << 40;
  constexpr unsigned least_large = (1U << 31) - (1U << 20);
  const unsigned element = size_in_bytes(tensor.dtype());

  // The last with a stride of 1, or else the last with at most one element.
  unsigned unit_axis = ViewTraits::no_axis;
  bool has_unit_stride = false;
  auto address_bits = reinterpret_cast<std::uintptr_t>(tensor.data());
  std::uint64_t extent_bits = 0, reach = 0;
  double elements = 1;
  bool regular = true;
  for (unsigned axis = 0; axis < rank; ++axis) {
    const std::int64_t extent = tensor.shape().begin()[axis], stride = tensor.strides().begin()[axis];
    elements *= static_cast<double>(extent);
    if (extent <= 1) {
      if (!has_unit_stride) unit_axis = axis;
      continue;
    }
    extent_bits |= extent;
    reach += (extent - 1) * stride;
    if (stride != 1 || has_unit_stride) {
      address_bits |= stride * element;
      regular &= stride > 0 && stride * element < max_regular_stride_bytes;
    }
    if (stride == 1) {
      unit_axis = axis;
      has_unit_stride = true;
    }
  }

  ViewTraits traits{.dtype = static_cast<unsigned>(tensor.dtype()),
                    .rank = rank,
                    .unit_axis = any_layout ? ViewTraits::no_axis : unit_axis,
                    .alignment = element,
                    .constant_axes = constant_axes};
  if (const std::uint64_t bytes = (reach + 1) * element; bytes < least_large) [[likely]] {
    traits.near = 1;
    traits.bytes = bytes;
  } else if (reach >= least_large) {
    traits.wide_offsets = traits.large = 1;
  }
  if (extent_bits >= 1U << 30) [[unlikely]]
    traits.wide_extents = traits.large = 1;
  if (elements >= least_large) [[unlikely]]
    traits.large = 1;
  if (any_layout || unit_axis == ViewTraits::no_axis) return traits;

  const unsigned alignment = address_bits % 16 == 0 ? 16 : address_bits % 4 == 0 && element < 4 ? 4 : element;
  traits.alignment = alignment;
  traits.whole_vectors = ((tensor.shape().begin()[unit_axis] * element) & (alignment - 1)) == 0 ? 1 : 0;
  traits.regular = regular && elements > 0 ? 1 : 0;
  return traits;
}

}  // namespace tilewright::detail
