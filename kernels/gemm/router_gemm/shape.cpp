// The output is small and K is long, so the time is mostly latency, and what the busiest processor must read.
#include "kernels/gemm/router_gemm/shape.h"

#include <algorithm>

#include "kernels/common/fitting.h"
#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"

namespace tilewright::kernels {
namespace {

// Nanoseconds, and bytes a nanosecond: estimates for an H100.
constexpr double processor_rate = 80;
constexpr double cache_rate = 11'000;
constexpr double fetch_latency = 700;
constexpr double step_latency = 70;
constexpr double column_time = 0.7;  // Each column of K waits for the one before.
constexpr double sum_latency = 550;
constexpr double sum_time = 0.2;       // For each element of a tile.
constexpr double atomic_time = 0.005;  // For each element of each part.

constexpr int group_rows = 64;
constexpr int element_bytes = 2;
constexpr int most_stages = 8;
constexpr std::size_t first_candidates = 10;

std::int64_t step_count(const RouterShape& shape, const RouterTiling& tiling) {
  return ceil_div(ceil_div(shape.k, tiling.block_k), tiling.split_k);
}

/// With `resident` blocks on a multiprocessor.
int stages_in_share(const RouterShape& shape, const DeviceProperties& device, const RouterKnobs& knobs,
                    int resident) {
  const auto& [block_m, block_n, block_k, split_k] = knobs.tiling;
  const int stages = DotLoop{.rows = block_m,
                             .columns = block_n,
                             .step_bytes = block_k * element_bytes,
                             .num_warps = knobs.num_warps,
                             .split = shape.is_atomic ? 1 : split_k,
                             .held_bytes = device.kind == DeviceKind::cuda ? 4 * block_m * block_n : 0}
                         .stages_that_fit(device, resident);
  return device.kind == DeviceKind::cuda ? stages : stages > 0 || device.kind == DeviceKind::cpu ? 2 : 0;
}

/// Two blocks must fit on a Hopper multiprocessor, or some clusters of 8 would wait for others to end.
int stages_that_fit(const RouterShape& shape, const DeviceProperties& device, const RouterKnobs& knobs) {
  const int resident = multiplies_in_warp_groups(device) ? 2 : 1;
  return std::clamp(stages_in_share(shape, device, knobs, resident), 0, most_stages);
}

int usual_stages(const RouterShape& shape, const DeviceProperties& device, const RouterKnobs& knobs) {
  const std::int64_t filled = std::max<std::int64_t>(step_count(shape, knobs.tiling), 2);
  return static_cast<int>(std::min<std::int64_t>(stages_that_fit(shape, device, knobs), filled));
}

double estimated_nanoseconds(const RouterShape& shape, const DeviceProperties& device, std::int64_t m,
                             const RouterKnobs& knobs) {
  const auto real = [](auto number) { return static_cast<double>(number); };
  const RouterTiling& tiling = knobs.tiling;
  const std::int64_t blocks =
      ceil_div(m, tiling.block_m) * ceil_div(shape.n, tiling.block_n) * tiling.split_k;
  const double rounds = real(ceil_div(blocks, device.processors));
  const double steps = real(step_count(shape, tiling));
  const double bytes = real(std::min<std::int64_t>(tiling.block_m, m) + tiling.block_n) * steps *
                       tiling.block_k * element_bytes;
  // Once the ring goes round, the stage that is being multiplied fetches nothing.
  const double trips = std::max((steps - 1) / (knobs.num_stages - 1), 1.0);
  const double fetching = std::max(rounds * bytes / processor_rate, trips * fetch_latency);
  const double ordered_sum =
      tiling.split_k > 1 ? sum_latency + (sum_time * tiling.block_m * tiling.block_n) : 0;
  const double summing = shape.is_atomic ? atomic_time * real(m * shape.n * tiling.split_k) : ordered_sum;
  return fetching + (real(blocks) * bytes / cache_rate) +
         (rounds * steps * (step_latency + (column_time * tiling.block_k))) + summing;
}

std::vector<int> part_counts(const RouterShape& shape, const DeviceProperties& device) {
  if (shape.is_atomic) return {1, 2, 4, 8, 14, 28};
  return multiplies_in_warp_groups(device) ? std::vector{1, 2, 4, 7, most_ordered_parts} : std::vector{1};
}

/// Hopper pads a tile to 64 rows for 4 warps, but not for fewer.
int usual_warps(const DeviceProperties& device, int block_m, int block_n) {
  const bool fills_group = std::max(block_m, block_n) >= group_rows;
  if (device.kind == DeviceKind::cpu || fills_group) return 4;
  return std::min(block_m * block_n / (shortest_tile * shortest_tile),
                  multiplies_in_warp_groups(device) ? 2 : 4);
}

/// Fastest first.
std::vector<RouterKnobs> ranking(const RouterShape& shape, const DeviceProperties& device, std::int64_t m) {
  std::vector<RouterKnobs> all;
  for (int block_m = shortest_tile; block_m <= 128 && block_m < std::max<std::int64_t>(2 * m, 17);
       block_m *= 2) {
    for (const int block_n : {16, 32, 64}) {
      for (const int block_k : {128, 64}) {
        for (const int parts : part_counts(shape, device)) {
          RouterKnobs knobs{.tiling = {block_m, block_n, block_k, parts},
                            .num_warps = usual_warps(device, block_m, block_n)};
          knobs.num_stages = usual_stages(shape, device, knobs);
          const bool has_work = parts == 1 || ceil_div(shape.k, block_k) >= parts;
          if (has_work && knobs.num_stages >= 2) all.push_back(knobs);
        }
      }
    }
  }
  std::ranges::sort(all, {},
                    [&](const RouterKnobs& knobs) { return estimated_nanoseconds(shape, device, m, knobs); });
  return all;
}

}  // namespace

RouterKnobs RouterShape::with_usual_stages(const DeviceProperties& device, Knobs knobs) const {
  knobs.num_stages = std::max(usual_stages(*this, device, knobs), 1);
  return knobs;
}

std::optional<RouterKnobs> RouterShape::fitted(const DeviceProperties& device, const Knobs& knobs) const {
  return with_stages_at_most(device, knobs, stages_in_share(*this, device, knobs, 1));
}

RouterKnobs RouterShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  return ranking(*this, device, m).at(0);
}

std::vector<RouterKnobs> RouterShape::candidates(const DeviceProperties& device, std::int64_t m) const {
  std::vector<Knobs> all = ranking(*this, device, m);
  all.resize(std::min(all.size(), first_candidates));
  return all;
}

std::vector<RouterKnobs> RouterShape::neighbours(const DeviceProperties& device, std::int64_t /*m*/,
                                                 const Knobs& leader) const {
  std::vector<Knobs> found;
  if (device.kind == DeviceKind::cpu) return found;
  const auto add = [&](const Knobs& knobs) {
    if (knobs != leader && stages_that_fit(*this, device, knobs) >= 2) found.push_back(knobs);
  };
  const auto [block_m, block_n, block_k, parts] = leader.tiling;
  for (const int warps : {1, 2, 4}) {
    if (block_m * block_n <= 64 * 32 * warps) add(with_usual_stages(device, {leader.tiling, warps}));
  }
  for (const int step : {64, 128, 256})
    add(with_usual_stages(device, {{block_m, block_n, step, parts}, leader.num_warps}));
  if (!multiplies_in_warp_groups(device)) return found;
  if (const int usual = usual_stages(*this, device, leader); usual < step_count(*this, leader.tiling))
    add({leader.tiling, leader.num_warps, 2 * usual});  // One block to a multiprocessor.
  if (block_m == shortest_tile && leader.num_warps == 4)
    add(with_usual_stages(device, {{8, block_n, block_k, parts}, 4}));
  return found;
}

}  // namespace tilewright::kernels
