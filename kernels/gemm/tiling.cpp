#include "kernels/gemm/tiling.h"

#include "tilewright/tilewright.h"

namespace tilewright::kernels {

Range steps_of(const MatmulTiling& c, const Index& depth, int step) {
  return range(0, depth, step).split(c.split_k).split_last_wave(c.last_wave_split).unroll(c.unroll);
}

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
