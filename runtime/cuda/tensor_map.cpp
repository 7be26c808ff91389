#include "runtime/cuda/tensor_map.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tilewright/error.h"

namespace tilewright::detail::cuda {
namespace {

constexpr std::size_t max_rank = 5;
constexpr std::uint64_t stride_alignment = 16;
constexpr std::uint64_t stride_limit = std::uint64_t{1} << 40;
constexpr int unsupported = -1;

int element_code(int bytes) {
  switch (bytes) {
    case 1:
      return map_uint8;
    case 2:
      return map_uint16;
    case 4:
      return map_uint32;
    case 8:
      return map_int64;
    default:
      return unsupported;
  }
}

int swizzle_code(int bytes) {
  switch (bytes) {
    case 0:
      return map_no_swizzle;
    case 32:
      return map_swizzle_32;
    case 64:
      return map_swizzle_64;
    case 128:
      return map_swizzle_128;
    default:
      return unsupported;
  }
}

std::uint64_t value_of(const compiler::HostValue& value, std::span<const std::uint64_t> arguments) {
  return value.argument < 0 ? value.constant : arguments[value.argument];
}

/// A stride that the driver accepts, for an axis that is never stepped along.
std::uint64_t unused_stride(std::uint64_t inner_stride, std::uint64_t inner_extent) {
  const std::uint64_t dense = (inner_stride * inner_extent + stride_alignment - 1) & ~(stride_alignment - 1);
  return std::clamp(dense, stride_alignment, stride_limit - stride_alignment);
}

}  // namespace

bool is_well_formed(const compiler::TensorMap& map, int argument_count) {
  const std::size_t rank = map.extents.size();
  const auto known = [&](const compiler::HostValue& value) { return value.argument < argument_count; };
  return rank >= 1 && rank <= max_rank && map.strides.size() == rank && map.box.size() == rank &&
         std::ranges::min(map.box) >= 1 && map.base_argument >= 0 && map.base_argument < argument_count &&
         std::ranges::all_of(map.extents, known) && std::ranges::all_of(map.strides, known) &&
         element_code(map.element_bytes) != unsupported && swizzle_code(map.swizzle_bytes) != unsupported;
}

bool is_empty(const compiler::TensorMap& map, std::span<const std::uint64_t> arguments) {
  return std::ranges::any_of(
      map.extents, [&](const compiler::HostValue& extent) { return value_of(extent, arguments) == 0; });
}

void encode(const Driver& driver, std::string_view kernel, const compiler::TensorMap& map,
            std::span<const std::uint64_t> arguments, void* substitute, EncodedTensorMap& encoded) {
  const std::size_t rank = map.extents.size();
  if (map.is_tentative &&
      (arguments[map.base_argument] == 0 || !map.suits(value_of(map.strides.back(), arguments))))
    return;
  std::array<std::uint64_t, max_rank> extents{};
  std::array<std::uint64_t, max_rank> byte_strides{};
  std::array<std::uint32_t, max_rank> box{};
  static constexpr std::array<std::uint32_t, max_rank> every_element{1, 1, 1, 1, 1};
  byte_strides[0] = map.element_bytes;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    extents[axis] = substitute != nullptr ? 1 : value_of(map.extents[axis], arguments);
    box[axis] = map.box_extent(axis, static_cast<std::int64_t>(extents[axis]));
    if (axis == 0) continue;
    byte_strides[axis] = extents[axis] == 1 ? unused_stride(byte_strides[axis - 1], extents[axis - 1])
                                            : value_of(map.strides[axis], arguments) * map.element_bytes;
  }
  void* base =
      substitute != nullptr
          ? substitute
          : reinterpret_cast<void*>(arguments[map.base_argument] - (map.rows_before * byte_strides[1]));
  // The driver takes no stride for the innermost axis.
  const Result result =
      driver.encode_tensor_map(&encoded, element_code(map.element_bytes), rank, base, extents.data(),
                               byte_strides.data() + 1, box.data(), every_element.data(), map_no_interleave,
                               swizzle_code(map.swizzle_bytes), map_promote_256, map_fill_zero);
  if (result == success) return;
  throw InputError(
      fmt::format("{}: the GPU's TMA unit cannot address the tensor at {} with extents ({}), byte strides "
                  "({}) and box "
                  "({}), innermost first: {}. It needs extents of at most 2^32, and an address and outer "
                  "strides that are "
                  "multiples of 16 bytes, the strides below 2^40.",
                  kernel, base, fmt::join(std::span(extents).first(rank), ", "),
                  fmt::join(std::span(byte_strides).first(rank), ", "), fmt::join(map.box, ", "),
                  driver.describe(result)));
}

}  // namespace tilewright::detail::cuda
