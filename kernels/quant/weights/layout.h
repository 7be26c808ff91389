// How packed weights lie. Each row holds its codes in chunks of 64, and within a chunk they are ordered as a
// tensor core's left operand shares them out, so that a thread's 16 are neighbours in memory:
//
//   column   0 1 | 2 3 | 4 5 | 6 7 | 8 9 | ...      four threads take turns at the pairs
//   thread    0     1     2     3     0
//
// The two codes of a pair lie 16 bits apart in a word, where one shift and one mask take both. FP8 has an
// instruction for neighbouring bytes, so its pairs stay together.
#pragma once

#include <array>

#include "tilewright/quantized.h"

namespace tilewright::kernels {

constexpr int chunk_columns = 64;
constexpr int least_group = 16;

struct FormatTraits {
  std::string_view name;
  DType code;
  int interleaved_pairs;
  int group = 0;          ///< If the format fixes it.
  DType scale = boolean;  ///< If it does, what the byte of a group's scale is.

  int bits() const { return size_in_bits(code); }
  bool is_integer() const { return !is_floating(code); }
  /// The zero point, where the weights have none of their own.
  int middle() const { return is_integer() ? 1 << (bits() - 1) : 0; }
  std::int64_t row_bytes(std::int64_t columns) const {
    return (columns + chunk_columns - 1) / chunk_columns * chunk_columns * bits() / 8;
  }
  /// Where in its row a column's code lies, counted in codes.
  std::int64_t place_of(std::int64_t column) const {
    const std::int64_t half = column % 2, thread = column / 2 % 4, pair = column % chunk_columns / 8;
    return (column / chunk_columns * chunk_columns) + (16 * thread) +
           ((2 * (pair / interleaved_pairs) + half) * interleaved_pairs) + (pair % interleaved_pairs);
  }
};

/// In the order of `WeightFormat`.
constexpr auto weight_formats = std::to_array<FormatTraits>({{"int4", u4, 4},
                                                             {"int8", u8, 2},
                                                             {"mxfp4", e2m1, 4, 32, e8m0},
                                                             {"nvfp4", e2m1, 4, 16, e4m3fn},
                                                             {"fp8", e4m3fn, 1}});

inline const FormatTraits& traits_of(WeightFormat format) {
  return weight_formats.at(static_cast<int>(format));
}

}  // namespace tilewright::kernels
