// Tensor maps that a kernel makes for itself.
#include <cstring>

#include "tests/simulator/fault.h"
#include "tests/simulator/ptx/decoder.h"
#include "tests/simulator/ptx/tensor_map.h"

namespace tilewright::simulator::ptx {
namespace {

enum class Field : std::uint8_t { address, rank, type, swizzle, box, extent, stride, element_stride };

void replace(TensorMap& map, Field field, std::size_t axis, Bits value) {
  switch (field) {
    case Field::address:
      map.mark = TensorMap::signature;
      map.base = value;
      return;
    case Field::rank:
      map.rank = value + 1;
      return;
    case Field::type:
      map.element_bytes = std::array{1, 2, 4, 4, 8}.at(value);
      return;
    case Field::swizzle:
      map.swizzle_bytes = std::array{0, 32, 64, 128}.at(value);
      return;
    case Field::box:
      map.box.at(axis) = static_cast<std::int32_t>(value);
      return;
    case Field::extent:
      map.extents.at(axis) = static_cast<std::uint32_t>(value);
      return;
    case Field::stride:
      map.byte_strides.at(axis + 1) = static_cast<std::int64_t>(value);
      return;
    case Field::element_stride:
      if (value != 1) fault("only an element stride of 1 is simulated");
  }
}

Action decode_replace(Decoder& decoder) {
  decoder.require_hopper();
  decoder.take_one({"tile"});
  const auto field =
      static_cast<Field>(decoder.take_one({"global_address", "rank", "elemtype", "swizzle_mode", "box_dim",
                                           "global_dim", "global_stride", "element_stride"}));
  decoder.take_one({"b1024"});
  decoder.take_one({"b32", "b64"});
  const bool has_axis = field >= Field::box;
  return [field, address = decoder.address(0, decoder.take_space()), axis = has_axis ? decoder.number(1) : 0,
          value = decoder.reg(has_axis ? 2 : 1)](Warp& warp, Mask lanes) {
    SharedMemory::Access access = warp.access(Use::write);
    for_each_lane(lanes, [&](int lane) {
      std::byte* bytes = warp.locate(address.space, address.of(warp, lane), tensor_map_bytes, lane, access);
      TensorMap map;
      std::memcpy(&map, bytes, sizeof(map));
      replace(map, field, axis, warp[value][lane]);
      std::memcpy(bytes, &map, sizeof(map));
    });
  };
}

}  // namespace

Action decode_device_map(Decoder& decoder) {
  if (decoder.name() != "tensormap") return {};
  if (decoder.take("replace")) return decode_replace(decoder);
  for (const std::string_view modifier :
       {"cp_fenceproxy", "global", "shared::cta", "tensormap::generic", "release", "gpu", "sync", "aligned"})
    decoder.take_one({modifier});
  decoder.require_whole_warp();
  return
      [to = decoder.address(0, Space::global), from = decoder.address(1, Space::shared)](Warp& warp, Mask) {
        SharedMemory::Access access = warp.access(Use::read);
        std::memcpy(warp.locate(to.space, to.of(warp, 0), tensor_map_bytes, 0, access),
                    warp.locate(from.space, from.of(warp, 0), tensor_map_bytes, 0, access), tensor_map_bytes);
      };
}

}  // namespace tilewright::simulator::ptx
