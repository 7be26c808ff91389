#include "kernels/quant/weights/dequantise.h"

#include <bit>

namespace tilewright::kernels {
namespace {

constexpr int both_halves = 0x10001;

Tile widened_scales(const Tile& stored, const FormatTraits& format, DType dtype) {
  return format.group == 0 ? stored : stored.bitcast(format.scale).to(dtype);
}

/// Rows of codes in the order of their columns. A word holds `pairs` first halves, and then the second ones.
Tile in_column_order(const Tile& codes, int pairs) {
  return codes.reshape({-1, 4, 8 / pairs, 2, pairs}).permute({0, 2, 4, 1, 3});
}

/// Two 4-bit codes become two bf16 by a mask, and for e2m1 a multiplication, as numbers near 2^-130. The
/// factor that brings them back goes into `scales`, which are rows by groups.
Tile by_subnormals(const Tile& words, const Tile& scales, WeightFormat format) {
  const Tile pair = arange(4), place = pair % 2 * 4;
  Tile pairs = words.unsqueeze(2) >> pair / 2 * 8 & full({}, 15 * both_halves, i32) << place;
  // Of two copies of a code, one gives the sign and the other the bits about the point.
  if (format == WeightFormat::mxfp4)
    pairs = pairs * (full({}, 0x1040, i32) >> place) & static_cast<int>(0x81C0U * both_halves);
  const Shape each = {scales.shape()[0], scales.shape()[1], 1, 1, 1};
  const Tile tiny =
      pairs.bitcast(bf16).reshape({-1, 4, 8, 2}).permute({0, 2, 1, 3}).reshape({each[0], each[1], -1, 2, 8});
  if (format == WeightFormat::mxfp4) return tiny * ((scales.to(u16) + 126) << 7).bitcast(bf16).reshape(each);
  const Tile scale = scales.reshape(each), by_place = select(arange(2) == 0, 64, 4).to(bf16).unsqueeze(1);
  return fma(tiny, scale * 0x1p127 * by_place, scale * -8);
}

}  // namespace

int whole_chunks(int block_k) {
  return static_cast<int>(std::bit_floor<unsigned>(std::max(block_k, chunk_columns)));
}

TensorView as_words(const TensorView& codes) {
  auto offsets =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(codes.data())) | codes.shape()[-1];
  for (int axis = 0; axis + 1 < codes.rank(); ++axis) offsets |= codes.strides()[axis];
  return offsets % 4 == 0 && codes.strides()[-1] == 1 ? codes.bitcast(i32) : codes;
}

Tile PackedView::load(const std::vector<Operand>& matrix, const Index& n, const Index& k, int rows,
                      int columns, DType dtype) const {
  const FormatTraits& format = traits_of(coding.format);
  const int in_an_element = size_in_bits(codes.dtype()) / format.bits();
  const int groups = coding.group_size > 0 ? std::max(columns / coding.group_size, 1) : 1;
  const auto at = [&](const Index& row, const Index& column) {
    std::vector<Operand> coordinates = matrix;
    coordinates.insert(coordinates.end(), {row, column});
    return coordinates;
  };
  const Tile words = codes.load(at(n, k / in_an_element), {rows, columns / in_an_element}).bitcast(i32);
  const auto of_groups = [&](const View& view) {
    return view.load(at(k / coding.group_size, n), {groups, rows}).t().unsqueeze(2);
  };
  if (coding.takes_subnormals(dtype))
    return by_subnormals(words, of_groups(group_scales), coding.format).reshape({rows, columns});
  // On a tensor core each thread already holds its own codes, so this moves nothing.
  Tile weights =
      in_column_order(words.bitcast(format.code), format.interleaved_pairs).reshape({rows, groups, -1});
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
