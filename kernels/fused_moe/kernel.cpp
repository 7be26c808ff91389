#include "kernels/fused_moe/kernel.h"

#include <numbers>
#include <numeric>

#include "kernels/block_scales.h"
#include "kernels/group_quant/kernel.h"
#include "kernels/operands.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

using enum MoeScaling::Kind;

struct Block {
  Block(const View& blocks, int table, const Index& index)
      : expert(blocks.load({table, index + 1, int{block_expert}}, {})),
        begin(blocks.load({table, index + 1, int{block_begin}}, {})),
        end(blocks.load({table, index + 1, int{block_end}}, {})) {}

  /// The rows after the block's are another's, so they are left outside the view.
  void store(const View& matrix, const Tile& row, const Tile& column, const Tile& tile) const {
    matrix.pointer()
        .view({end, matrix.extent(1)}, {matrix.stride(0), matrix.stride(1)})
        .store({row, column}, tile);
  }

  Tile expert, begin, end;
};

/// For each of `parts` equal parts of the expert's matrix: `rows` of `a` times `width` of the part's rows
/// from `n` on, transposed.
std::vector<Tile> products(const MatmulTiling& c, const MoeScaling& scaling, const View& a,
                           const View& a_scale, const Tile& rows, const View& w, const View& w_scale,
                           const Tile& expert, const Index& n, int parts, int width) {
  const std::int64_t part_rows = w.constant_extent(1).value_or(0) / parts;
  const int step = scaling.kind == block ? step_within_groups(c.block_k, scaling.block_k, a) : c.block_k;
  const DType type = scaling.kind == channel && a.dtype() == i8 ? i32 : f32;
  std::vector<Tile> sums(parts, zeros({c.block_m, width}, type));
  for (const Index& k : range(0, a.extent(1), step).split(c.split_k).unroll(c.unroll)) {
    const Tile left = a.load({rows, k}, {c.block_m, step});
    std::vector<Tile> right(parts), scales(parts);
    for (int i = 0; i < parts; ++i) {
      const Index first = n + i * part_rows;
      right[i] = w.load({expert, first, k}, {width, step}).t();
      if (scaling.kind != block) continue;
      const Index group = k / scaling.block_k;
      scales[i] = a_scale.load({rows, group}, {c.block_m, 1}) *
                  column_scales(w_scale, {expert}, first, group, width, std::gcd(width, i * part_rows),
                                scaling.block_n);
    }
    for (int i = 0; i < parts; ++i)
      sums[i] += scaling.kind == block ? dot(left, right[i]) * scales[i] : dot(left, right[i]);
  }
  for (int i = 0; i < parts && scaling.kind == channel; ++i) {
    sums[i] = sums[i].to(f32) * a_scale.load({rows, 0}, {c.block_m, 1}) *
              w_scale.load({expert, n + i * part_rows}, {1, width});
  }
  return sums;
}

Tile activated(MoeActivation activation, const Tile& x) {
  if (activation == MoeActivation::gelu) return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2)));
  const Tile root = rsqrt(1 + exp(-x));  // Squared, it costs a fraction of a division.
  return x * root * root;
}

void gate_up(const MatmulTiling& c, const MoeScaling& scaling, MoeActivation activation, const View& blocks,
             const Scalar<std::int32_t>& most_blocks, const View& tokens, const View& x, const View& x_scale,
             const View& w, const View& w_scale, const View& out, const View& out_scale) {
  const int width = (c.block_n + 1) / 2;
  const Tile count = blocks.load({0, 0, 0}, {});
  for (const auto& [index, n] : tiles_of({most_blocks, out.extent(1)}, {1, width}, grouped(c.group_m))) {
    const Block b(blocks, 0, index);
    continue_if(index >= count);
    const Tile rows = select(b.begin + arange(c.block_m) < b.end, tokens.load({b.begin}, {c.block_m}), -1);
    const std::vector<Tile> sums = products(c, scaling, x, x_scale, rows, w, w_scale, b.expert, n, 2, width);
    const Tile hidden = activated(activation, sums[0]) * sums[1];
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

void down(const MatmulTiling& c, const MoeScaling& scaling, const View& blocks, const View& hidden,
          const View& hidden_scale, const View& w, const View& w_scale, const View& out) {
  for (const auto& [index, n] :
       tiles_of({blocks.load({1, 0, 0}, {}), out.extent(1)}, {1, c.block_n}, grouped(c.group_m))) {
    const Block b(blocks, 1, index);
    for (const Index& m : range(b.begin, b.end, c.block_m)) {
      const Tile sum =
          products(c, scaling, hidden, hidden_scale, m, w, w_scale, b.expert, n, 1, c.block_n)[0];
      b.store(out, m, n, sum.to(out.dtype()));
    }
  }
}

ViewArgument rows_of(const TensorView& matrix) { return ViewArgument(matrix).with_constant_extents({1}); }
ViewArgument small(const TensorView& tensor) { return ViewArgument(tensor).with_any_layout(); }

/// Where there are none, something that is only read stands in.
ViewArgument scales_of(const Scaled& operand, const SortedPairs& sorted) {
  return operand.scales ? rows_of(*operand.scales).with_any_layout() : small(sorted.counts);
}

/// If experts have few rows, each weight is read once, and should leave the cache to the rest.
ViewArgument weights_of(const Scaled& weights, const SortedPairs& sorted) {
  const ViewArgument stack = ViewArgument(weights.values).with_constant_extents({1, 2});
  const bool is_read_once = sorted.tokens.shape()[0] <= 16 * sorted.counts.shape()[0];
  return is_read_once ? stack.with_streamed_contents() : stack;
}

}  // namespace

Call bind_gate_up(const MatmulTiling& tiling, LaunchOptions options, const MoeScaling& scaling,
                  MoeActivation activation, const SortedPairs& sorted, const Scaled& x, const Scaled& w1,
                  const Scaled& out) {
  static const auto multiply = kernel("moe_gate_up", gate_up);
  const std::int64_t pairs = sorted.tokens.shape()[0];
  const std::int64_t padding = std::min(pairs, sorted.counts.shape()[0]) * (tiling.block_m - 1);
  const auto blocks = static_cast<std::int32_t>((pairs + padding) / tiling.block_m);
  // Each tile gets a program. They then start in order, and an expert's find its weights in the cache.
  options.grid = {
      std::min<std::int64_t>(blocks * ceil_div(out.values.shape()[1], (tiling.block_n + 1) / 2), 1 << 24)};
  return multiply.bind(options, tiling, scaling, activation, sorted.blocks, blocks, small(sorted.tokens),
                       rows_of(x.values), scales_of(x, sorted), weights_of(w1, sorted), scales_of(w1, sorted),
                       rows_of(out.values), scales_of(out, sorted));
}

Call bind_down(const MatmulTiling& tiling, const LaunchOptions& options, const MoeScaling& scaling,
               const SortedPairs& sorted, const Scaled& hidden, const Scaled& w2, const TensorView& out) {
  static const auto multiply = kernel("moe_down", down);
  // The launch before this one starts it only once the sort has ended, so the weights are fetched meanwhile.
  return multiply.bind(options, tiling, scaling, ViewArgument(sorted.blocks).with_constant_contents(),
                       rows_of(hidden.values), scales_of(hidden, sorted),
                       weights_of(w2, sorted).with_constant_contents(), scales_of(w2, sorted), rows_of(out));
}

}  // namespace tilewright::kernels
