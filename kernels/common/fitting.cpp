#include "kernels/common/fitting.h"

#include <string>

#include "dsl/operation/operand_checker.h"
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

bool halve_tile(Config& entry) {
  constexpr std::int64_t shortest = 16;
  Config::Entry longest = {"", shortest};
  for (const auto& [name, value] : entry) {
    const bool is_side = name.starts_with("BLOCK_") || name.starts_with("down_block_");
    // A step along K is often as long as a scale's block, so it is the last to be cut.
    const bool is_longer =
        value > longest.second || (value == longest.second && longest.first.ends_with('K'));
    if (is_side && is_longer) longest = {name, value};
  }
  if (longest.first.empty()) return false;
  entry.set(longest.first, std::max(longest.second / 2 / shortest * shortest, shortest));
  return true;
}

}  // namespace tilewright::kernels
