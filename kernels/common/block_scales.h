// For use in kernels whose weights have a scale for each block.
#pragma once

#include <numeric>
#include <vector>

#include "tilewright/tilewright.h"

namespace tilewright::kernels {

/// The longest step, up to `block_k`, along the rows of `matrix` that never straddles two scale groups.
inline int step_within_groups(int block_k, int scale_k, const View& matrix) {
  if (const auto k = matrix.constant_extent(1); k && *k <= scale_k) return block_k;
  while (scale_k % block_k != 0) --block_k;
  return block_k;
}

/// The weight scales of `count` columns from `n` on, in a tile that broadcasts to 1 x count. `matrix` chooses
/// among a stack of them. `alignment` divides both `n` and `count`.
inline Tile column_scales(const View& scales, std::vector<Operand> matrix, const Index& n, const Index& group,
                          int count, int alignment, int scale_n) {
  const int run = std::gcd(alignment, scale_n);  // No scale block ends within a run.
  const Tile blocks = run == count ? n / scale_n : (n + arange(count / run) * run) / scale_n;
  matrix.emplace_back(blocks);
  matrix.emplace_back(group);
  const Tile loaded = scales.load(matrix, {count / run, 1});
  return run == count ? loaded : repeat(loaded, 0, run).t();
}

}  // namespace tilewright::kernels
