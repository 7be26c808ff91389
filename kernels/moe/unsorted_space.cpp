// The two launches overlap, so their rings are sized to lie on one multiprocessor together.
#include "kernels/moe/unsorted_space.h"

#include <algorithm>
#include <array>

#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"

namespace tilewright::kernels {

bool UnsortedPlanner::is_plausible() const {
  // The CPU would pay for the rows that the second product throws away.
  const bool has_whole_steps = shape_.scaling.block_k == 0 || shape_.scaling.block_k == shape_.usual_step();
  return device_.kind != DeviceKind::cpu && has_whole_steps && shape_.top_k <= 16 &&
         (m_ == 1 || 2 * m_ * shape_.top_k <= shape_.experts);
}

/// An expert that two tokens share is read twice, from the cache if both tiles run at once.
bool UnsortedPlanner::is_likely() const {
  const bool seldom_shares =
      4 * m_ * shape_.top_k <= shape_.experts && up_tile_count(256) <= device_.processors;
  return multiplies_in_warp_groups(device_) && is_plausible() && (m_ == 1 || seldom_shares);
}

std::vector<MatmulKnobs> UnsortedPlanner::up_tiles() const {
  const int step = shape_.usual_step();
  std::vector<MatmulKnobs> tiles;
  std::array rings = {std::pair{128, 80}, std::pair{256, 96}, std::pair{256, 192}, std::pair{64, 40}};
  const bool suits_longest_split = shape_.n % 128 == 0 && split_for(up_tile_count(256), 1, 6) == 6;
  if (suits_longest_split) std::swap(rings[0], rings[1]);
  for (const auto& [width, kilobytes] : rings) {
    const bool is_wide = width == 256;
    const std::int64_t most = std::min<std::int64_t>(is_wide ? 6 : 4, ceil_div(shape_.hidden, step) / 8);
    const int split = split_for(up_tile_count(width), is_wide ? 1 : 2, most);
    for (const int parts : {split, std::max(split - 1, 1)})
      add(tiles, {1, width, step, 1, 1, parts}, kilobytes, true);
  }
  return tiles;
}

std::vector<MatmulKnobs> UnsortedPlanner::down_tiles() const {
  std::vector<MatmulKnobs> tiles;
  const auto add_with = [&](int width, int steps, int kilobytes, int fewer_parts) {
    const int depth = steps * shape_.usual_step();
    const std::int64_t most =
        shape_.n > std::int64_t{2} * depth ? std::min<std::int64_t>(ceil_div(shape_.n, depth), 4) : 1;
    const int split = split_for(m_ * ceil_div(shape_.hidden, width), 2, most);
    add(tiles, {1, width, depth, 1, shape_.scaling.packed ? 1 : 4, std::max(split - fewer_parts, 1)},
        kilobytes, false);
  };
  // Where each multiprocessor gets one whole tile, it fetches as much of it as it can before it may begin.
  if (shape_.n <= std::int64_t{4} * shape_.usual_step() &&
      m_ * ceil_div(shape_.hidden, 64) <= device_.processors)
    add_with(64, 2, 112, 0);
  for (const int kilobytes : {96, 112, 64}) add_with(64, 2, kilobytes, 0);
  add_with(64, 2, 96, 1);
  for (const int width : {128, 32}) add_with(width, 2, 96, 0);
  if (size_in_bytes(shape_.weights) > 1 && !shape_.scaling.packed) {
    for (const int kilobytes : {96, 128}) add_with(64, 4, kilobytes, 0);
  }
  return tiles;
}

std::int64_t UnsortedPlanner::up_tile_count(int width) const {
  return m_ * shape_.top_k * ceil_div(2 * shape_.n, width);
}

/// As many parts as can all run at once. Clusters of over two leave some multiprocessors out.
int UnsortedPlanner::split_for(std::int64_t tiles, int blocks_a_processor, std::int64_t most) const {
  if (!multiplies_in_warp_groups(device_)) return 1;
  const std::int64_t places = std::int64_t{device_.processors} * blocks_a_processor;
  tiles = std::max<std::int64_t>(tiles, 1);
  const std::int64_t parts = std::max(std::min<std::int64_t>(places / tiles, 2), places * 9 / 10 / tiles);
  return static_cast<int>(std::max<std::int64_t>(std::min(parts, most), 1));
}

void UnsortedPlanner::add(std::vector<MatmulKnobs>& tiles, const MatmulTiling& tiling, int ring_kilobytes,
                          bool is_up) const {
  const int stage = std::max(tiling.block_n, 64) * shape_.step_bytes(tiling);
  const int warps = shape_.scaling.packed && tiling.block_n >= (is_up ? 256 : 128) ? 8 : 4;
  const int fitting = shape_.loop(tiling, warps, is_up).stages_that_fit(device_);
  const bool lie_in_registers = device_.kind == DeviceKind::hip;
  if (fitting < (lie_in_registers ? 1 : 2)) return;
  const MatmulKnobs knobs{
      tiling, warps,
      lie_in_registers ? 2 : std::clamp(ring_kilobytes * 1024 / stage, 2, std::min(fitting, 16))};
  if (std::ranges::count(tiles, knobs) == 0) tiles.push_back(knobs);
}

}  // namespace tilewright::kernels
