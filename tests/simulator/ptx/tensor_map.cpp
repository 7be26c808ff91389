#include "tests/simulator/ptx/tensor_map.h"

#include <algorithm>
#include <bit>

#include "tests/simulator/fault.h"

namespace tilewright::simulator::ptx {
namespace {

void require(bool holds, const char* rule, std::int64_t value) {
  if (!holds) fault("invalid tensor map: {}, not {}", rule, value);
}

}  // namespace

TensorMap TensorMap::encode(const compiler::TensorMap& map, std::span<const std::uint64_t> arguments) {
  const auto value_of = [&](const compiler::HostValue& value) {
    require(value.argument < std::ssize(arguments), "it must name an argument", value.argument);
    return value.argument < 0 ? value.constant : static_cast<std::int64_t>(arguments[value.argument]);
  };
  const std::size_t rank = map.extents.size();
  require(rank >= 1 && rank <= max_tensor_rank && map.strides.size() == rank && map.box.size() == rank,
          "extents, strides and box must have one rank from 1 to 5", rank);
  require(std::has_single_bit<unsigned>(map.element_bytes) && map.element_bytes <= 8,
          "an element must have 1, 2, 4 or 8 bytes", map.element_bytes);
  const int swizzle = map.swizzle_bytes;
  require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128,
          "the swizzle must span 0, 32, 64 or 128 bytes", swizzle);
  const int row_bytes = map.box[0] * map.element_bytes;
  require(row_bytes % chunk_bytes == 0, "a row of the box must have a multiple of 16 bytes", row_bytes);
  require(swizzle == 0 || row_bytes == swizzle, "a row of the box must be as long as its swizzle", row_bytes);

  if (map.is_tentative && !map.suits(value_of(map.strides.back())))
    return {};  // Of no rank, so any use faults.
  TensorMap encoded{.rank = static_cast<std::uint8_t>(rank),
                    .element_bytes = static_cast<std::uint8_t>(map.element_bytes),
                    .swizzle_bytes = static_cast<std::uint8_t>(swizzle),
                    .base = static_cast<std::uint64_t>(value_of({.argument = map.base_argument}))};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    encoded.extents[axis] = value_of(map.extents[axis]);
    encoded.byte_strides[axis] = value_of(map.strides[axis]) * map.element_bytes;
    require(map.box[axis] >= 1 && map.box[axis] <= 256, "a box extent must be from 1 to 256", map.box[axis]);
    encoded.box[axis] = map.box_extent(axis, encoded.extents[axis]);
  }
  encoded.base -= map.rows_before * encoded.byte_strides[1];
  // The runtime replaces an empty tensor, and the stride of an axis that is never stepped along.
  if (std::ranges::count(std::span(encoded.extents).first(rank), 0) > 0) return encoded;
  encoded.check_addressing();
  return encoded;
}

void TensorMap::check_addressing() const {
  require(base % chunk_bytes == 0, "the address must be a multiple of 16", base);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t extent = extents[axis];
    const std::int64_t stride = byte_strides[axis];
    require(extent >= 1 && extent <= std::int64_t{1} << 32, "an extent must be from 1 to 2^32", extent);
    require(axis == 0 || extent == 1 || (stride % chunk_bytes == 0 && stride >> 40 == 0),
            "an outer stride must be a multiple of 16 bytes below 2^40", stride);
  }
}

std::uint32_t TensorMap::box_bytes() const {
  std::uint32_t bytes = element_bytes;
  for (int axis = 0; axis < rank; ++axis) bytes *= box[axis];
  return bytes;
}

void TensorMap::for_each_chunk(
    const Coordinates& corner, std::uint32_t shared,
    const std::function<void(std::uint32_t, std::uint64_t, std::size_t)>& visit) const {
  const int row_bytes = box[0] * element_bytes;
  for (std::int64_t row = 0, rows = box_bytes() / row_bytes; row < rows; ++row) {
    std::uint64_t start = base;
    bool inside = true;
    for (std::int64_t axis = 1, rest = row; axis < rank; rest /= box[axis++]) {
      const std::int64_t coordinate = corner[axis] + (rest % box[axis]);
      inside &= coordinate >= 0 && coordinate < extents[axis];
      start += static_cast<std::uint64_t>(coordinate) * byte_strides[axis];
    }
    for (int byte = 0; byte < row_bytes; byte += chunk_bytes, shared += chunk_bytes) {
      const std::int64_t along = (std::int64_t{corner[0]} * element_bytes) + byte;
      const std::int64_t left = inside && along >= 0 ? (extents[0] * element_bytes) - along : 0;
      visit(swizzled(shared, swizzle_bytes), start + along, std::clamp<std::int64_t>(left, 0, chunk_bytes));
    }
  }
}

}  // namespace tilewright::simulator::ptx
