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

/// Tiles with fewer rows serve small batches.
constexpr int tall_tile_rows = 64;

int padded_rows(const MatmulTiling& tiling) {
  return static_cast<int>(round_up(tiling.block_m, shortest_tile));
}

int stage_bytes(const MatmulShape& shape, const MatmulTiling& tiling) {
  const int rows = padded_rows(tiling);
  return (rows + tiling.block_n) * tiling.block_k * size_in_bytes(shape.input) +
         (shape.is_scaled() ? 4 * rows : 0);
}

int output_tile_bytes(const MatmulShape& shape, const MatmulTiling& tiling) {
  return tiling.block_m * tiling.block_n * size_in_bytes(shape.output);
}

std::int64_t tiles_per_processor(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                                 const MatmulTiling& tiling) {
  return ceil_div(ceil_div(m, tiling.block_m) * ceil_div(shape.n, tiling.block_n), device.processors);
}

int usual_stages(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                 const MatmulKnobs& knobs) {
  const MatmulTiling& tiling = knobs.tiling;
  const auto limit =
      std::min<std::int64_t>({shape.loop(device, knobs).stages_that_fit(device),
                              std::max<std::int64_t>(stages_that_fill(shape, device, m, tiling), 2),
                              tiling.block_m < tall_tile_rows ? 12 : 6});
  const auto* beyond = std::ranges::upper_bound(stage_ladder, limit);
  return beyond == stage_ladder.begin() ? 1 : *(beyond - 1);
}

}  // namespace

bool multiplies_in_warp_groups(const DeviceProperties& device) { return device.target == "sm_90a"; }

int usual_block_k(const MatmulShape& shape, const DeviceProperties& device) {
  if (shape.is_scaled()) return shape.scale_k >= 16 && shape.scale_k <= 256 ? shape.scale_k : 128;
  return device.kind == DeviceKind::cpu ? 128 : 128 / size_in_bytes(shape.input);
}

std::int64_t stages_that_fill(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                              const MatmulTiling& tiling) {
  return ceil_div(shape.k, tiling.block_k) * tiles_per_processor(shape, device, m, tiling);
}

int accumulators_per_thread(const MatmulKnobs& knobs) {
  return knobs.tiling.block_m * knobs.tiling.block_n / (32 * knobs.num_warps);
}

int most_accumulators(int num_warps) {
  // The producers keep their registers, which leaves each of 8 computing warps 168.
  return num_warps < 8 ? 128 : 64;
}

bool lines_up_with_scales(const MatmulShape& shape, int block_n) {
  return !shape.is_scaled() || shape.scale_n % block_n == 0 || block_n % shape.scale_n == 0;
}

MatmulKnobs knobs_for_tile(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                           int block_m, int block_n) {
  // Short tiles serve batches of one or two row tiles, where grouping only adds arithmetic.
  MatmulKnobs knobs{{.block_m = block_m,
                     .block_n = block_n,
                     .block_k = usual_block_k(shape, device),
                     .group_m = block_m < tall_tile_rows ? 1 : 8}};
  if (device.kind != DeviceKind::cpu) {
    knobs.num_warps = block_m * block_n <= 64 * 128 ? 4 : 8;
    knobs.num_stages = usual_stages(shape, device, m, knobs);
  }
  return knobs;
}

double estimated_nanoseconds(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                             const MatmulKnobs& knobs) {
  const MatmulTiling& tiling = knobs.tiling;
  // Few warps leave the tensor cores idle while they apply scales.
  const double busy_share = shape.is_scaled() && knobs.num_warps < 8 ? 0.55 : 0.8;
  const double multiplying = 2.0 * padded_rows(tiling) * tiling.block_n * tiling.block_k *
                             size_in_bytes(shape.input) / (fp8_flops_per_nanosecond * busy_share);
  const double loading = stage_bytes(shape, tiling) / loaded_bytes_per_nanosecond;
  const double step = std::max({multiplying, loading, least_step_nanoseconds}) *
                      (lines_up_with_scales(shape, tiling.block_n) ? 1 : 1.3);
  const double tile = static_cast<double>(ceil_div(shape.k, tiling.block_k)) * step +
                      output_tile_bytes(shape, tiling) / stored_bytes_per_nanosecond +
                      tile_overhead_nanoseconds;
  return static_cast<double>(tiles_per_processor(shape, device, m, tiling)) * tile;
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
  if (device.kind == DeviceKind::cpu) {
    const auto block_m = std::bit_ceil(static_cast<unsigned>(std::clamp<std::int64_t>(m, 16, 128)));
    return knobs_for_tile(*this, device, m, static_cast<int>(block_m), 128);
  }

  Knobs best = knobs_for_tile(*this, device, m, shortest_tile, 64);
  double best_time = std::numeric_limits<double>::infinity();
  for (int block_m : {16, 32, 64, 128}) {
    for (int block_n : {64, 128, 256}) {
      const Knobs knobs = knobs_for_tile(*this, device, m, block_m, block_n);
      const double time = estimated_nanoseconds(*this, device, m, knobs);
      // A scaled sum holds each step's product beside the total, so it has half the registers.
      const int room = most_accumulators(knobs.num_warps) / (is_scaled() ? 2 : 1);
      if (knobs.num_stages >= 2 && accumulators_per_thread(knobs) <= room && time < best_time) {
        best = knobs;
        best_time = time;
      }
    }
  }
  return best;
}

}  // namespace tilewright::kernels
