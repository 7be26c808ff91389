#include "tuner/measure/checksum.h"

#include "tilewright/tilewright.h"

namespace tilewright::tuner {
namespace {

constexpr int tile_bytes = 8192;

void add_bytes(const View& bytes, const View& total) {
  for (const auto& [first] : tiles_of(bytes, {tile_bytes})) {
    const Tile weights = (first.to(i32) + arange(tile_bytes)) << 1 | 1;
    total.atomic(Atomic::add, {0}, sum(bytes.load({first}, {tile_bytes}) * weights, 0));
  }
}

}  // namespace

std::uint32_t checksum(std::span<const std::byte> bytes) {
  std::uint32_t total = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    total += static_cast<std::uint32_t>(std::to_integer<std::int8_t>(bytes[i])) *
             static_cast<std::uint32_t>(2 * i + 1);
  return total;
}

std::uint32_t checksum(const Stream& stream, const TensorView& bytes) {
  static const auto adding = kernel("checksum", add_bytes);
  const Tensor total(stream.device(), i32, {1});
  total.fill_bytes(stream, std::byte{0});
  adding(stream, {}, bytes, total);
  std::uint32_t result = 0;
  total.read(stream, std::as_writable_bytes(std::span(&result, 1)));
  return result;
}

}  // namespace tilewright::tuner
