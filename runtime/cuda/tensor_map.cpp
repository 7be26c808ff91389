#include "runtime/cuda/tensor_map.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "tilewright/error.h"

namespace tilewright::detail::cuda {
namespace {

constexpr std::size_t max_rank = 5;
constexpr std::uint64_t stride_alignment = 16;
constexpr std::uint64_t stride_limit = std::uint64_t{1} << 40;

// The driver's codes for these sizes in bytes.
constexpr std::array element_sizes = {1, 2, 4, 8}, swizzle_sizes = {0, 32, 64, 128};
constexpr std::array element_codes = {map_uint8, map_uint16, map_uint32, map_int64};
constexpr std::array swizzle_codes = {map_no_swizzle, map_swizzle_32, map_swizzle_64, map_swizzle_128};

std::uint64_t value_of(const compiler::HostValue& value, std::span<const std::uint64_t> arguments) {
  return value.argument < 0 ? value.constant : arguments[value.argument];
}

/// A stride that the driver accepts, for an axis that is never stepped along.
std::uint64_t unused_stride(std::uint64_t inner_stride, std::uint64_t inner_extent) {
  const std::uint64_t dense = (inner_stride * inner_extent + stride_alignment - 1) & ~(stride_alignment - 1);
  return std::clamp(dense, stride_alignment, stride_limit - stride_alignment);
}

[[noreturn, gnu::noinline]] void refuse_tensor(std::string_view kernel, const compiler::TensorMap& map,
                                               void* base, std::span<const std::uint64_t> extents,
                                               std::span<const std::uint64_t> byte_strides,
                                               const std::string& reason) {
  throw InputError(
      fmt::format("{}: the GPU's TMA unit cannot address the tensor at {} with extents ({}), byte strides "
                  "({}) and box ({}), innermost first: {}. It needs extents of at most 2^32, and an address "
                  "and outer strides that are multiples of 16 bytes, the strides below 2^40.",
                  kernel, base, fmt::join(extents, ", "), fmt::join(byte_strides, ", "),
                  fmt::join(map.box, ", "), reason));
}

}  // namespace

bool is_well_formed(const compiler::TensorMap& map, int argument_count) {
  const std::size_t rank = map.extents.size();
  const auto known = [&](const compiler::HostValue& value) { return value.argument < argument_count; };
  return rank >= 1 && rank <= max_rank && map.strides.size() == rank && map.box.size() == rank &&
         std::ranges::min(map.box) >= 1 && map.base_argument >= 0 && map.base_argument < argument_count &&
         std::ranges::all_of(map.extents, known) && std::ranges::all_of(map.strides, known) &&
         std::ranges::count(element_sizes, map.element_bytes) > 0 &&
         std::ranges::count(swizzle_sizes, map.swizzle_bytes) > 0;
}

bool encode(const Driver& driver, std::string_view kernel, const compiler::TensorMap& map,
            std::span<const std::uint64_t> arguments, void* substitute, EncodedTensorMap& encoded) {
  const std::size_t rank = map.extents.size();
  if (map.is_tentative &&
      (arguments[map.base_argument] == 0 || !map.suits(value_of(map.strides.back(), arguments))))
    return true;
  std::array<std::uint64_t, max_rank> extents{};
  std::array<std::uint64_t, max_rank> byte_strides{};
  std::array<std::uint32_t, max_rank> box{};
  static constexpr std::array<std::uint32_t, max_rank> every_element{1, 1, 1, 1, 1};
  bool has_no_elements = false;
  const auto extent_of = [&](std::size_t axis) {
    const std::uint64_t extent = substitute != nullptr ? 1 : value_of(map.extents[axis], arguments);
    has_no_elements |= extent == 0;
    return extent;
  };
  extents[0] = extent_of(0);
  byte_strides[0] = map.element_bytes;
  box[0] = map.box[0];
  for (std::size_t axis = 1; axis < std::min(rank, max_rank); ++axis) {
    extents[axis] = extent_of(axis);
    box[axis] = map.box_extent(axis, static_cast<std::int64_t>(extents[axis]));
    byte_strides[axis] = extents[axis] == 1 ? unused_stride(byte_strides[axis - 1], extents[axis - 1])
                                            : value_of(map.strides[axis], arguments) * map.element_bytes;
  }
  if (has_no_elements && !map.is_tentative) return false;
  void* base =
      substitute != nullptr
          ? substitute
          : reinterpret_cast<void*>(arguments[map.base_argument] - (map.rows_before * byte_strides[1]));
  // The driver takes no stride for the innermost axis.
  const Result result = driver.encode_tensor_map(
      &encoded, element_codes[std::countr_zero<unsigned>(map.element_bytes)], rank, base, extents.data(),
      byte_strides.data() + 1, box.data(), every_element.data(), map_no_interleave,
      swizzle_codes[std::bit_width<unsigned>(map.swizzle_bytes / 32)], map_promote_256, map_fill_zero);
  if (result == success) return true;
  refuse_tensor(kernel, map, base, std::span(extents).first(rank), std::span(byte_strides).first(rank),
                driver.describe(result));
}

}  // namespace tilewright::detail::cuda
