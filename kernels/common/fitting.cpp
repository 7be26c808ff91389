#include "kernels/common/fitting.h"

#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"

namespace tilewright::kernels {

std::pair<int, int> padded_tile(const DeviceProperties& device, int rows, int columns, int warps) {
  // WGMMA takes 64 rows of either operand for four warps. Otherwise each warp has whole squares of 16.
  const bool by_groups = multiplies_in_warp_groups(device) && warps >= 4;
  const int sharers = by_groups ? warps / 4 : warps;
  const std::pair unit = by_groups ? std::pair(64, 8) : std::pair(16, 16);
  const auto cost = [](std::pair<int, int> tile) {
    return std::pair(tile.first * tile.second, tile.first + tile.second);
  };
  std::optional<std::pair<int, int>> best;
  for (const auto& [row_unit, column_unit] : {unit, std::pair(unit.second, unit.first)}) {
    for (int along_rows = sharers; along_rows >= 1; along_rows /= 2) {
      const std::pair tile(
          static_cast<int>(round_up(rows, std::int64_t{row_unit} * along_rows)),
          static_cast<int>(round_up(columns, std::int64_t{column_unit} * (sharers / along_rows))));
      if (!best || cost(tile) < cost(*best)) best = tile;
    }
  }
  return best.value_or(std::pair(rows, columns));
}

}  // namespace tilewright::kernels
