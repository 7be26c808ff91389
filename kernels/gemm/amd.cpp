// The space is that of SGLang's tuner for AMD, with tiles of 16 rows, a third stage, unrolling and AMD's own
// knobs besides. The estimate comes from the MI300X's published rates, not from timings.
#include "kernels/gemm/amd.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "kernels/common/integers.h"
#include "kernels/gemm/cost_model.h"

namespace tilewright::kernels::amd {
namespace {

constexpr std::array tile_extents = {16, 32, 64, 128, 256};
constexpr int wave_size = 64;
/// With no more sums than this to a thread, nothing spills.
constexpr int usual_accumulators = 64;
constexpr int unroll_for_few_tiles = 4;

// Of one compute unit, in a nanosecond.
constexpr double fp8_flops = 5'000;
constexpr double loaded_bytes = 50;
constexpr double step_overhead_nanoseconds = 100;

std::int64_t tile_count(const MatmulShape& shape, std::int64_t m, const MatmulTiling& tiling) {
  return ceil_div(m, tiling.block_m) * ceil_div(shape.n, tiling.block_n);
}

int usual_group(std::int64_t m, int block_m) { return m > block_m ? 8 : 1; }

int accumulators(const MatmulKnobs& knobs) {
  return knobs.tiling.block_m * knobs.tiling.block_n / (wave_size * knobs.num_warps);
}

double nanoseconds_per_k(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                         const MatmulKnobs& knobs) {
  const MatmulTiling& tiling = knobs.tiling;
  const double multiplying = 2.0 * tiling.block_m * tiling.block_n * size_in_bytes(shape.input) / fp8_flops;
  const double loading = (tiling.block_m + tiling.block_n) * size_in_bytes(shape.input) / loaded_bytes;
  return static_cast<double>(ceil_div(tile_count(shape, m, tiling), device.processors)) *
         (multiplying + loading + (step_overhead_nanoseconds / tiling.block_k));
}

/// LDS holds one step, however many stages there are.
bool fits(const MatmulShape& shape, const DeviceProperties& device, const MatmulTiling& tiling) {
  return shape.loop(device, {tiling}).stages_that_fit(device) >= 1;
}

}  // namespace

std::vector<MatmulKnobs> candidates(const MatmulShape& shape, const DeviceProperties& device,
                                    std::int64_t m) {
  std::vector<MatmulKnobs> candidates;
  for (const int block_m : tile_extents) {
    for (const int block_n : tile_extents) {
      if (block_m > std::max<std::int64_t>(2 * m, 64) || block_n > std::max<std::int64_t>(2 * shape.n, 64))
        continue;
      const MatmulTiling tiling{block_m, block_n, usual_block_k(shape, device), usual_group(m, block_m)};
      MatmulKnobs knobs{.tiling = tiling, .num_stages = 2};
      if (accumulators(knobs) > usual_accumulators) knobs.num_warps = 8;
      while (!fits(shape, device, knobs.tiling) && knobs.tiling.block_k % 2 == 0) knobs.tiling.block_k /= 2;
      if (fits(shape, device, knobs.tiling)) candidates.push_back(knobs);
    }
  }
  std::ranges::sort(candidates, {}, [&](const MatmulKnobs& knobs) {
    return std::tuple(nanoseconds_per_k(shape, device, m, knobs), knobs.tiling.block_m, knobs.tiling.block_n);
  });
  return candidates;
}

MatmulKnobs model_choice(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m) {
  const std::vector<MatmulKnobs> all = candidates(shape, device, m);
  MatmulKnobs knobs = *std::ranges::find_if(all, [&](const MatmulKnobs& each) {
    return accumulators(each) <= usual_accumulators && each.tiling.block_k == usual_block_k(shape, device);
  });
  // SGLang's rule: with one tile or none to a compute unit, no other wave is there to hide a step's latency.
  if (shape.is_scaled() && tile_count(shape, m, knobs.tiling) <= device.processors)
    knobs.tiling.unroll = unroll_for_few_tiles;
  return knobs;
}

std::vector<MatmulKnobs> neighbours(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                                    const MatmulKnobs& leader) {
  std::vector<MatmulKnobs> neighbours;
  MatmulKnobs knobs = leader;
  const auto vary = [&](int& knob, std::initializer_list<int> values, auto is_wanted) {
    const int own = knob;
    for (const int value : values) {
      knob = value;
      if (value != own && is_wanted(value) && fits(shape, device, knobs.tiling)) neighbours.push_back(knobs);
    }
    knob = own;
  };
  const auto any = [](int) { return true; };
  const MatmulTiling& tiling = leader.tiling;

  vary(knobs.num_warps, {4, 8}, any);
  // Upstream's knobs and our own are not tried in every combination, which keeps an exhaustive search within
  // reach.
  if (leader.amd == AmdKnobs() && leader.num_stages == 2 && tiling.unroll == 1) {
    // All groups of at least the number of row tiles give the same order.
    const std::int64_t row_tiles = ceil_div(m, tiling.block_m);
    vary(knobs.tiling.group_m, {1, 4, 8, 16, 32}, [&](int group) {
      return std::min<std::int64_t>(group, row_tiles) != std::min<std::int64_t>(tiling.group_m, row_tiles);
    });
    vary(knobs.tiling.block_k, {32, 64, 128, 256}, [&](int depth) { return shape.scale_k % depth == 0; });
  }
  if (tiling.block_k < usual_block_k(shape, device)) return neighbours;
  knobs.tiling.group_m = usual_group(m, tiling.block_m);
  vary(knobs.num_stages, {2, 3}, any);
  vary(knobs.tiling.unroll, {1, unroll_for_few_tiles}, any);
  vary(knobs.amd.matrix_instr_nonkdim, {16, 32},
       [&](int side) { return side <= std::min(tiling.block_m, tiling.block_n); });
  vary(knobs.amd.kpack, {0, 1}, any);  // 0 reads as 2 does.
  vary(knobs.amd.waves_per_eu, {0, 2, 4},
       [&](int waves) { return waves * accumulators(leader) <= 2 * usual_accumulators; });
  return neighbours;
}

}  // namespace tilewright::kernels::amd
