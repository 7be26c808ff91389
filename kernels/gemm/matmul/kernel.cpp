#include "kernels/gemm/matmul/kernel.h"

#include "kernels/common/view_arguments.h"
#include "tilewright/tilewright.h"

namespace tilewright::kernels {
namespace {

void dense_matmul(const MatmulTiling& c, const View& a, const View& b, const View& out) {
  for_each_tile(c, out, [&](const Index& m, const Index& n) {
    Tile acc = zeros({c.block_m, c.block_n}, f32);
    for (const Index& k : range(0, a.extent(1), c.block_k).split(c.split_k).unroll(c.unroll)) {
      acc += dot(a.load({m, k}, {c.block_m, c.block_k}), b.load({k, n}, {c.block_k, c.block_n}));
    }
    out.store({m, n}, acc.to(out.dtype()));
  });
}

}  // namespace

Call bind_matmul(const MatmulTiling& tiling, const LaunchOptions& options, const TensorView& a,
                 const TensorView& b, const TensorView& out) {
  static const auto matmul = kernel("matmul", dense_matmul);
  return matmul.bind(options, tiling, with_known_width(a), ViewArgument(b).with_constant_extents({0, 1}),
                     with_known_width(out));
}

}  // namespace tilewright::kernels
