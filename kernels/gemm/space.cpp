// What the tuner tries for a matmul: first each likely tile with its usual knobs, then one knob at a time.
#include <algorithm>
#include <array>
#include <bit>

#include "kernels/common/integers.h"
#include "kernels/gemm/amd.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/gemm/hopper.h"
#include "kernels/gemm/shape.h"
#include "tilewright/shared_memory.h"

namespace tilewright::kernels {
namespace {

/// The cost model is rough, so a tile is dropped only if it looks this many times slower than the best.
constexpr double hopeless_ratio = 3.5;

bool is_worth_trying(const MatmulShape& shape, std::int64_t m, const MatmulTiling& tiling) {
  const bool is_power_of_two = std::has_single_bit(static_cast<unsigned>(tiling.block_n));
  return tiling.block_m < std::max<std::int64_t>(2 * m, 17) &&
         tiling.block_n <= std::max<std::int64_t>(2 * shape.n, 64) &&
         (is_power_of_two || lines_up_with_scales(shape, tiling.block_n));
}

bool fits(const MatmulShape& shape, const DeviceProperties& device, const MatmulKnobs& knobs) {
  if (device.kind == DeviceKind::cpu) return true;
  return accumulators_per_thread(knobs) <= most_accumulators(knobs.num_warps) &&
         knobs.num_stages <= shape.loop(device, knobs).stages_that_fit(device);
}

std::vector<MatmulKnobs> cpu_candidates(const MatmulShape& shape, const DeviceProperties& device,
                                        std::int64_t m) {
  std::vector<MatmulKnobs> candidates;
  for (int block_n : {128, 64, 256}) {
    for (int block_m : {256, 128, 64, 32, 16, 4}) {
      const MatmulKnobs knobs = knobs_for_tile(shape, device, m, block_m, block_n);
      // Short tiles convert the weights again and again.
      const bool is_too_short = block_m < std::min<std::int64_t>(m / 4, 64);
      if (!is_too_short && is_worth_trying(shape, m, knobs.tiling)) candidates.push_back(knobs);
    }
  }
  return candidates;
}

std::vector<MatmulKnobs> gpu_candidates(const MatmulShape& shape, const DeviceProperties& device,
                                        std::int64_t m) {
  std::vector<MatmulKnobs> candidates;
  for (int block_m : {16, 32, 64, 128, 192, 256}) {
    for (int block_n : {16, 32, 64, 96, 128, 192, 256}) {
      MatmulKnobs knobs = knobs_for_tile(shape, device, m, block_m, block_n);
      if (!is_worth_trying(shape, m, knobs.tiling) || !fits(shape, device, knobs)) continue;
      candidates.push_back(knobs);
      if (!shape.portable_entry(knobs)) {
        knobs.num_stages = std::min(knobs.num_stages, max_upstream_stages);
        if (shape.portable_entry(knobs)) candidates.push_back(knobs);
      }
    }
  }
  if (candidates.empty()) return candidates;

  auto estimate = [&](const MatmulKnobs& knobs) { return estimated_nanoseconds(shape, device, m, knobs); };
  std::ranges::sort(candidates, {}, estimate);
  const double limit = hopeless_ratio * estimate(candidates.front());
  std::erase_if(candidates, [&](const MatmulKnobs& knobs) { return estimate(knobs) > limit; });
  return candidates;
}

/// Up to two rungs of the ladder either way, and none beyond the first that the work cannot fill.
std::vector<int> nearby_stages(int stages, std::int64_t fillable) {
  const auto rung = std::ranges::lower_bound(stage_ladder, stages) - stage_ladder.begin();
  std::vector<int> nearby;
  for (auto i = std::max<std::ptrdiff_t>(rung - 2, 0); i <= rung + 2 && i < std::ssize(stage_ladder); ++i) {
    nearby.push_back(stage_ladder[i]);
    if (stage_ladder[i] >= fillable) break;
  }
  return nearby;
}

}  // namespace

std::vector<MatmulKnobs> MatmulShape::candidates(const DeviceProperties& device, std::int64_t m) const {
  if (device.kind == DeviceKind::hip) return amd::candidates(*this, device, m);
  if (multiplies_in_warp_groups(device)) return hopper::candidates(*this, device, m);
  return device.kind == DeviceKind::cpu ? cpu_candidates(*this, device, m) : gpu_candidates(*this, device, m);
}

std::vector<MatmulKnobs> MatmulShape::neighbours(const DeviceProperties& device, std::int64_t m,
                                                 const Knobs& leader) const {
  if (device.kind == DeviceKind::hip) return amd::neighbours(*this, device, m, leader);
  if (multiplies_in_warp_groups(device)) return hopper::neighbours(*this, device, m, leader);
  std::vector<Knobs> neighbours;
  auto add = [&](auto change) {
    Knobs knobs = leader;
    change(knobs);
    if (knobs != leader && fits(*this, device, knobs)) neighbours.push_back(knobs);
  };
  const MatmulTiling& tiling = leader.tiling;
  const bool on_gpu = device.kind != DeviceKind::cpu;

  if (on_gpu) {
    for (int stages : nearby_stages(leader.num_stages, stages_that_fill(*this, device, m, tiling))) {
      add([&](Knobs& knobs) { knobs.num_stages = stages; });
    }
    add([](Knobs& knobs) { knobs.num_warps = knobs.num_warps == 4 ? 8 : 4; });
    const std::int64_t tiles = ceil_div(m, tiling.block_m) * ceil_div(n, tiling.block_n);
    for (const int split : {1, 2, 4}) {
      if (may_split && has_clusters(device) && tiles * split <= device.processors)
        add([&](Knobs& knobs) {
          knobs.tiling.split_k = split;
          knobs = with_usual_stages(device, knobs);
        });
    }
  }

  // All groups of at least the number of row tiles give the same order.
  const std::int64_t row_tiles = ceil_div(m, tiling.block_m);
  for (int group : {1, 8, 32}) {
    if (std::min<std::int64_t>(group, row_tiles) == std::min<std::int64_t>(tiling.group_m, row_tiles))
      continue;
    add([&](Knobs& knobs) { knobs.tiling.group_m = group; });
  }

  for (int unroll : {1, 2, 4}) {
    if (unroll <= ceil_div(k, tiling.block_k)) add([&](Knobs& knobs) { knobs.tiling.unroll = unroll; });
  }

  // With scales, a step longer than their block is cut to it, and a shorter one applies them more often.
  for (int block_k : {32, 64, 128, 256}) {
    const bool is_adjacent = block_k == 2 * tiling.block_k || 2 * block_k == tiling.block_k;
    const bool suits_scales = !is_scaled() || (block_k >= 128 && block_k <= scale_k);
    if (is_adjacent && suits_scales && block_k < 2 * k) {
      add([&](Knobs& knobs) {
        knobs.tiling.block_k = block_k;
        knobs = with_usual_stages(device, knobs);
      });
    }
  }
  return neighbours;
}

}  // namespace tilewright::kernels
