#include "kernels/quant/weights/dequantise.h"

#include <bit>

namespace tilewright::kernels {
namespace {

Tile widened_scales(const Tile& stored, const FormatTraits& format, DType dtype) {
  if (format.group == 0) return stored;
  // Packing leaves no NaN, and 2^-127 of a channel's largest scale may as well be 0.
  if (format.scale == e8m0 && dtype == bf16) return (stored.to(u16) << 7).bitcast(bf16);
  return stored.bitcast(format.scale).to(dtype);
}

}  // namespace

int whole_chunks(int block_k) {
  return static_cast<int>(std::bit_floor<unsigned>(std::max(block_k, chunk_columns)));
}

Tile PackedView::load(const std::vector<Operand>& matrix, const Index& n, const Index& k, int rows,
                      int columns, DType dtype) const {
  const FormatTraits& format = traits_of(coding.format);
  const int in_a_byte = 8 / format.bits(), pairs = format.interleaved_pairs;
  const int groups = coding.group_size > 0 ? std::max(columns / coding.group_size, 1) : 1;
  const auto at = [&](const Index& row, const Index& column) {
    std::vector<Operand> coordinates = matrix;
    coordinates.insert(coordinates.end(), {row, column});
    return coordinates;
  };
  // On a tensor core each thread already holds its own codes, so this moves nothing.
  Tile weights = codes.load(at(n, k / in_a_byte), {rows, columns / in_a_byte})
                     .bitcast(format.code)
                     .reshape({-1, 4, 8 / pairs, 2, pairs})
                     .permute({0, 2, 4, 1, 3})
                     .reshape({rows, groups, -1});
  const auto of_groups = [&](const View& view) {
    return view.load(at(k / coding.group_size, n), {groups, rows}).t().unsqueeze(2);
  };
  if (coding.has_zeros) {
    weights = weights.to(i32) - (of_groups(zeros).to(i32) & (2 * format.middle() - 1));
  } else if (format.is_integer()) {
    weights = weights.to(i32) - format.middle();
  }
  weights = weights.to(dtype);
  if (coding.group_size > 0) weights *= widened_scales(of_groups(group_scales), format, dtype);
  return weights.reshape({rows, columns});
}

}  // namespace tilewright::kernels
