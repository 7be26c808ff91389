#include "kernels/gemm/router_gemm/kernel.h"

#include <algorithm>
#include <utility>

#include "kernels/common/integers.h"
#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

Tile product(const RouterTiling& c, const View& x, const View& weight, const Index& m, const Index& n,
             const Range& steps) {
  Tile acc = zeros({c.block_m, c.block_n}, f32);
  for (const Index& k : steps)
    acc += dot(x.load({m, k}, {c.block_m, c.block_k}), weight.load({n, k}, {c.block_n, c.block_k}).t());
  return acc;
}

void sum_in_order(const RouterTiling& c, const View& x, const View& weight, const View& out) {
  for (const auto& [m, n] : tiles_of(out, {c.block_m, c.block_n})) {
    const Range steps = range(0, x.extent(1), c.block_k).split(c.split_k);
    out.store({m, n}, product(c, x, weight, m, n, steps).to(out.dtype()));
  }
}

void sum_atomically(const RouterTiling& c, const View& x, const View& weight, const View& out) {
  const std::int64_t depth = known_extent(x, 1);
  const std::int64_t each = round_up(std::max<std::int64_t>(ceil_div(depth, c.split_k), 1), c.block_k);
  const Index share = std::in_range<int>(each) ? Index(static_cast<int>(each)) : Index(each);
  for (const auto& [part, m, n] :
       tiles_of({ceil_div(depth, each), out.extent(0), out.extent(1)}, {1, c.block_m, c.block_n})) {
    const Index first = part * share;
    out.atomic(Atomic::add, {m, n}, product(c, x, weight, m, n, range(first, first + share, c.block_k)));
  }
}

}  // namespace

Call bind_router_gemm(const RouterTiling& tiling, const LaunchOptions& options, bool is_atomic,
                      const TensorView& x, const TensorView& weight, const TensorView& out) {
  static const auto ordered = kernel("router_gemm", sum_in_order);
  static const auto atomic = kernel("router_gemm_atomic", sum_atomically);
  return (is_atomic ? atomic : ordered)
      .bind(options, tiling, with_known_width(x), ViewArgument(weight).with_constant_extents({0, 1}),
            with_known_width(out));
}

}  // namespace tilewright::kernels
