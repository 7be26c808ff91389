#include "kernels/moe/kernel.h"

#include <algorithm>

#include "kernels/common/integers.h"
#include "kernels/common/view_arguments.h"

namespace tilewright::kernels {
namespace {

struct Block {
  Block(const View& blocks, int table, const Index& index)
      : expert(blocks.load({table, index + 1, int{block_expert}}, {})),
        begin(maximum(blocks.load({table, index + 1, int{block_begin}}, {}), 0)),  // TMA stores need to know.

        end(blocks.load({table, index + 1, int{block_end}}, {})) {}

  /// The rows after the block's are another's, so they are left outside the view.
  void store(const View& matrix, const Tile& row, const Tile& column, const Tile& tile) const {
    matrix.pointer()
        .view({end, matrix.extent(1)}, {matrix.stride(0), matrix.stride(1)})
        .store({row, column}, tile);
  }

  Tile expert, begin, end;
};

void gate_up(const MatmulTiling& c, const MoeScaling& scaling, MoeActivation activation, const View& blocks,
             const Scalar<std::int32_t>& most_blocks, const View& tokens, const View& x, const View& x_scale,
             const View& w, const View& w_scale, const View& w_groups, const View& w_zeros,
             const View& w_bias, const View& out, const View& out_scale) {
  const ExpertView stack{scaling, w, w_scale, w_groups, w_zeros, w_bias};
  const int width = (c.block_n + 1) / 2;
  const Tile count = blocks.load({0, 0, 0}, {});
  for (const auto& [index, n] : tiles_of({most_blocks, out.extent(1)}, {1, width}, grouped(c.group_m))) {
    const Block b(blocks, 0, index);
    continue_if(index >= count);
    const Tile rows = select(b.begin + arange(c.block_m) < b.end, tokens.load({b.begin}, {c.block_m}), -1);
    const LeftRows left(scaling, {x, x_scale}, stack.dtype(x.dtype()), rows, c.block_m);
    const std::vector<Tile> sums = expert_products(c, scaling, left, stack, b.expert, n, 2, width);
    const Tile hidden = activated(activation, sums[0], sums[1]);
    if (size_in_bytes(out.dtype()) > 1) {
      b.store(out, b.begin, n, hidden.to(out.dtype()));
    } else {
      const Quantised group =
          quantise_rows(select(n + arange(width) < out.extent(1), hidden, 0), out.dtype());
      b.store(out, b.begin, n, group.values);
      b.store(out_scale, b.begin, n / width, group.scales);
    }
  }
}

void requantise(const MoeScaling& scaling, const View& blocks, const View& hidden, const View& out,
                const View& out_scale) {
  constexpr int tile_elements = 2048;
  const bool is_by_blocks = scaling.kind == MoeScaling::Kind::block;
  const int width = is_by_blocks ? scaling.block_k
                                 : static_cast<int>(std::min<std::int64_t>(known_extent(hidden, 1), 8192));
  const int rows = std::max(tile_elements / width, 1);
  const Tile written = blocks.load({0, 0, int{block_end}}, {});
  for (const auto& [m, group] : tiles_of(out_scale, {rows, 1})) {
    continue_if(m >= written);
    const LeftRows left(scaling, {hidden, hidden}, out.dtype(), m, rows);
    if (is_by_blocks) {
      const Quantised part = left.part(group * width, width);
      out.store({m, group * width}, part.values);
      out_scale.store({m, group}, part.scales);
    } else {
      for (const Index& k : range(0, left.depth(), width)) out.store({m, k}, left.part(k, width).values);
      out_scale.store({m, 0}, left.channel_scales());
    }
  }
}

void down(const MatmulTiling& c, const MoeScaling& scaling, const View& blocks, const View& row_weights,
          const Scalar<float>& routed_scaling, const View& hidden, const View& hidden_scale, const View& w,
          const View& w_scale, const View& w_groups, const View& w_zeros, const View& w_bias,
          const View& out) {
  const ExpertView stack{scaling, w, w_scale, w_groups, w_zeros, w_bias};
  for (const auto& [index, n] :
       tiles_of({blocks.load({1, 0, 0}, {}), out.extent(1)}, {1, c.block_n}, grouped(c.group_m))) {
    const Block b(blocks, 1, index);
    for (const Index& m : range(b.begin, b.end, c.block_m)) {
      const LeftRows left(scaling, {hidden, hidden_scale}, stack.dtype(hidden.dtype()), m, c.block_m);
      const Tile sum = expert_products(c, scaling, left, stack, b.expert, n, 1, c.block_n)[0];
      const Tile weights = row_weights.load({m}, {c.block_m}).unsqueeze(1);
      // Weighted before it is rounded, since an expert's own result may not fit f16.
      b.store(out, m, n, weighted(sum, weights * routed_scaling).to(out.dtype()));
    }
  }
}

/// If experts have few rows, each weight is read once, and should leave the cache to the rest.
ViewArgument weights_of(const Scaled& weights, const SortedPairs& sorted) {
  const ViewArgument stack = ViewArgument(weights.values).with_constant_extents({1, 2});
  const bool is_read_once = sorted.tokens.shape()[0] <= 16 * sorted.counts.shape()[0];
  return is_read_once ? stack.with_streamed_contents() : stack;
}

}  // namespace

Call bind_gate_up(const MatmulTiling& tiling, LaunchOptions options, const MoeScaling& scaling,
                  MoeActivation activation, const SortedPairs& sorted, const Scaled& x, const ExpertStack& w1,
                  const Scaled& out) {
  static const auto multiply = kernel("moe_gate_up", gate_up);
  const std::int64_t pairs = sorted.tokens.shape()[0];
  const std::int64_t padding = std::min(pairs, sorted.counts.shape()[0]) * (tiling.block_m - 1);
  const auto blocks = static_cast<std::int32_t>((pairs + padding) / tiling.block_m);
  // Each tile gets a program. They then start in order, and an expert's find its weights in the cache. With
  // many tiles to an expert, persistent programs keep in step, and fetch the next tile during an epilogue.
  if (pairs <= 2 * sorted.counts.shape()[0] * tiling.block_m)
    options.grid = {
        std::min<std::int64_t>(blocks * ceil_div(out.values.shape()[1], (tiling.block_n + 1) / 2), 1 << 24)};
  return multiply.bind(options, tiling, scaling, activation, sorted.blocks, blocks, any_layout(sorted.tokens),
                       with_known_width(x.values), x.scales_or(sorted.counts), weights_of(w1, sorted),
                       w1.scales_or(sorted.counts), part_or(w1.group_scales, sorted.counts),
                       part_or(w1.zeros, sorted.counts), part_or(w1.bias, sorted.counts),
                       with_known_width(out.values), out.scales_or(sorted.counts));
}

Call bind_requantising(const MoeScaling& scaling, const SortedPairs& sorted, const TensorView& hidden,
                       const Scaled& out) {
  static const auto quantise = kernel("moe_requantise", requantise);
  // With a constant argument this lets the second product start, and fetch its weights, at once.
  return quantise.bind({.dependent_launch = true}, scaling,
                       ViewArgument(sorted.blocks).with_constant_contents(), with_known_width(hidden),
                       with_known_width(out.values), out.scales_or(sorted.counts));
}

Call bind_down(const MatmulTiling& tiling, const LaunchOptions& options, const MoeScaling& scaling,
               const SortedPairs& sorted, float routed_scaling, const Scaled& hidden, const ExpertStack& w2,
               const TensorView& out) {
  static const auto multiply = kernel("moe_down", down);
  // The first product lets later launches start only once the sort has ended, so its table is constant.
  return multiply.bind(options, tiling, scaling, ViewArgument(sorted.blocks).with_constant_contents(),
                       any_layout(sorted.weights), routed_scaling, with_known_width(hidden.values),
                       hidden.scales_or(sorted.counts), weights_of(w2, sorted).with_constant_contents(),
                       w2.scales_or(sorted.counts), part_or(w2.group_scales, sorted.counts),
                       part_or(w2.zeros, sorted.counts), part_or(w2.bias, sorted.counts),
                       with_known_width(out));
}

}  // namespace tilewright::kernels
