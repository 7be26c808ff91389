#include "dsl/launch/view_traits.h"

#include <bit>
#include <cstdlib>

namespace tilewright::detail {
namespace {

int find_unit_axis(const TensorView& tensor) {
  int found = ViewTraits::no_axis;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] <= 1) found = axis;
  }
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] > 1 && tensor.strides()[axis] == 1) found = axis;
  }
  return found;
}

}  // namespace

ViewTraits traits_of(const TensorView& tensor, bool any_layout, unsigned constant_axes) {
  constexpr std::int64_t max_regular_stride_bytes = std::int64_t{1} << 40;
  constexpr unsigned least_large = (1U << 31) - (1U << 20);
  const int element = size_in_bytes(tensor.dtype());
  const int element_bits = std::countr_zero(static_cast<unsigned>(element));  // Dividing would be slow.
  const int unit_axis = any_layout ? ViewTraits::no_axis : find_unit_axis(tensor);

  ViewTraits traits{};
  traits.dtype = static_cast<unsigned>(tensor.dtype());
  traits.rank = tensor.rank();
  traits.unit_axis = unit_axis;
  traits.constant_axes = constant_axes;

  auto address_bits = reinterpret_cast<std::uintptr_t>(tensor.data());
  unsigned __int128 reach = 0;
  double elements = 1;
  bool regular = true;
  bool forwards = true;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t extent = tensor.shape()[axis];
    const std::int64_t stride = stride_argument(tensor, axis);
    if (axis != unit_axis) address_bits |= static_cast<std::uintptr_t>(stride) * element;
    if (extent > 1) reach += static_cast<unsigned __int128>(extent - 1) * std::abs(stride);
    if (extent >= (1 << 30)) traits.wide_extents = 1;
    elements *= static_cast<double>(extent);
    forwards = forwards && stride >= 0;
    regular = regular && extent > 0 && stride > 0 && stride < max_regular_stride_bytes >> element_bits;
  }
  traits.wide_offsets = reach >= least_large ? 1 : 0;
  traits.large = traits.wide_extents != 0 || reach >= least_large || elements >= least_large ? 1 : 0;
  traits.near = forwards && (reach + 1) * element < least_large ? 1 : 0;
  traits.alignment = element;
  if (unit_axis == ViewTraits::no_axis) return traits;

  if (address_bits % 4 == 0 && element < 4) traits.alignment = 4;
  if (address_bits % 16 == 0) traits.alignment = 16;
  traits.whole_vectors = ((tensor.shape()[unit_axis] * element) & (traits.alignment - 1)) == 0 ? 1 : 0;
  traits.regular = regular ? 1 : 0;
  return traits;
}

}  // namespace tilewright::detail
