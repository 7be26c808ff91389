// The Philox generator of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
#include <numbers>

#include "dsl/language/values.h"
#include "tilewright/standard.h"

namespace tilewright {
namespace {

constexpr std::array<std::uint32_t, 2> multipliers = {0xd2511f53, 0xcd9e8d57};
constexpr std::array<std::uint32_t, 2> key_steps = {0x9e3779b9, 0xbb67ae85};
constexpr std::uint32_t rounds = 10;

Tile low_word(const Tile& x) { return x.to(u32); }
Tile high_word(const Tile& x) { return shift_right_logical(x, 32).to(u32); }

Tile as_i64(const Operand& integers, std::string_view role) {
  return detail::tile_of(detail::integer_value(integers, role)).to(i64, integers.where());
}

Tile uniform(const Tile& bits) {
  constexpr float under_one = 0x1.fffffep-32F;  // The greatest i32 rounds up to 2^31.
  return select(bits < 0, ~bits, bits).to(f32) * under_one;
}

}  // namespace

std::array<Tile, 4> randint4x(const Operand& seed, const Tile& offsets, Where where) {
  const Tile key = as_i64(seed, "a seed"), counter = as_i64({offsets, where}, "a random number's offset");
  const Tile zero = zeros(offsets.shape(), u32, where);
  std::array words = {low_word(counter), size_in_bytes(offsets.dtype()) == 8 ? high_word(counter) : zero,
                      zero, zero};
  for (std::uint32_t round = 0; round < rounds; ++round) {
    const Tile first = words[0].to(u64) * multipliers[0], second = words[2].to(u64) * multipliers[1];
    words = {high_word(second) ^ words[1] ^ (low_word(key) + round * key_steps[0]), low_word(second),
             high_word(first) ^ words[3] ^ (high_word(key) + round * key_steps[1]), low_word(first)};
  }
  for (Tile& word : words) word = word.to(i32);
  return words;
}

Tile randint(const Operand& seed, const Tile& offsets, Where where) {
  return randint4x(seed, offsets, where)[0];
}

Tile rand(const Operand& seed, const Tile& offsets, Where where) {
  return uniform(randint(seed, offsets, where));
}

/// By Box and Muller's transform.
Tile randn(const Operand& seed, const Tile& offsets, Where where) {
  const std::array bits = randint4x(seed, offsets, where);
  const Tile radius = sqrt(-2 * log(maximum(uniform(bits[0]), 1e-7F)));
  return radius * cos(uniform(bits[1]) * (2 * std::numbers::pi_v<float>));
}

}  // namespace tilewright
