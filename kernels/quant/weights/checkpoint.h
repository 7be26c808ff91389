// One linear layer of a quantised checkpoint, whichever tool wrote it.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewright/quantized.h"

namespace tilewright::kernels {

/// A matrix of small codes that stays where it lies. An element's first bit is its row's plus its column's.
struct CodeMatrix {
  const std::uint8_t* data = nullptr;
  int bits = 0;
  std::vector<std::int64_t> row_bits, column_bits;
  int flipped = 0;  ///< The bits that make a signed code unsigned.

  int at_bit(std::int64_t bit) const { return ((data[bit >> 3] >> (bit & 7)) & ((1 << bits) - 1)) ^ flipped; }
  int at(std::int64_t row, std::int64_t column) const { return at_bit(row_bits[row] + column_bits[column]); }
};

/// weight[n, order[k]] = (codes[n, order[k]] - zeros[k / group_size, n]) * scales[k / group_size, n] * factor
struct CheckpointLayer {
  WeightFormat format;
  CodeMatrix codes;
  std::int64_t group_size = 0;
  std::vector<float> scales = {};
  std::vector<std::uint8_t> zeros = {};  ///< If empty, the middle code of an integer format.
  std::vector<std::int32_t> order = {};  ///< If empty, the columns' own.
  double factor = 1;
  std::vector<double> bias = {};

  std::int64_t rows() const { return std::ssize(codes.row_bits); }
  std::int64_t columns() const { return std::ssize(codes.column_bits); }
};

CheckpointLayer read_checkpoint(std::string_view method, const CheckpointTensors& tensors,
                                const PackOptions& options);
/// One for each element of the tensors' first axis.
std::vector<CheckpointLayer> read_experts(std::string_view stack, std::string_view method,
                                          const CheckpointTensors& tensors, const PackOptions& options);
/// Puts the even rows before the odd ones.
void part_alternate_rows(CheckpointLayer& layer);

}  // namespace tilewright::kernels
