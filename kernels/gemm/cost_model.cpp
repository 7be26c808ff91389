// The matmuls' cost model, default and search space on the CPU and on NVIDIA GPUs whose warps multiply alone;
// amd.cpp and hopper.cpp have the others. It is rough, and the compiler has the last word on what fits.
#include "kernels/gemm/cost_model.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "kernels/common/integers.h"
#include "kernels/gemm/amd.h"
#include "kernels/gemm/hopper.h"

namespace tilewright::kernels {
namespace {

// Of one multiprocessor, estimated for GPUs such as the A100. 16-bit operands take twice as long as FP8 ones.
constexpr double fp8_flops_per_nanosecond = 4'000;
constexpr double loaded_bytes_per_nanosecond = 30;
constexpr double stored_bytes_per_nanosecond = 25;
constexpr double least_step_nanoseconds = 80;
constexpr double tile_overhead_nanoseconds = 250;

/// A tile is dropped only if it looks this many times slower than the best.
constexpr double hopeless_ratio = 3.5;
/// The ring depths worth telling apart.
constexpr std::array stage_ladder = {2, 3, 4, 5, 6, 8, 12, 16};
/// Tiles with fewer rows serve small batches.
constexpr int tall_tile_rows = 64;

int accumulators_per_thread(const MatmulKnobs& knobs) {
  return knobs.tiling.block_m * knobs.tiling.block_n / (32 * knobs.num_warps);
}

/// For a thread. More spill: the producers keep their registers, which leaves each of 8 computing warps 168.
int most_accumulators(int num_warps) { return num_warps < 8 ? 128 : 64; }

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

struct Planner {
  const MatmulShape& shape;
  const DeviceProperties& device;
  std::int64_t m;

  std::int64_t tiles(const MatmulTiling& tiling) const {
    return ceil_div(m, tiling.block_m) * ceil_div(shape.n, tiling.block_n);
  }

  /// All the K steps of all the tiles that one block computes. A deeper ring would stay empty.
  std::int64_t stages_that_fill(const MatmulTiling& tiling) const {
    return ceil_div(shape.k, tiling.block_k) * ceil_div(tiles(tiling), device.processors);
  }

  /// Whether each tile has one weight scale, or a few whole ones.
  bool lines_up_with_scales(int block_n) const {
    return !shape.is_scaled() || shape.scale_n % block_n == 0 || block_n % shape.scale_n == 0;
  }

  /// The other knobs that usually suit a tile of this size.
  MatmulKnobs knobs_for_tile(int block_m, int block_n) const {
    // Short tiles serve batches of one or two row tiles, where grouping only adds arithmetic.
    const bool is_short = block_m < tall_tile_rows;
    MatmulKnobs knobs{{block_m, block_n, usual_block_k(shape, device), is_short ? 1 : 8}};
    if (device.kind == DeviceKind::cpu) return knobs;
    // A B200 widens FP8 for `mma.sync`, and more warps hide that.
    const bool widens = has_clusters(device) && is_floating(shape.input) && size_in_bytes(shape.input) == 1;
    knobs.num_warps = block_m * block_n <= 64 * (widens ? 64 : 128) ? 4 : 8;
    const auto limit = std::min<std::int64_t>({shape.loop(device, knobs).stages_that_fit(device),
                                               std::max<std::int64_t>(stages_that_fill(knobs.tiling), 2),
                                               is_short ? 12 : 6});
    const auto* beyond = std::ranges::upper_bound(stage_ladder, limit);
    knobs.num_stages = beyond == stage_ladder.begin() ? 1 : *(beyond - 1);
    return knobs;
  }

  /// On a GPU. Only the ratio of two estimates means much.
  double nanoseconds(const MatmulKnobs& knobs) const {
    const MatmulTiling& tiling = knobs.tiling;
    const auto rows = static_cast<int>(round_up(tiling.block_m, shortest_tile));
    const int step_bytes = tiling.block_k * size_in_bytes(shape.input);
    // Few warps leave the tensor cores idle while they apply scales.
    const double busy_share = shape.is_scaled() && knobs.num_warps < 8 ? 0.55 : 0.8;
    const double multiplying =
        2.0 * rows * tiling.block_n * step_bytes / (fp8_flops_per_nanosecond * busy_share);
    const int stage_bytes = ((rows + tiling.block_n) * step_bytes) + (shape.is_scaled() ? 4 * rows : 0);
    const double step =
        std::max({multiplying, stage_bytes / loaded_bytes_per_nanosecond, least_step_nanoseconds}) *
        (lines_up_with_scales(tiling.block_n) ? 1 : 1.3);
    const int output_bytes = tiling.block_m * tiling.block_n * size_in_bytes(shape.output);
    const double tile = static_cast<double>(ceil_div(shape.k, tiling.block_k)) * step +
                        output_bytes / stored_bytes_per_nanosecond + tile_overhead_nanoseconds;
    return static_cast<double>(ceil_div(tiles(tiling), device.processors)) * tile;
  }

  MatmulKnobs model_choice() const {
    if (device.kind == DeviceKind::cpu) return knobs_for_tile(power_of_two_above(m, 16, 128), 128);
    MatmulKnobs best = knobs_for_tile(shortest_tile, 64);
    double best_time = std::numeric_limits<double>::infinity();
    for (int block_m : {16, 32, 64, 128}) {
      for (int block_n : {64, 128, 256}) {
        const MatmulKnobs knobs = knobs_for_tile(block_m, block_n);
        const double time = nanoseconds(knobs);
        // A scaled sum holds each step's product beside the total, so it has half the registers.
        const int room = most_accumulators(knobs.num_warps) / (shape.is_scaled() ? 2 : 1);
        if (knobs.num_stages >= 2 && accumulators_per_thread(knobs) <= room && time < best_time) {
          best = knobs;
          best_time = time;
        }
      }
    }
    return best;
  }

  bool is_worth_trying(const MatmulTiling& tiling) const {
    const bool is_power_of_two = std::has_single_bit(static_cast<unsigned>(tiling.block_n));
    return tiling.block_m < std::max<std::int64_t>(2 * m, 17) &&
           tiling.block_n <= std::max<std::int64_t>(2 * shape.n, 64) &&
           (is_power_of_two || lines_up_with_scales(tiling.block_n));
  }

  bool fits(const MatmulKnobs& knobs) const {
    if (device.kind == DeviceKind::cpu) return true;
    return accumulators_per_thread(knobs) <= most_accumulators(knobs.num_warps) &&
           knobs.num_stages <= shape.loop(device, knobs).stages_that_fit(device);
  }

  std::vector<MatmulKnobs> cpu_candidates() const {
    std::vector<MatmulKnobs> candidates;
    for (int block_n : {128, 64, 256}) {
      for (int block_m : {256, 128, 64, 32, 16, 4}) {
        const MatmulKnobs knobs = knobs_for_tile(block_m, block_n);
        // Short tiles convert the weights again and again.
        const bool is_too_short = block_m < std::min<std::int64_t>(m / 4, 64);
        if (!is_too_short && is_worth_trying(knobs.tiling)) candidates.push_back(knobs);
      }
    }
    return candidates;
  }

  std::vector<MatmulKnobs> gpu_candidates() const {
    std::vector<MatmulKnobs> candidates;
    for (int block_m : {16, 32, 64, 128, 192, 256}) {
      for (int block_n : {16, 32, 64, 96, 128, 192, 256}) {
        MatmulKnobs knobs = knobs_for_tile(block_m, block_n);
        if (!is_worth_trying(knobs.tiling) || !fits(knobs)) continue;
        candidates.push_back(knobs);
        if (!shape.portable_entry(knobs)) {
          knobs.num_stages = std::min(knobs.num_stages, max_upstream_stages);
          if (shape.portable_entry(knobs)) candidates.push_back(knobs);
        }
      }
    }
    if (candidates.empty()) return candidates;

    auto estimate = [&](const MatmulKnobs& knobs) { return nanoseconds(knobs); };
    std::ranges::sort(candidates, {}, estimate);
    const double limit = hopeless_ratio * estimate(candidates.front());
    std::erase_if(candidates, [&](const MatmulKnobs& knobs) { return estimate(knobs) > limit; });
    return candidates;
  }

  /// One knob at a time.
  std::vector<MatmulKnobs> neighbours(const MatmulKnobs& leader) const {
    std::vector<MatmulKnobs> neighbours;
    auto add = [&](auto change) {
      MatmulKnobs knobs = leader;
      change(knobs);
      if (knobs != leader && fits(knobs)) neighbours.push_back(knobs);
    };
    const MatmulTiling& tiling = leader.tiling;

    if (device.kind != DeviceKind::cpu) {
      for (int stages : nearby_stages(leader.num_stages, stages_that_fill(tiling))) {
        add([&](MatmulKnobs& knobs) { knobs.num_stages = stages; });
      }
      add([](MatmulKnobs& knobs) { knobs.num_warps = knobs.num_warps == 4 ? 8 : 4; });
      for (const int split : {1, 2, 4}) {
        if (shape.may_split && has_clusters(device) && tiles(tiling) * split <= device.processors)
          add([&](MatmulKnobs& knobs) {
            knobs.tiling.split_k = split;
            knobs = shape.with_usual_stages(device, knobs);
          });
      }
    }

    // All groups of at least the number of row tiles give the same order.
    const std::int64_t row_tiles = ceil_div(m, tiling.block_m);
    for (int group : {1, 8, 32}) {
      if (std::min<std::int64_t>(group, row_tiles) == std::min<std::int64_t>(tiling.group_m, row_tiles))
        continue;
      add([&](MatmulKnobs& knobs) { knobs.tiling.group_m = group; });
    }

    for (int unroll : {1, 2, 4}) {
      if (unroll <= ceil_div(shape.k, tiling.block_k))
        add([&](MatmulKnobs& knobs) { knobs.tiling.unroll = unroll; });
    }

    // With scales, a step longer than their block is cut to it, and a shorter one applies them more often.
    for (int block_k : {32, 64, 128, 256}) {
      const bool is_adjacent = block_k == 2 * tiling.block_k || 2 * block_k == tiling.block_k;
      const bool suits_scales = !shape.is_scaled() || (block_k >= 128 && block_k <= shape.scale_k);
      if (is_adjacent && suits_scales && block_k < 2 * shape.k) {
        add([&](MatmulKnobs& knobs) {
          knobs.tiling.block_k = block_k;
          knobs = shape.with_usual_stages(device, knobs);
        });
      }
    }
    return neighbours;
  }
};

}  // namespace

bool multiplies_in_warp_groups(const DeviceProperties& device) { return device.target == "sm_90a"; }

int usual_block_k(const MatmulShape& shape, const DeviceProperties& device) {
  if (shape.is_scaled()) return shape.scale_k >= 16 && shape.scale_k <= 256 ? shape.scale_k : 128;
  return device.kind == DeviceKind::cpu ? 128 : 128 / size_in_bytes(shape.input);
}

bool MatmulShape::keeps_order_of_sums(const DeviceProperties& device, const Knobs& knobs) const {
  // Single warps multiply with another instruction, which rounds differently.
  return knobs.tiling.split_k == 1 && knobs.tiling.last_wave_split == 1 &&
         knobs.tiling.block_k == usual_block_k(*this, device) &&
         (knobs.num_warps >= 4 || !multiplies_in_warp_groups(device));
}

double MatmulShape::estimate(const DeviceProperties& device, std::int64_t m, const Knobs& knobs) const {
  return multiplies_in_warp_groups(device) ? hopper::estimate(*this, device, m, knobs) : 0;
}

MatmulKnobs MatmulShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  if (device.kind == DeviceKind::hip) return amd::model_choice(*this, device, m);
  if (multiplies_in_warp_groups(device)) return hopper::model_choice(*this, device, m);
  return Planner{*this, device, m}.model_choice();
}

std::vector<MatmulKnobs> MatmulShape::candidates(const DeviceProperties& device, std::int64_t m) const {
  if (device.kind == DeviceKind::hip) return amd::candidates(*this, device, m);
  if (multiplies_in_warp_groups(device)) return hopper::candidates(*this, device, m);
  const Planner planner{*this, device, m};
  return device.kind == DeviceKind::cpu ? planner.cpu_candidates() : planner.gpu_candidates();
}

std::vector<MatmulKnobs> MatmulShape::neighbours(const DeviceProperties& device, std::int64_t m,
                                                 const Knobs& leader) const {
  if (device.kind == DeviceKind::hip) return amd::neighbours(*this, device, m, leader);
  if (multiplies_in_warp_groups(device)) return hopper::neighbours(*this, device, m, leader);
  return Planner{*this, device, m}.neighbours(leader);
}

}  // namespace tilewright::kernels
