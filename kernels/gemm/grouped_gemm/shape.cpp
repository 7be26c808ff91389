#include "kernels/gemm/grouped_gemm/shape.h"

#include <algorithm>
#include <bit>

#include "kernels/common/fitting.h"
#include "kernels/common/integers.h"

namespace tilewright::kernels {
namespace {

int block_for(std::int64_t extent, int greatest) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(extent, 16, greatest))));
}

int stages_that_fit(const DeviceProperties& device, const GroupedGemmKnobs& knobs) {
  const auto& [block_m, block_n, block_k, split_k] = knobs.tiling;
  // Tiles of pointers and rows pass through shared memory between layouts.
  const int held = 4096 + (32 * (block_m + block_n));
  return DotLoop{.rows = block_m,
                 .columns = block_n,
                 .step_bytes = 2 * block_k,
                 .num_warps = knobs.num_warps,
                 .split = split_k,
                 .held_bytes = held}
      .stages_that_fit(device);
}

}  // namespace

GroupedGemmKnobs GroupedGemmShape::with_usual_stages(const DeviceProperties& device, Knobs knobs) {
  if (device.kind != DeviceKind::cpu)
    knobs.num_stages = std::clamp(stages_that_fit(device, knobs), 1, knobs.num_stages);
  return knobs;
}

std::optional<GroupedGemmKnobs> GroupedGemmShape::fitted(const DeviceProperties& device, const Knobs& knobs) {
  return with_stages_at_most(device, knobs, stages_that_fit(device, knobs));
}

/// K is split until every processor has a few narrow tiles, or one wide one.
GroupedGemmKnobs GroupedGemmShape::with_tile(const DeviceProperties& device, std::int64_t m, int block_m,
                                             int block_n) const {
  const bool is_tall = block_m >= 64;
  const int block_k = block_for(k, is_tall ? 64 : 128);
  const std::int64_t tiles = groups * ceil_div(m, block_m) * ceil_div(n, block_n);
  const std::int64_t each_processor = block_n >= 64 ? 1 : (is_tall ? 2 : 3);
  const std::int64_t wanted = each_processor * device.processors / std::max<std::int64_t>(tiles, 1);
  const auto parts = std::clamp<std::int64_t>(std::min(wanted, k / block_k / 4), 1, Knobs::max_split);
  const int short_warps = block_m * block_n >= 512 ? 2 : 1;
  const int tall_warps = block_m * block_n > 8192 ? 8 : 4;
  return with_usual_stages(
      device,
      {{block_m, block_n, block_k, static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(parts)))},
       is_tall ? tall_warps : short_warps,
       k <= block_k                    ? 2
       : block_m * block_n > 128 * 128 ? 3
                                       : 4});  // That leaves room to stage the result.
}

GroupedGemmKnobs GroupedGemmShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  const bool is_compute_bound = std::min({m, n, k}) >= 256 && device.shared_bytes > 128 * 1024;
  const int block_m = block_for(m, is_compute_bound ? 128 : 64);
  const int widest = block_m >= 64 ? 128 : (k > n ? 32 : 64);
  return with_tile(device, m, block_m, block_for(n, is_compute_bound ? 256 : widest));
}

std::vector<GroupedGemmKnobs> GroupedGemmShape::candidates(const DeviceProperties& device,
                                                           std::int64_t m) const {
  std::vector<Knobs> all;
  const int smallest = device.kind == DeviceKind::cpu ? 32 : 1;
  for (int block_m = block_for(m, 128); block_m >= std::max(16, block_for(m, 128) / 4); block_m /= 2) {
    for (int block_n = block_for(n, m >= 128 ? 256 : 128);
         block_n >= std::max({16, smallest, block_for(n, m >= 128 ? 256 : 128) / 4}); block_n /= 2) {
      all.push_back(with_tile(device, m, block_m, block_n));
    }
  }
  return all;
}

std::vector<GroupedGemmKnobs> GroupedGemmShape::neighbours(const DeviceProperties& device, std::int64_t /*m*/,
                                                           const Knobs& leader) {
  if (device.kind == DeviceKind::cpu) return {};
  std::vector<Knobs> all;
  Knobs knobs = leader;
  auto vary = [&](int& knob, int least, int greatest) {
    const int original = knob;
    for (const int value : {original * 2, original / 2}) {
      knob = value;
      if (value < least || value > greatest) continue;
      const int sums_a_thread = knobs.tiling.block_m * knobs.tiling.block_n / (32 * knobs.num_warps);
      if (sums_a_thread <= 128 && with_usual_stages(device, knobs) == knobs) all.push_back(knobs);
    }
    knob = original;
  };
  vary(knobs.tiling.split_k, 1, Knobs::max_split);
  vary(knobs.tiling.block_k, 16, 256);
  vary(knobs.num_warps, 1, 8);
  vary(knobs.num_stages, 2, 8);
  return all;
}

}  // namespace tilewright::kernels
