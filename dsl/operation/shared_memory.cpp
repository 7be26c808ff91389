#include "tilewright/shared_memory.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "runtime/targets.h"

namespace tilewright {
namespace {

constexpr int mbarrier_bytes = 512;
/// The driver keeps this much for each block. `DeviceProperties::shared_bytes` leaves out one block's.
constexpr int reserved_bytes = 1024;
/// So few elements of a thread are stored straight from its registers.
constexpr int unstaged_elements = 16;

struct PaddedTile {
  std::int64_t rows, columns;
};

std::int64_t round_up(std::int64_t value, std::int64_t step) { return (value + step - 1) / step * step; }

/// As the warps share it out, which is how its operands are staged.
PaddedTile padded_tile(const DeviceProperties& device, const DotLoop& loop) {
  // WGMMA takes 64 rows of either operand for four warps. Otherwise each warp has whole squares of 16.
  const bool by_groups = device.target == "sm_90a" && loop.num_warps >= 4;
  int sharers = by_groups ? loop.num_warps / 4 : std::max(loop.num_warps, 1);
  // AMD's spare waves repeat the others' work.
  const std::int64_t squares = round_up(loop.rows, 16) * round_up(loop.columns, 16) / 256;
  while (device.kind == DeviceKind::hip && sharers > 1 && sharers > squares) sharers /= 2;
  const PaddedTile unit = by_groups ? PaddedTile{64, 8} : PaddedTile{16, 16};
  PaddedTile best = {};
  std::pair<std::int64_t, std::int64_t> least_cost = {INT64_MAX, 0};
  for (const auto& [row_unit, column_unit] : {unit, PaddedTile{unit.columns, unit.rows}}) {
    for (int along_rows = sharers; along_rows >= 1; along_rows /= 2) {
      const PaddedTile tile = {round_up(loop.rows, row_unit * along_rows),
                               round_up(loop.columns, column_unit * (sharers / along_rows))};
      // The least padding, and then the squarest parts. Of two equal ways WGMMA may take the longer.
      const std::pair cost(tile.rows * tile.columns,
                           by_groups ? -(tile.rows + tile.columns)
                                     : (tile.rows / along_rows) + (tile.columns * along_rows / sharers));
      if (cost < least_cost) std::tie(best, least_cost) = std::pair(tile, cost);
    }
  }
  return best;
}

}  // namespace

bool has_clusters(const DeviceProperties& device) {
  const detail::GpuTarget* target = detail::find_gpu_target(device.target);
  return target != nullptr && target->has_tma();
}

std::int64_t DotLoop::shared_bytes(const DeviceProperties& device, int num_stages) const {
  const PaddedTile tile = padded_tile(device, *this);
  const std::int64_t depth = round_up(step_bytes, 32), left = tile.rows * depth;
  const std::int64_t stage =
      (holds_left ? 0 : left) + (dots * tile.columns * (column_bytes > 0 ? column_bytes : depth));
  const std::int64_t held = held_bytes + (holds_left ? left : 0);
  const std::int64_t elements_a_warp = dots * tile.rows * tile.columns / num_warps;
  const std::int64_t output = elements_a_warp / 32 > unstaged_elements ? output_bytes : 0;
  // With no producer running ahead, the output takes the operands' place.
  if (device.kind != DeviceKind::cuda) return std::max(num_stages * stage, output) + held;

  const std::int64_t ring = (num_stages * (stage + stage_bytes)) + held + output + mbarrier_bytes;
  if (!has_clusters(device)) return ring + (std::int64_t{4} * num_stages * scales);
  // Scales come four steps at a time, in a ring of their own.
  const int scale_ring = (2 + (std::max(num_stages - 2, 0) / 4)) * 16 * scales;
  // The block that owns a warp gets that warp's sums from each of the others.
  const std::int64_t owned = mixes_sums ? num_warps : round_up(num_warps, split) / split;
  const std::int64_t received = owned * (split - 1) * 4 * elements_a_warp;
  return ring + scale_ring + received;
}

int DotLoop::stages_that_fit(const DeviceProperties& device, int resident) const {
  constexpr int most_stages = 32;
  const int room = ((device.shared_bytes + reserved_bytes) / resident) - reserved_bytes;
  int least = 0;
  for (int step = most_stages; step >= 1; step /= 2) {
    if (least + step <= most_stages && shared_bytes(device, least + step) <= room) least += step;
  }
  return least;
}

}  // namespace tilewright
