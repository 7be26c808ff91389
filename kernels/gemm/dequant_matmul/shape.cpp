#include "kernels/gemm/dequant_matmul/shape.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/common/fitting.h"
#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/gemm/hopper_model.h"

namespace tilewright::kernels {
namespace {

// Nanoseconds of one Hopper multiprocessor. They are worked out from instruction counts, and not fitted.
constexpr double launch_time = 2200;
constexpr double product_time = 0.000342;  // For each multiply-add of the tensor cores.
constexpr int least_columns = 32;          // A narrower instruction is no quicker.
constexpr double weight_time = 0.014;      // To convert one.
constexpr double step_time = 90;           // A warp group's waits.
constexpr double byte_time = 0.00033;      // From memory, for the whole GPU.
constexpr double storing_time = 0.047;     // For each element of a tile.
constexpr double crossing_time = 0.0035;   // For each sum of each block of a split tile.

constexpr int most_stages = 8;
constexpr std::size_t first_candidates = 12;

/// Each thread holds its sums and one step's weights.
int held_registers(const MatmulKnobs& knobs) {
  const MatmulTiling& tiling = knobs.tiling;
  return tiling.block_n * (tiling.block_m + (whole_chunks(tiling.block_k) / 2)) / (32 * knobs.num_warps);
}

/// The blocks whose registers fit on a multiprocessor together.
int most_resident(const MatmulKnobs& knobs) {
  return held_registers(knobs) <= (knobs.num_warps <= 4 ? 104 : 48) ? 2 : 1;
}

void add_splits(const DequantShape& shape, const DeviceProperties& device, std::int64_t m, MatmulKnobs knobs,
                std::vector<MatmulKnobs>& all) {
  MatmulTiling& tiling = knobs.tiling;
  const std::int64_t tiles = ceil_div(m, tiling.block_m) * ceil_div(shape.n, tiling.block_n);
  for (const int split : {1, 2, 3, 4, 6, 8}) {
    tiling.split_k = split;
    if (split > 1 && (ceil_div(shape.k, tiling.block_k) < std::int64_t{2} * split ||
                      tiles > hopper::programs_at_once(device, tiling, most_resident(knobs))))
      continue;
    const int resident = tiles > hopper::programs_at_once(device, tiling, 1) ? most_resident(knobs) : 1;
    knobs.num_stages = std::min(shape.stages_that_fit(device, knobs, resident), most_stages);
    if (knobs.num_stages >= 3) all.push_back(knobs);
  }
}

/// The weights are the tensor cores' left operand, so a tile's rows may be any multiple of 8.
std::vector<MatmulKnobs> hopper_configs(const DequantShape& shape, const DeviceProperties& device,
                                        std::int64_t m) {
  std::vector<MatmulKnobs> all;
  for (const int block_m : {8, 16, 32, 48, 64, 96, 128, 192, 256}) {
    if (block_m >= std::max<std::int64_t>(2 * m, 9) || block_m < std::min<std::int64_t>(m / 2, 64)) continue;
    for (const auto& [block_n, warps] : {std::pair(128, 8), std::pair(64, 4), std::pair(256, 8)}) {
      if (block_m * block_n > 128 * 32 * warps) continue;
      const int block_k = block_m > 64 ? 64 : block_m > 32 || block_n > 128 ? 128 : 256;
      add_splits(shape, device, m, {{block_m, block_n, block_k, m > block_m ? 8 : 1}, warps}, all);
    }
  }
  std::ranges::sort(all, {}, [&](const MatmulKnobs& c) {
    return std::tuple(shape.estimate(device, m, c), c.tiling.block_m, c.tiling.block_n, c.tiling.split_k);
  });
  return all;
}

std::vector<MatmulKnobs> plain_configs(const DequantShape& shape, const DeviceProperties& device,
                                       std::int64_t m) {
  std::vector<MatmulKnobs> all;
  const auto tallest = static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(m, 16, 128)));
  for (int block_m = tallest; block_m >= std::max(tallest / 2, 16); block_m /= 2) {
    for (const int block_n : {64, 128}) {
      const MatmulKnobs knobs{{block_m, block_n, block_m > 32 ? 64 : 128, m > block_m ? 8 : 1},
                              block_n / 16,
                              device.kind == DeviceKind::hip ? 2 : 4};
      all.push_back(shape.with_usual_stages(device, knobs));
    }
  }
  return all;
}

}  // namespace

int DequantShape::stages_that_fit(const DeviceProperties& device, const Knobs& knobs, int resident) const {
  const MatmulTiling& tiling = knobs.tiling;
  const int step = whole_chunks(tiling.block_k);
  // Where the weights cannot stay in registers, one step of them passes through shared memory.
  const bool stay = device.kind == DeviceKind::cuda && tiling.block_n % (16 * knobs.num_warps) == 0;
  return DotLoop{.rows = tiling.block_m,
                 .columns = tiling.block_n,
                 .step_bytes = 2 * step,
                 .num_warps = knobs.num_warps,
                 .split = tiling.split_k,
                 .stage_bytes = tiling.block_n * coding.group_bytes(step),
                 .held_bytes = (16 * tiling.block_n) + (stay ? 0 : 2 * step * tiling.block_n),
                 .output_bytes = multiplies_in_warp_groups(device) ? 2 * tiling.block_m * tiling.block_n : 0,
                 .column_bytes = coding.code_bytes(step)}
      .stages_that_fit(device, resident);
}

MatmulKnobs DequantShape::with_usual_stages(const DeviceProperties& device, Knobs knobs) const {
  if (device.kind == DeviceKind::cuda)
    knobs.num_stages = std::clamp(stages_that_fit(device, knobs), 1, knobs.num_stages);
  return knobs;
}

std::optional<MatmulKnobs> DequantShape::fitted(const DeviceProperties& device, const Knobs& knobs) const {
  return with_stages_at_most(device, knobs, stages_that_fit(device, knobs));
}

double DequantShape::estimate(const DeviceProperties& device, std::int64_t m, const Knobs& knobs) const {
  if (!multiplies_in_warp_groups(device)) return 0;
  const auto real = [](auto number) { return static_cast<double>(number); };
  const MatmulTiling& tiling = knobs.tiling;
  const int step = whole_chunks(tiling.block_k);
  const int resident = knobs.num_stages <= stages_that_fit(device, knobs, 2) ? most_resident(knobs) : 1;
  const std::int64_t programs = ceil_div(m, tiling.block_m) * ceil_div(n, tiling.block_n);
  const std::int64_t tiles =
      std::max({ceil_div(programs, hopper::programs_at_once(device, tiling, resident)),
                ceil_div(programs * tiling.split_k, device.processors), std::int64_t{1}});
  const double groups = real(std::min<std::int64_t>(resident, tiles) * std::max(knobs.num_warps / 4, 1));
  const double converting = weight_time * tiling.block_n * step;
  const double multiplying = product_time * tiling.block_n * step * std::max(tiling.block_m, least_columns);
  // One warp group does the two in turn. Several overlap them.
  const double each =
      std::max(converting, multiplying) + ((std::min(converting, multiplying) + step_time) / groups);
  const double working = real(tiles * ceil_div(ceil_div(k, step), tiling.split_k)) * each;
  const double moved = (real(n) * real(traits_of(coding.format).row_bytes(k))) + (2 * real(m) * real(n + k));
  const double crossing = tiling.split_k > 1 ? crossing_time * real(programs * tiling.split_k) : 0;
  return launch_time + std::hypot(working, byte_time * moved) +
         (tiling.block_m * tiling.block_n * ((storing_time * real(tiles)) + crossing));
}

MatmulKnobs DequantShape::model_choice(const DeviceProperties& device, std::int64_t m) const {
  return candidates(device, m).front();
}

std::vector<MatmulKnobs> DequantShape::candidates(const DeviceProperties& device, std::int64_t m) const {
  std::vector<Knobs> all =
      multiplies_in_warp_groups(device) ? hopper_configs(*this, device, m) : std::vector<Knobs>();
  all.resize(std::min(all.size(), first_candidates));
  return all.empty() ? plain_configs(*this, device, m) : all;
}

std::vector<MatmulKnobs> DequantShape::neighbours(const DeviceProperties& device, std::int64_t /*m*/,
                                                  const Knobs& leader) const {
  std::vector<Knobs> found;
  const auto add = [&](auto change) {
    Knobs knobs = leader;
    change(knobs);
    knobs = with_usual_stages(device, knobs);
    if (knobs != leader && held_registers(knobs) <= 176) found.push_back(knobs);
  };
  for (const int block_k : {64, 128, 256}) add([&](Knobs& knobs) { knobs.tiling.block_k = block_k; });
  if (device.kind == DeviceKind::cpu) return found;
  for (const int unroll : {1, 2}) add([&](Knobs& knobs) { knobs.tiling.unroll = unroll; });
  for (const int stages : {leader.num_stages * 2 / 3, leader.num_stages * 3 / 2})
    add([&](Knobs& knobs) { knobs.num_stages = std::clamp(stages, 2, 2 * most_stages); });
  return found;
}

}  // namespace tilewright::kernels
