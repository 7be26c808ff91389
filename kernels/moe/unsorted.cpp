// A whole layer in two launches, for batches so small that an expert seldom has two tokens.
//
// Nothing is sorted: the pairs of a token and an expert lie token by token, and each reads its own weights.
// Both launches quantise their left operand themselves.
#include <algorithm>
#include <numeric>

#include "kernels/common/view_arguments.h"
#include "kernels/moe/kernel.h"

namespace tilewright::kernels {
namespace {

using enum MoeScaling::Kind;

/// Several scale groups are quantised at once only while the tile stays this short.
constexpr int most_rows = 32;

/// As i32. An id that is not one of the stack's becomes -1.
Tile among(const Tile& ids, const View& stack) {
  return select(ids >= 0 && ids < stack.extent(0), ids, -1).to(i32);
}

/// Each row of `out` is a pair's, as in the sorted form, or zeros if its expert is not here.
void gate_up(const MatmulTiling& c, const MoeScaling& scaling, MoeActivation activation, const View& experts,
             const View& x, const View& w, const View& w_scale, const View& w_groups, const View& w_zeros,
             const View& w_bias, const View& out) {
  const ExpertView stack{scaling, w, w_scale, w_groups, w_zeros, w_bias};
  const int width = (c.block_n + 1) / 2;
  const int slots = known_extent(experts, 1);
  for (const auto& [pair, n] : tiles_of(out, {1, width})) {
    const Index token = pair / slots;
    const Tile expert = among(experts.load({token, pair % slots}, {}), w);
    const auto multiply = [&] {
      const LeftRows left(scaling, {x, x}, stack.dtype(x.dtype()), token, 1);
      const std::vector<Tile> sums = expert_products(c, scaling, left, stack, expert, n, 2, width);
      out.store({pair, n}, activated(activation, sums[0], sums[1]).to(out.dtype()));
    };
    when(expert >= 0, multiply, [&] { out.store({pair, n}, zeros({1, width}, out.dtype())); });
  }
}

/// The scales of `count` columns of a product from `n` on. Each of `experts` has a row for each of `groups`
/// scale groups from `k` on.
Tile block_scales(const MoeScaling& scaling, const View& scales, const Tile& experts, const Index& n,
                  int count, const Index& k, int groups) {
  const std::int64_t rows = experts.shape()[0];
  const int run = std::gcd(count, scaling.block_n);
  const Tile blocks = (n + arange(count / run) * run) / scaling.block_n;
  const Tile loaded = scales.load({experts, blocks, k / scaling.block_k}, {rows, count / run, groups})
                          .permute({0, 2, 1})
                          .reshape({rows * groups, count / run});
  return run == count ? loaded : repeat(loaded, 1, run);
}

/// The second product of each of a token's pairs, whose experts are `ids`.
///
/// All the token's rows are multiplied by each expert's matrix, and only the expert's own row is kept. The
/// others cost nothing, since the tensor cores take 8 rows or more, and so all are quantised at once.
/// Likewise, the scale groups within `block_k` are rows of their own.
Tile token_products(const MatmulTiling& c, const MoeScaling& scaling, const View& experts, const Index& token,
                    const Tile& ids, const View& hidden, const ExpertView& weights, const Index& n) {
  const View &w = weights.values, &w_scale = weights.scales;
  const int slots = static_cast<int>(ids.shape()[0]);
  const LeftRows left(scaling, {hidden, hidden}, weights.dtype(hidden.dtype()), token * slots, slots);
  const int most_groups = std::max(most_rows / slots, 1);
  const int groups = scaling.kind == block ? std::clamp(c.block_k / scaling.block_k, 1, most_groups) : 1;
  const int rows = slots * groups;
  const int step = groups > 1 ? scaling.block_k : left.step(c.block_k);
  Tile sums = zeros({rows, c.block_n}, f32);
  for (const Index& k : range(0, left.depth(), groups * step).split(c.split_k)) {
    const Quantised a = groups > 1 ? left.groups(k, groups) : left.part(k, step);
    Tile part = zeros(sums.shape(), f32);
    for (const Index& row : range(0, rows, 1).unroll(c.unroll)) {
      const Tile expert = among(experts.load({token, row / groups}, {}), w);
      const Tile right = weights.right(expert, n, k + row % groups * step, c.block_n, step, left.dtype());
      part += dot(a.values, right) * (arange(rows).unsqueeze(1) == row).to(f32);
    }
    if (scaling.kind == block)
      part = part * a.scales * block_scales(scaling, w_scale, ids, n, c.block_n, k, groups);
    sums += part;
  }
  const Tile products = sum(sums.reshape({slots, groups, c.block_n}), 1);
  return weights.finished(scaling.kind == channel
                              ? products * left.channel_scales() * w_scale.load({ids, n}, {slots, c.block_n})
                              : products,
                          ids, n);
}

/// The second product and the weighted sum. A tile has all of a token's pairs, whatever `c.block_m` is.
void down(const MatmulTiling& c, const MoeScaling& scaling, const View& experts, const View& shares,
          const Scalar<float>& routed_scaling, const View& hidden, const View& w, const View& w_scale,
          const View& w_groups, const View& w_zeros, const View& w_bias, const View& out) {
  const ExpertView stack{scaling, w, w_scale, w_groups, w_zeros, w_bias};
  const int slots = known_extent(experts, 1);
  // Tiles that run together have the same columns, so an expert that two tokens share is found in the cache.
  for (const auto& [n, token] : tiles_of({out.extent(1), out.extent(0)}, {c.block_n, 1})) {
    const Tile ids = among(experts.load({token, 0}, {slots}), w);
    const Tile products = token_products(c, scaling, experts, token, ids, hidden, stack, n);
    const Tile weights = select(ids >= 0, shares.load({token, 0}, {slots}), 0).unsqueeze(1);
    const Tile total = sum(weighted(products, weights), 0);
    out.store({token, n}, (total * routed_scaling).to(out.dtype()));
  }
}

ViewArgument streamed(const TensorView& stack) {
  return ViewArgument(stack).with_constant_extents({1, 2}).with_streamed_contents();
}

}  // namespace

Calls bind_unsorted_moe(const MoeCall& call, const TensorView& hidden) {
  static const auto first = kernel("moe_unsorted_gate_up", gate_up);
  static const auto second = kernel("moe_unsorted_down", down);
  const ExpertStack &w1 = call.w1, &w2 = call.w2;
  const TensorView& experts = call.routing.experts;
  const ViewArgument ids = with_known_width(experts).with_any_layout();
  Calls calls = first.bind(call.up.chained(), call.up.tiling, call.scaling, call.activation, ids,
                           with_known_width(call.x), streamed(w1.values), w1.scales_or(experts),
                           part_or(w1.group_scales, experts), part_or(w1.zeros, experts),
                           part_or(w1.bias, experts), with_known_width(hidden));
  // The first launch starts this one only once all earlier ones have ended, so these cannot be changing.
  calls.push_back(
      second.bind(call.down.chained(), call.down.tiling, call.scaling, ids.with_constant_contents(),
                  with_known_width(call.routing.weights).with_any_layout().with_constant_contents(),
                  call.routed_scaling, with_known_width(hidden), streamed(w2.values).with_constant_contents(),
                  w2.scales_or(experts).with_constant_contents(),
                  part_or(w2.group_scales, experts).with_constant_contents(),
                  part_or(w2.zeros, experts).with_constant_contents(),
                  part_or(w2.bias, experts).with_constant_contents(), with_known_width(call.out)));
  return calls;
}

}  // namespace tilewright::kernels
