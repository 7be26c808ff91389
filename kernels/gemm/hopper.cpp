// Every way to cut a matmul up is ranked by the cost model. The tuner starts with the head of that list, and
// moves along it one knob at a time.
#include "kernels/gemm/hopper.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <set>

#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/gemm/hopper_model.h"

namespace tilewright::kernels::hopper {
namespace {

constexpr std::array ring_depths = {2, 3, 4, 5, 6, 7, 8, 12};
/// Shorter tiles serve small batches, with the operands swapped.
constexpr int tall_rows = 64;
constexpr int most_sums_a_thread = 128;
/// The compiler fetches the scales of this many steps together, and overlaps steps that are unrolled.
constexpr int usual_unroll = 4;
/// The model is seldom further out than this.
constexpr double hopeless_ratio = 1.4;
/// How much slower than its estimate a config is taken to be where the model flatters it.
constexpr double doubt = 1.25;
constexpr std::size_t first_candidates = 11;
constexpr std::size_t first_portable_candidates = 2;

struct Sharing {
  int split_k = 1, cluster_m = 1, cluster_n = 1, last_wave_split = 1;
};
constexpr auto sharings = std::to_array<Sharing>(
    {{}, {.cluster_m = 2}, {.cluster_n = 2}, {.last_wave_split = 2}, {2}, {3}, {4}, {6}, {7}, {8}});

/// With the operands swapped a tile may have any multiple of 8 rows, and so can cover M with none to spare.
bool is_useful_height(const MatmulShape& shape, std::int64_t m, int block_m) {
  if (block_m >= std::max<std::int64_t>(2 * m, 17)) return false;
  if (std::has_single_bit(static_cast<unsigned>(block_m))) return true;
  // Each of a swapped tile's columns has a scale of its own, which costs too much in a tall one.
  if (shape.is_scaled() && block_m > 96) return false;
  const int unit = shape.input == i8 ? 16 : 8;
  return round_up(ceil_div(m, ceil_div(m, block_m)), unit) == block_m;
}

std::vector<int> widths_for(const MatmulShape& shape, int block_m) {
  if (block_m < tall_rows) return {32, 64, 128};
  if (block_m % tall_rows != 0) return shape.is_scaled() ? std::vector{64} : std::vector{64, 128, 256};
  // Weights that are contiguous along N come in narrow, slow pieces unless the width suits the swizzle.
  if (shape.has_weights_by_rows) return {32, 64, 128, 192, 256};
  if (size_in_bytes(shape.input) > 1) return {32, 48, 64, 80, 96, 128, 160, 192, 224, 256};
  return {32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 256};
}

bool suits_warps(const MatmulKnobs& knobs) {
  const auto [block_m, block_n] = std::pair(knobs.tiling.block_m, knobs.tiling.block_n);
  if (block_m * block_n > most_sums_a_thread * 32 * knobs.num_warps) return false;
  // Each warp group takes 64 lines of one operand, or else half of the other's.
  const int lines = block_m % tall_rows == 0 ? block_m : block_n;
  if (knobs.num_warps == 4) return lines <= 64 || block_m * block_n <= 64 * 64;
  return lines % 128 == 0 || (block_m == 64 && block_n % 128 == 0) ||
         (block_n == 64 && block_m > 64 && block_m % 16 == 0);
}

bool has_needless_cluster(const MatmulShape& shape, std::int64_t m, const MatmulTiling& tiling) {
  return tiling.cluster_n > 1 || (tiling.cluster_m > 1 && !gains_by_multicast(shape, m));
}

/// The model flatters these. So they are no default, and the tuner meets most of them only next to a leader.
bool seldom_wins(const MatmulShape& shape, std::int64_t m, const MatmulTiling& tiling) {
  const bool spills_over =
      shape.is_scaled() && (tiling.block_m > 128 || (tiling.block_m > tall_rows && tiling.block_n > 192));
  return has_needless_cluster(shape, m, tiling) || spills_over ||
         tiling.block_m < std::min<std::int64_t>(m, 48);
}

/// Each row of tiles reads all the weights again, and the model knows no limit to the cache's speed.
bool is_too_short(std::int64_t m, int block_m) { return block_m < std::min<std::int64_t>(m / 4, 48); }

bool has_few_programs(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                      const MatmulTiling& tiling) {
  return program_count(shape, m, tiling) <= programs_at_once(device, tiling, 2);
}

bool has_work_for_all(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                      const MatmulTiling& tiling) {
  if (tiling.split_k > 1) {
    return shape.may_split && ceil_div(shape.k, tiling.block_k) >= std::int64_t{2} * tiling.split_k &&
           has_few_programs(shape, device, m, tiling);
  }
  if (tiling.blocks() * tiling.last_wave_split == 1) return true;
  // Only a large tile repays a cluster.
  if (tiling.block_m * tiling.block_n < 128 * 96) return false;
  if (tiling.last_wave_split > 1) {
    // A swapped tile that may be split cannot be staged for its store.
    return shape.may_split && tiling.block_m % tall_rows == 0 && step_count(shape, tiling) >= 8 &&
           has_short_last_wave(device, program_count(shape, m, tiling), tiling.last_wave_split);
  }
  return tiling.cluster_m > 1 ? m > tiling.block_m : shape.n > tiling.block_n;
}

/// With as many stages as the work can fill and as leave room for `resident` blocks; 0 if two do not fit.
MatmulKnobs with_usual_stages(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                              MatmulKnobs knobs, int resident) {
  const std::int64_t tiles =
      ceil_div(program_count(shape, m, knobs.tiling), programs_at_once(device, knobs.tiling, resident));
  const auto filled = std::ranges::lower_bound(ring_depths, step_count(shape, knobs.tiling) * tiles);
  knobs.num_stages = filled == ring_depths.end() ? ring_depths.back() : *filled;
  const auto beyond = std::ranges::upper_bound(
      ring_depths, std::min(knobs.num_stages, shape.loop(device, knobs).stages_that_fit(device, resident)));
  knobs.num_stages = beyond == ring_depths.begin() ? 0 : *(beyond - 1);
  return knobs;
}

/// A default must compile quickly. That takes longest where a thread has too many sums for steps to overlap,
/// which is also where unrolling gains least, and where a tall tile's split loop has steps left over.
int quick_unroll(const MatmulShape& shape, const MatmulKnobs& knobs) {
  const MatmulTiling& tiling = knobs.tiling;
  // With no scales, two warp groups fill each other's gaps.
  if (!shape.is_scaled())
    return knobs.num_warps == 4 && tiling.block_m >= 32 && step_count(shape, tiling) >= 8 ? usual_unroll : 1;
  if (step_count(shape, tiling) <= 1) return 1;
  const bool has_many_sums = tiling.block_m * tiling.block_n > most_sums_a_thread / 2 * 32 * knobs.num_warps;
  return has_many_sums || (tiling.split_k > 1 && tiling.block_m >= tall_rows) ? 2 : usual_unroll;
}

/// The tensor cores run dry at a loop's edge, so more unrolling gains a little. It takes too long to compile
/// for a default, and the assembler takes many seconds over 16 steps of the largest tiles.
int deep_unroll(const MatmulShape& shape, const MatmulTiling& tiling) {
  const int most = tiling.block_m * tiling.block_n > 128 * 128 ? 12 : 16;
  for (const int unroll : {16, 12, 8}) {
    if (unroll <= most && tiling.block_m >= tall_rows && tiling.split_k == 1 &&
        step_count(shape, tiling) % unroll == 0)
      return unroll;
  }
  return usual_unroll;
}

struct Estimate {
  MatmulKnobs knobs;
  double nanoseconds;
};

void add_sharings(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m, MatmulKnobs knobs,
                  std::vector<Estimate>& all) {
  MatmulTiling& tiling = knobs.tiling;
  for (const Sharing& sharing : sharings) {
    std::tie(tiling.split_k, tiling.cluster_m, tiling.cluster_n, tiling.last_wave_split) =
        std::tie(sharing.split_k, sharing.cluster_m, sharing.cluster_n, sharing.last_wave_split);
    if (!has_work_for_all(shape, device, m, tiling) || !suits_chain(shape, device, m, tiling)) continue;
    // Warp groups that share rows cannot stage a split tile's result, which is then slow to store.
    if (tiling.split_k > 1 && knobs.num_warps == 8 && tiling.block_m < 128 && tiling.block_n > 128) continue;
    const bool crowded = program_count(shape, m, tiling) > programs_at_once(device, tiling, 1);
    for (int resident = 1; resident <= (crowded ? 2 : 1); ++resident) {
      tiling.unroll = quick_unroll(shape, knobs);
      if (resident > 1 && !can_share_processor(shape, knobs)) tiling.unroll = 1;
      if (resident > 1 && !can_share_processor(shape, knobs)) continue;
      const MatmulKnobs sized = with_usual_stages(shape, device, m, knobs, resident);
      if (sized.num_stages == 0 || (!all.empty() && all.back().knobs == sized)) continue;
      all.push_back({sized, hopper::estimated_nanoseconds(shape, device, m, sized)});
    }
  }
}

/// Likeliest first.
std::vector<Estimate> ranking(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m) {
  std::vector<Estimate> all;
  for (int block_m = 8; block_m <= 256; block_m += 8) {
    if (!is_useful_height(shape, std::max<std::int64_t>(m, 1), block_m) || is_too_short(m, block_m)) continue;
    for (const int block_n : widths_for(shape, block_m)) {
      if (block_n > std::max<std::int64_t>(2 * shape.n, 64)) continue;
      for (const int warps : {4, 8}) {
        // With one row of short tiles, grouping only adds arithmetic.
        const int group_m = block_m < tall_rows && m <= block_m ? 1 : 8;
        const MatmulKnobs knobs{{block_m, block_n, usual_block_k(shape, device), group_m}, warps};
        if (suits_warps(knobs)) add_sharings(shape, device, m, knobs, all);
      }
    }
  }
  std::ranges::sort(all, {}, [&](const Estimate& each) {
    const MatmulKnobs& c = each.knobs;
    return std::tuple(each.nanoseconds * (seldom_wins(shape, m, c.tiling) ? doubt : 1), c.num_warps,
                      -c.num_stages, -c.tiling.block_n, c.tiling.block_m, c.tiling.split_k,
                      c.tiling.cluster_n, c.tiling.cluster_m, c.tiling.last_wave_split);
  });
  return all;
}

bool is_one_move_from(const MatmulKnobs& a, const MatmulKnobs& b) {
  const MatmulTiling &x = a.tiling, &y = b.tiling;
  const bool widths_adjoin = std::abs(x.block_n - y.block_n) <= 16 ||
                             std::max(x.block_n, y.block_n) == 2 * std::min(x.block_n, y.block_n);
  const std::array moves = {x.block_m != y.block_m, x.block_n != y.block_n, a.num_warps != b.num_warps,
                            std::tie(x.split_k, x.cluster_m, x.cluster_n, x.last_wave_split) !=
                                std::tie(y.split_k, y.cluster_m, y.cluster_n, y.last_wave_split)};
  return widths_adjoin && std::ranges::count(moves, true) == 1;
}

}  // namespace

bool suits_chain(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                 const MatmulTiling& tiling) {
  const bool has_tiles_and_steps =
      shape.n >= 1024 && shape.k >= std::int64_t{8} * usual_block_k(shape, device);
  return !shape.fetches_early || !shape.may_split || m > tall_rows || !has_tiles_and_steps ||
         3 * program_count(shape, m, tiling) * tiling.blocks() >= std::int64_t{2} * device.processors;
}

double estimate(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                const MatmulKnobs& knobs) {
  const MatmulTiling& tiling = knobs.tiling;
  // Tiles of the same weights are slower unless they are neighbours.
  const bool is_short = tiling.block_m < std::min<std::int64_t>(m, tiling.group_m == 1 ? tall_rows : 48);
  // The model was fitted only to splits of up to two waves.
  const bool is_flattered = is_short || (tiling.split_k > 1 && !has_few_programs(shape, device, m, tiling));
  // A shortlist may hold one tile with and without a cluster, for which the estimates are equal.
  const double tie_break = has_needless_cluster(shape, m, tiling) ? 1.005 : 1;
  return hopper::estimated_nanoseconds(shape, device, m, knobs) * (is_flattered ? doubt : tie_break);
}

MatmulKnobs model_choice(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m) {
  const std::vector<Estimate> all = ranking(shape, device, m);
  return all.empty() ? MatmulKnobs{{8, 64, usual_block_k(shape, device)}, 4, 1} : all.front().knobs;
}

std::vector<MatmulKnobs> candidates(const MatmulShape& shape, const DeviceProperties& device,
                                    std::int64_t m) {
  std::vector<MatmulKnobs> chosen;
  std::vector<MatmulKnobs> portable;
  for (auto [knobs, nanoseconds] : ranking(shape, device, m)) {
    if (chosen.size() < first_candidates) chosen.push_back(knobs);
    knobs.tiling.unroll = 1;
    knobs.num_stages = std::min(knobs.num_stages, max_upstream_stages);
    if (portable.size() < first_portable_candidates && shape.portable_entry(knobs) &&
        std::ranges::count(portable, knobs) == 0)
      portable.push_back(knobs);
  }
  for (const MatmulKnobs& knobs : portable) {
    if (std::ranges::count(chosen, knobs) == 0) chosen.push_back(knobs);
  }
  return chosen;
}

std::vector<MatmulKnobs> neighbours(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                                    const MatmulKnobs& leader) {
  std::vector<MatmulKnobs> found;
  const std::vector<Estimate> all = ranking(shape, device, m);
  for (const auto& [knobs, nanoseconds] : all) {
    if (nanoseconds <= hopeless_ratio * all.front().nanoseconds && is_one_move_from(knobs, leader))
      found.push_back(knobs);
  }
  const auto add = [&](auto change) {
    MatmulKnobs knobs = leader;
    change(knobs);
    if (knobs != leader && shape.with_usual_stages(device, knobs) == knobs) found.push_back(knobs);
  };
  const int deepest = with_usual_stages(shape, device, m, leader, 1).num_stages;
  for (const int stages : {deepest, std::max(deepest * 2 / 3, 2), std::min(deepest, max_upstream_stages)})
    add([&](MatmulKnobs& knobs) { knobs.num_stages = std::max(stages, 1); });
  // All groups of at least the number of row tiles give the same order.
  const std::int64_t row_tiles = ceil_div(m, std::int64_t{leader.tiling.block_m} * leader.tiling.cluster_m);
  for (const int group : {4, 8, 16}) {
    if (std::min<std::int64_t>(group, row_tiles) != std::min<std::int64_t>(leader.tiling.group_m, row_tiles))
      add([&](MatmulKnobs& knobs) { knobs.tiling.group_m = group; });
  }
  for (const int unroll : std::set{1, usual_unroll, deep_unroll(shape, leader.tiling)}) {
    if (step_count(shape, leader.tiling) > 1) add([&](MatmulKnobs& knobs) { knobs.tiling.unroll = unroll; });
  }
  return found;
}

}  // namespace tilewright::kernels::hopper
