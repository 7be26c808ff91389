#include "kernels/gemm/tiling.h"

#include "tilewright/tilewright.h"

namespace tilewright::kernels {

void for_each_tile(const MatmulTiling& c, const View& out,
                   const std::function<void(const Index& m, const Index& n)>& body) {
  const int rows = c.block_m * c.cluster_m;
  const int columns = c.block_n * c.cluster_n;
  for (const auto& [m, n] : tiles_of(out, {rows, columns}, grouped(c.group_m))) {
    for (const Index& i : side_by_side(c.cluster_m * c.cluster_n)) {
      body(m + i % c.cluster_m * c.block_m, n + i / c.cluster_m % c.cluster_n * c.block_n);
    }
  }
}

}  // namespace tilewright::kernels
