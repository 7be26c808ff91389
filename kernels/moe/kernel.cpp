// The two products of a layer, over pairs sorted as routing.h says.
#include "kernels/moe/kernel.h"

#include <algorithm>

#include "kernels/common/integers.h"
#include "kernels/common/view_arguments.h"
#include "kernels/moe/routing.h"

namespace tilewright::kernels {
namespace {

using enum MoeScaling::Kind;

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

/// Each row of `out` is the activation of its token's product with the gate, times that with the other half
/// of `w`. A tile takes `block_n` / 2 rows of each half. If `out` has scales, that must be the scale block.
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

/// Quantises `hidden`, where the first product could not.
void requantise(const MoeScaling& scaling, const View& blocks, const View& hidden, const View& out,
                const View& out_scale) {
  constexpr int tile_elements = 2048;
  const bool is_by_blocks = scaling.kind == block;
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

/// Each row of `out` is that of `hidden` times its expert's matrix in `w`, transposed.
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

/// The arrays in the caller's scratch. Rows that the products read start on multiples of 16 bytes.
class Scratch {
 public:
  Scratch(const TensorView& memory, const MoeShape& shape, std::int64_t tokens, DType dtype)
      : memory_(memory),
        pairs_(tokens * shape.top_k),
        sorted{take(i32, {shape.experts}), take(i32, {pairs_}), take(f32, {pairs_}),
               take(i32, {tokens, shape.top_k}), take(i32, {2, pairs_ + 1, block_columns})},
        hidden(take_rows(shape.scaling.kind == none ? dtype : f32, pairs_, shape.n)),
        products(take_rows(dtype, pairs_, shape.hidden)),
        quantised_x(take_quantised(shape, tokens, shape.hidden)),
        quantised_hidden(take_quantised(shape, pairs_, shape.n)) {}

  std::int64_t bytes() const { return used_; }

 private:
  TensorView take(DType dtype, const Shape& shape) {
    auto* base = static_cast<std::byte*>(memory_.data());
    const std::int64_t offset =
        std::exchange(used_, round_up(used_ + shape.size() * size_in_bytes(dtype), 256));
    return {memory_.device(), base != nullptr ? base + offset : nullptr, dtype, shape};
  }

  TensorView take_rows(DType dtype, std::int64_t rows, std::int64_t columns) {
    return take(dtype, {rows, round_up(columns, 16)}).slice(1, 0, columns);
  }

  std::optional<Scaled> take_quantised(const MoeShape& shape, std::int64_t rows, std::int64_t columns) {
    if (shape.scaling.kind == none) return std::nullopt;
    const std::int64_t groups = shape.scaling.kind == block ? ceil_div(columns, shape.scaling.block_k) : 1;
    return Scaled{take_rows(shape.weights, rows, columns), take(f32, {rows, groups})};
  }

  TensorView memory_;
  std::int64_t pairs_;
  std::int64_t used_ = 0;

 public:
  SortedPairs sorted;
  TensorView hidden, products;
  std::optional<Scaled> quantised_x, quantised_hidden;
};

Call bind_gate_up(const MoeCall& call, const SortedPairs& sorted, const Scaled& x, const Scaled& out) {
  static const auto multiply = kernel("moe_gate_up", gate_up);
  const MatmulTiling& tiling = call.up.tiling;
  const ExpertStack& w1 = call.w1;
  LaunchOptions options = call.up.chained();
  const std::int64_t pairs = sorted.tokens.shape()[0];
  const std::int64_t padding = std::min(pairs, sorted.counts.shape()[0]) * (tiling.block_m - 1);
  const auto blocks = static_cast<std::int32_t>((pairs + padding) / tiling.block_m);
  // Each tile gets a program. They then start in order, and an expert's find its weights in the cache. With
  // many tiles to an expert, persistent programs keep in step, and fetch the next tile during an epilogue.
  if (pairs <= 2 * sorted.counts.shape()[0] * tiling.block_m)
    options.grid = {
        std::min<std::int64_t>(blocks * ceil_div(out.values.shape()[1], (tiling.block_n + 1) / 2), 1 << 24)};
  return multiply.bind(
      options, tiling, call.scaling, call.activation, sorted.blocks, blocks, any_layout(sorted.tokens),
      with_known_width(x.values), x.scales_or(sorted.counts), weights_of(w1, sorted),
      w1.scales_or(sorted.counts), part_or(w1.group_scales, sorted.counts), part_or(w1.zeros, sorted.counts),
      part_or(w1.bias, sorted.counts), with_known_width(out.values), out.scales_or(sorted.counts));
}

Call bind_requantising(const MoeScaling& scaling, const SortedPairs& sorted, const TensorView& hidden,
                       const Scaled& out) {
  static const auto quantise = kernel("moe_requantise", requantise);
  // With a constant argument this lets the second product start, and fetch its weights, at once.
  return quantise.bind({.dependent_launch = true}, scaling,
                       ViewArgument(sorted.blocks).with_constant_contents(), with_known_width(hidden),
                       with_known_width(out.values), out.scales_or(sorted.counts));
}

Call bind_down(const MoeCall& call, const SortedPairs& sorted, const Scaled& hidden, const TensorView& out) {
  static const auto multiply = kernel("moe_down", down);
  const ExpertStack& w2 = call.w2;
  // The first product lets later launches start only once the sort has ended, so its table is constant.
  return multiply.bind(call.down.chained(), call.down.tiling, call.scaling,
                       ViewArgument(sorted.blocks).with_constant_contents(), any_layout(sorted.weights),
                       call.routed_scaling, with_known_width(hidden.values), hidden.scales_or(sorted.counts),
                       weights_of(w2, sorted).with_constant_contents(), w2.scales_or(sorted.counts),
                       part_or(w2.group_scales, sorted.counts), part_or(w2.zeros, sorted.counts),
                       part_or(w2.bias, sorted.counts), with_known_width(out));
}

}  // namespace

std::int64_t moe_scratch_bytes(const MoeShape& shape, std::int64_t tokens) {
  return Scratch(TensorView::placeholder(i8, {0}), shape, tokens, bf16).bytes();
}

Calls bind_moe(const Operands& in, const Knobs& given, const MoeShape& shape) {
  if (in.batch() == 0) return {};
  const auto knobs = as_struct<MoeKnobs>(given);
  const MoeScaling& scaling = shape.scaling;
  const auto stack = [&](Name values, Name scales, Name group_scales, Name zeros, Name bias) {
    if (!scaling.packed) return ExpertStack{{in[values], in.find(scales)}, {}, {}, in.find(bias)};
    return ExpertStack{
        {as_words(in[values]), in.find(scales)}, in.find(group_scales), in.find(zeros), in.find(bias)};
  };
  const MoeCall call{knobs.up,
                     knobs.down,
                     scaling,
                     static_cast<MoeActivation>(in.size("activation")),
                     in.number("routed_scaling"),
                     {in["experts"], in["weights"]},
                     stack("w1", "w1_scale", "w1_group_scales", "w1_zeros", "w1_bias"),
                     stack("w2", "w2_scale", "w2_group_scales", "w2_zeros", "w2_bias"),
                     in["x"],
                     in["out"]};
  const Scratch room(in["scratch"], shape, in.batch(), call.x.dtype());
  if (!knobs.sorts()) return bind_unsorted_moe(call, room.hidden);

  std::optional<QuantisingJob> job;
  if (room.quantised_x) job = {call.x, room.quantised_x->values, *room.quantised_x->scales, scaling.block_k};
  // A program of the second product takes a block's row tiles in turn, while their weights are cached, unless
  // those are so deep that all programs' would not stay there.
  const int down_rows = (shape.n > 1024 ? 1 : 4) * call.down.tiling.block_m;
  Calls calls = bind_sort(call.routing, {call.up.tiling.block_m, down_rows}, job, room.sorted);

  const bool tile_quantises = scaling.kind == block && call.up.tiling.block_n == 2 * scaling.block_k;
  calls.push_back(bind_gate_up(call, room.sorted, room.quantised_x.value_or(Scaled{call.x}),
                               tile_quantises ? *room.quantised_hidden : Scaled{room.hidden}));
  if (room.quantised_hidden && !tile_quantises)
    calls.push_back(bind_requantising(scaling, room.sorted, room.hidden, *room.quantised_hidden));
  calls.push_back(
      bind_down(call, room.sorted, room.quantised_hidden.value_or(Scaled{room.hidden}), room.products));
  calls.push_back(bind_token_sums(room.products, call.routing.experts, room.sorted, call.out));
  return calls;
}

}  // namespace tilewright::kernels
