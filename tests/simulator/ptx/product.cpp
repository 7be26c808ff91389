#include "tests/simulator/ptx/product.h"

#include <algorithm>
#include <cstring>

#include "tests/simulator/fault.h"

namespace tilewright::simulator::ptx {
namespace {

const float* byte_values(bool is_signed) {
  static const std::array<float, 512> values = [] {
    std::array<float, 512> all{};
    for (int i = 0; i < 512; ++i) all[i] = static_cast<float>(i < 384 ? i % 256 : i - 512);
    return all;
  }();
  return &values[is_signed ? 256 : 0];
}

}  // namespace

Element::Element(Decoder& decoder) {
  const Type type = decoder.take_type();
  bytes_ = type.bits / 8;
  is_float_ = type.is_float;
  mask_ = type.mask();
  if (type.format == &tf32_format) {
    mask_ <<= 13;
  } else if (type.bits > (is_float_ ? 16 : 8) || type.count > 1) {
    decoder.reject("the simulator does not multiply this type");
  } else {
    table_ = is_float_ ? type.format->table() : byte_values(type.is_signed);
  }
  if (is_float_ && bytes_ == 1) decoder.require_target(89);
}

Product::Product(Decoder& decoder, int rows)
    : sum_type(decoder.take_type()),
      left_type(decoder),
      right_type(decoder),
      saturates(decoder.take("satfinite")) {
  const std::string shape = decoder.take_prefixed(fmt::format("m{}n", rows));
  if (shape.find('k') == std::string::npos) decoder.reject("unknown shape");
  columns = std::stoi(shape.substr(shape.find('n') + 1));
  depth = std::stoi(shape.substr(shape.find('k') + 1));
  if (sum_type.bits != 32) decoder.reject("the simulator sums only in f32 and s32");
  if (left_type.bytes() != right_type.bytes() || left_type.is_float() != sum_type.is_float ||
      right_type.is_float() != sum_type.is_float) {
    decoder.reject("the types do not go together");
  }
}

// Register r of a lane holds neighbours along the depth, in row lane / 4 + 8 (r mod 2), from byte
// 4 (lane mod 4) + 16 (r / 2).
Product::Left Product::left_from_registers(Warp& warp, std::span<const Register> registers) const {
  Left left;
  const int each = 4 / left_type.bytes();
  for (int r = 0; r < std::ssize(registers); ++r) {
    for (int lane = 0; lane < warp_size; ++lane) {
      float* first = &left[(((lane / 4) + (8 * (r % 2))) * depth) + (((lane % 4) + (4 * (r / 2))) * each)];
      const Bits word = warp[registers[r]][lane];
      for (int i = 0; i < each; ++i) first[i] = left_type.value(word >> (8 * i * left_type.bytes()));
    }
  }
  return left;
}

// Sum i of a lane is in row lane / 4 + 8 (i / 2 mod 2) and column 8 (i / 4) + 2 (lane mod 4) + i mod 2.
void Product::multiply(Warp& warp, const Left& left, const float* right, std::span<const Register> addends,
                       std::span<const Register> sums, float scale) const {
  using Eight = float __attribute__((vector_size(32)));
  for (int first = 0; first < columns; first += 8) {
    // 32 products of bytes stay below 2^24, so floats serve for integers too.
    std::array<std::array<float, 8>, product_rows> block;
    for (int row = 0; row < product_rows; row += 8) {
      Eight partial[8] = {};
      for (int k = 0; k < depth; ++k) {
        Eight line;
        std::memcpy(&line, right + (k * columns) + first, sizeof(line));
        for (int i = 0; i < 8; ++i) partial[i] += left[((row + i) * depth) + k] * line;
      }
      std::memcpy(&block[row], partial, sizeof(partial));
    }
    for (int i = 0; i < 4; ++i) {
      const int index = (first / 2) + i;
      Row result = addends.empty() ? Row{} : warp[addends[index]];
      for (int lane = 0; lane < warp_size; ++lane) {
        const float term = scale * block[(lane / 4) + (8 * (i / 2))][(2 * (lane % 4)) + (i % 2)];
        const auto addend = static_cast<std::int32_t>(result[lane]);
        if (sum_type.is_float) {
          result[lane] = std::bit_cast<std::uint32_t>(std::bit_cast<float>(addend) + term);
        } else {
          const std::int64_t sum = addend + static_cast<std::int64_t>(term);
          result[lane] = saturates ? std::clamp<std::int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
        }
      }
      warp[sums[index]] = result;
    }
  }
}

}  // namespace tilewright::simulator::ptx
