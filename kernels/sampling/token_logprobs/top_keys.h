// Choosing the greatest values of a tile, inside a kernel. A key is an i64 with a value in its upper half and
// an index in its lower, arranged so that a greater key has a greater value, or else a lower index.
#pragma once

#include <cstdint>
#include <limits>

#include "tilewright/tilewright.h"

namespace tilewright::kernels {

constexpr std::int32_t magnitude_bits = std::numeric_limits<std::int32_t>::max();

/// Of f32 values that are not NaN, and i32 indices that are not negative.
inline Tile keys_of(const Tile& values, const Tile& indices) {
  const Tile bits = values.bitcast(i32);
  const Tile ordered = select(bits < 0, -(bits & magnitude_bits), bits);
  return (ordered.to(i64) << 32) | ((magnitude_bits - indices) & magnitude_bits).to(i64);
}

inline Tile index_in(const Tile& keys) { return magnitude_bits - keys.to(i32); }

inline Tile value_in(const Tile& keys) {
  const Tile ordered = (keys >> 32).to(i32);
  const Tile magnitude = abs(ordered).bitcast(f32);
  return select(ordered < 0, -magnitude, magnitude);
}

/// The `count` greatest of a matrix of distinct keys, in falling order.
///
/// In each round every line offers its greatest key that is left, so the rounds are as many as the most that
/// one line contributes: a few, and never over `count`.
inline Tile top_keys(const Tile& keys, std::int64_t count) {
  constexpr std::int64_t no_key = std::numeric_limits<std::int64_t>::min();
  Tile best = full({count}, no_key, i64);
  Tile offers = max(keys, 1);
  Tile has_better = full({}, true, boolean);
  while_loop([&] { return has_better; },
             [&] {
               const Tile all = concatenate({best, offers}, 0);
               const Tile places = sum(all.unsqueeze(1) > all, 0);
               best = max(select(places == arange(count).unsqueeze(1), all, no_key), 1);
               offers = max(select(keys < offers.unsqueeze(1), keys, no_key), 1);
               has_better = max(offers, 0) > min(best, 0);
             });
  return best;
}

}  // namespace tilewright::kernels
