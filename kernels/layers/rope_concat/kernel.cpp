#include "kernels/layers/rope_concat/kernel.h"

#include <algorithm>
#include <bit>

#include "kernels/common/integers.h"
#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

/// With few heads a tile takes several tokens, so that the keys' tiles are as full as the queries'.
struct Tiling {
  Tiling(int rows, std::int64_t all_heads)
      : heads(std::min(rows, static_cast<int>(std::bit_ceil(static_cast<unsigned>(all_heads))))),
        tokens(rows / heads),
        across(static_cast<int>(ceil_div(all_heads, heads))) {}

  int heads, tokens, across;
};

void rotate_tile(int rows, bool interleaved, const Index& tile, const View& positions, const View& cos_sin,
                 const View& nope, const View& pe, const View& nope_out, const View& pe_out) {
  const auto [heads, tokens, across] = Tiling(rows, known_extent(pe, 1));
  if (across == 0) return;
  const std::int64_t width = known_extent(nope, 2), pairs = known_extent(pe, 2) / 2;
  const Index t = tile / across * tokens, h = tile % across * heads;

  // Everything is asked for before the table, whose rows must wait for the positions.
  const Tile position = positions.load({t}, {tokens});
  const Tile copied = width > 0 ? nope.load({t, h, 0}, {tokens, heads, width}) : Tile();
  Tile x, y;
  if (interleaved) {
    const Tile both = pe.load({t, h, 0}, {tokens, heads, 2 * pairs}).reshape({tokens, heads, pairs, 2});
    x = both.slice(3, 0, 1).reshape({tokens, heads, pairs});
    y = both.slice(3, 1, 2).reshape({tokens, heads, pairs});
  } else {
    x = pe.load({t, h, 0}, {tokens, heads, pairs});
    y = pe.load({t, h, pairs}, {tokens, heads, pairs});
  }
  const Tile cosine = cos_sin.load({position, 0}, {tokens, pairs}).to(f32).unsqueeze(1);
  const Tile sine = cos_sin.load({position, pairs}, {tokens, pairs}).to(f32).unsqueeze(1);
  if (width > 0) nope_out.store({t, h, 0}, copied);

  const Tile new_x = (x.to(f32) * cosine - y.to(f32) * sine).to(pe.dtype());
  const Tile new_y = (y.to(f32) * cosine + x.to(f32) * sine).to(pe.dtype());
  if (interleaved) {
    pe_out.store(
        {t, h, 0},
        concatenate({new_x.unsqueeze(3), new_y.unsqueeze(3)}, 3).reshape({tokens, heads, 2 * pairs}));
  } else {
    pe_out.store({t, h, 0}, new_x);
    pe_out.store({t, h, pairs}, new_y);
  }
}

void rotate_and_join(int rows, bool interleaved, const Scalar<std::int32_t>& q_tiles, const View& positions,
                     const View& cos_sin, const View& q_nope, const View& q_pe, const View& q_nope_out,
                     const View& q_pe_out, const View& k_nope, const View& k_pe, const View& k_nope_out,
                     const View& k_pe_out) {
  const Index tile = program_id(0);
  when(
      tile < q_tiles,
      [&] { rotate_tile(rows, interleaved, tile, positions, cos_sin, q_nope, q_pe, q_nope_out, q_pe_out); },
      [&] {
        rotate_tile(rows, interleaved, tile - q_tiles, positions, cos_sin, k_nope, k_pe, k_nope_out,
                    k_pe_out);
      });
}

/// The queries or the keys, as [T, H, ..]. The output is in two views, so that no barrier parts their stores.
struct RopeSide {
  TensorView nope, pe, nope_out, pe_out;
};

RopeSide side_of(const std::optional<TensorView>& nope, const TensorView& pe, const TensorView& out) {
  const std::int64_t heads = out.shape()[1], r = pe.shape()[2], d = out.shape()[2] - r;
  Shape strides = pe.strides();
  if (pe.shape()[1] != heads) strides[1] = 0;
  const TensorView nope_out = out.slice(2, 0, d);
  return {nope && d > 0 ? *nope : nope_out,
          {pe.device(), pe.data(), pe.dtype(), {pe.shape()[0], heads, r}, strides},
          nope_out,
          out.slice(2, d, d + r)};
}

}  // namespace

Call bind_rope_concat(const Operands& in, const Knobs& knobs) {
  static const auto rotate = kernel("rope_concat", rotate_and_join);
  const int rows = knobs["BLOCK_SIZE_M"];
  const RopeSide q = side_of(in.find("q_nope"), in["q_pe"], in["q_out"]);
  const RopeSide k = side_of(in.find("k_nope"), in["k_pe"], in["k_out"]);
  const auto tiles = [&](const RopeSide& side) {
    const Tiling tiling(rows, side.pe.shape()[1]);
    return ceil_div(side.pe.shape()[0], tiling.tokens) * tiling.across;
  };
  const auto heads = [](const TensorView& view) { return ViewArgument(view).with_constant_extents({1, 2}); };
  return rotate.bind({.num_warps = knobs["num_warps"], .grid = {tiles(q) + tiles(k)}}, rows,
                     in.is_on("interleaved"), static_cast<std::int32_t>(tiles(q)),
                     any_layout(in["positions"]), with_known_width(in["cos_sin"]), heads(q.nope), heads(q.pe),
                     heads(q.nope_out), heads(q.pe_out), heads(k.nope), heads(k.pe), heads(k.nope_out),
                     heads(k.pe_out));
}

}  // namespace tilewright::kernels
