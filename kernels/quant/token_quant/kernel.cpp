#include "kernels/quant/token_quant/kernel.h"

#include <algorithm>

#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

/// Setting the last bit moves a tie outwards and makes no new one, so halves round away from zero.
Tile untied(const Tile& x) { return (select(is_nan(x), 0, x).bitcast(i32) | 1).bitcast(f32); }

void quantise_whole_rows(int block_m, int block_k, const View& x, const View& q, const View& scales) {
  const std::int64_t length = known_extent(x, 1);
  const Shape part = {block_m, std::clamp<std::int64_t>(length, 1, block_k)};
  for (const auto& [m] : tiles_of({x.extent(0)}, {block_m})) {
    const Tile first = x.load({m, 0}, part);
    Tile magnitudes = row_magnitudes(first);
    if (length > block_k) {
      for (const Index& k : range(block_k, x.extent(1), block_k))
        magnitudes = maximum(magnitudes, row_magnitudes(x.load({m, k}, part)));
      for (const Index& k : range(block_k, x.extent(1), block_k))
        q.store({m, k}, quantise_tokens(x.load({m, k}, part), magnitudes, q.dtype()).values);
    }
    const Quantised head = quantise_tokens(first, magnitudes, q.dtype());
    q.store({m, 0}, head.values);
    scales.store({m, 0}, head.scales);
  }
}

}  // namespace

Quantised quantise_tokens(const Tile& x, DType dtype) { return quantise_tokens(x, row_magnitudes(x), dtype); }

Quantised quantise_tokens(const Tile& x, const Tile& magnitudes, DType dtype) {
  if (dtype != i8) return quantise_rows(x, magnitudes, dtype);
  return {nearest_int8(untied(x.to(f32) * (127 / magnitudes))), magnitudes / 127};
}

Call bind_token_quant(const Operands& operands, const Knobs& knobs) {
  static const auto quantise = kernel("token_quant", quantise_whole_rows);
  return quantise.bind(knobs.launch_options(), knobs["BLOCK_SIZE_M"], knobs["BLOCK_SIZE_K"],
                       with_known_width(operands["x"]), with_known_width(operands["q"]),
                       with_known_width(operands["scales"]).with_any_layout());
}

}  // namespace tilewright::kernels
