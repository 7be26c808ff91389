// The search space and cost model of a matmul whose weights are converted in registers.
#include <algorithm>
#include <cmath>

#include "kernels/common/fitting.h"
#include "kernels/common/integers.h"
#include "kernels/common/launch_options.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/gemm/dequant_matmul/kernel.h"
#include "kernels/gemm/hopper_model.h"

namespace tilewright::kernels {
namespace {

// Nanoseconds of one Hopper multiprocessor, fitted to an H200's times but for the memory's, which is an
// H100's.
constexpr double launch_time = 3300;
constexpr double product_time = 0.000208;  // For each multiply-add of the tensor cores.
constexpr double int4_time = 0.0123;       // To convert a weight with no zero point.
constexpr double weight_time = 0.0177;     // Any other.
constexpr double step_time = 57;           // A warp group's waits.
constexpr double exposed = 0.37;           // The share of a lone warp group's work that nothing overlaps.
constexpr double byte_time = 0.00028;      // From memory, for the whole GPU.
constexpr double storing_time = 0.018;     // For each element of a tile.
constexpr double crossing_time = 0.0012;   // For each sum of each block of a split tile.

/// Converting is slower than fetching, so more would only take the room of another block.
constexpr int most_stages = 4;
constexpr std::size_t first_candidates = 12;

/// Each thread holds its sums and one step's weights.
int held_registers(const MatmulKnobs& knobs) {
  const MatmulTiling& tiling = knobs.tiling;
  return tiling.block_n * (tiling.block_m + (whole_chunks(tiling.block_k) / 2)) / (32 * knobs.num_warps);
}

/// The blocks whose registers fit on a multiprocessor together.
int most_resident(const MatmulKnobs& knobs) {
  const int held = held_registers(knobs);
  if (knobs.num_warps > 4) return held <= 48 ? 2 : 1;
  return held <= 52 ? 4 : held <= 68 ? 3 : held <= 140 ? 2 : 1;
}

struct DequantShape {
  using Knobs = MatmulKnobs;

  std::int64_t n = 0;
  std::int64_t k = 0;
  WeightCoding coding;
  bool fetches_early = false;  ///< Its weights are constants of a dependent launch.

  /// A small batch's config in a chain. The next kernel hides a split's end, so K is always split, by as
  /// little as gives every multiprocessor a block. Estimates and tuned times are of lone launches, and no
  /// guide.
  std::optional<Knobs> for_chain(const DeviceProperties& device, std::int64_t m) const {
    const std::int64_t tiles = ceil_div(n, 64), steps = ceil_div(k, 256);
    if (!fetches_early || !multiplies_in_warp_groups(device) || m > 32 || steps < 8 ||
        traits_of(coding.format).bits() != 4 || tiles > std::int64_t{5} * device.processors)
      return std::nullopt;
    int split = 2;
    for (const int more : {3, 4, 6}) {
      if (tiles * split <= device.processors && steps >= std::int64_t{2} * more) split = more;
    }
    return fitted(device, {{power_of_two_above(m, 8, 32), 64, 256, 1, 1, split}, 4, most_stages});
  }

  int stages_that_fit(const DeviceProperties& device, const Knobs& knobs, int resident = 1) const {
    const MatmulTiling& tiling = knobs.tiling;
    const int step = whole_chunks(tiling.block_k);
    // Where the weights cannot stay in registers, one step of them passes through shared memory.
    const bool stay = device.kind == DeviceKind::cuda && tiling.block_n % (16 * knobs.num_warps) == 0;
    return DotLoop{
        .rows = tiling.block_m,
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

  Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs) const {
    if (device.kind == DeviceKind::cuda)
      knobs.num_stages = std::clamp(stages_that_fit(device, knobs), 1, knobs.num_stages);
    return knobs;
  }

  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const {
    return with_stages_at_most(device, knobs, stages_that_fit(device, knobs));
  }

  /// 0 but on Hopper.
  double estimate(const DeviceProperties& device, std::int64_t m, const Knobs& knobs) const {
    if (!multiplies_in_warp_groups(device)) return 0;
    const auto real = [](auto number) { return static_cast<double>(number); };
    const MatmulTiling& tiling = knobs.tiling;
    const int step = whole_chunks(tiling.block_k);
    const int resident = resident_blocks(device, knobs);
    const std::int64_t programs = ceil_div(m, tiling.block_m) * ceil_div(n, tiling.block_n);
    // The busiest multiprocessor's. Clusters of over two leave some others out, and fill the rest unevenly.
    const bool is_wide = tiling.split_k > 2;
    const std::int64_t at_once = hopper::programs_at_once(device, tiling, resident);
    const std::int64_t tiles = std::max(
        {ceil_div(programs, at_once - (is_wide ? (at_once + 14) / 16 : 0)),
         ceil_div(programs * tiling.split_k, device.processors - (is_wide ? device.processors / 9 : 0)),
         std::int64_t{1}});
    const double groups = real(std::min<std::int64_t>(resident, tiles) * std::max(knobs.num_warps / 4, 1));
    const bool is_plain_int4 = coding.format == WeightFormat::int4 && !coding.has_zeros;
    const double converting = (is_plain_int4 ? int4_time : weight_time) * tiling.block_n * step;
    const double multiplying = product_time * tiling.block_n * step * tiling.block_m;
    const double each =
        std::hypot(converting, multiplying) + ((exposed * (converting + multiplying) + step_time) / groups);
    const double working = real(tiles * ceil_div(ceil_div(k, step), tiling.split_k)) * each;
    const double moved =
        (real(n) * real(traits_of(coding.format).row_bytes(k))) + (2 * real(m) * real(n + k));
    const double crossing = tiling.split_k > 1 ? crossing_time * real(programs * tiling.split_k) : 0;
    return launch_time + std::sqrt(std::hypot(std::pow(working, 2), std::pow(byte_time * moved, 2))) +
           (tiling.block_m * tiling.block_n * ((storing_time * real(tiles)) + crossing));
  }

  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const {
    const std::optional<Knobs> chained = for_chain(device, m);
    return chained ? *chained : candidates(device, m).front();
  }

  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const {
    std::vector<Knobs> all =
        multiplies_in_warp_groups(device) ? hopper_configs(device, m) : std::vector<Knobs>();
    all.resize(std::min(all.size(), first_candidates));
    return all.empty() ? plain_configs(device, m) : all;
  }

  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t /*m*/,
                                const Knobs& leader) const {
    std::vector<Knobs> found;
    const auto add = [&](auto change) {
      Knobs knobs = leader;
      change(knobs);
      knobs = with_usual_stages(device, knobs);
      if (knobs != leader && held_registers(knobs) <= 176 && knobs.tiling.block_n <= 256)
        found.push_back(knobs);
    };
    for (const int block_k : {64, 128, 256}) add([&](Knobs& knobs) { knobs.tiling.block_k = block_k; });
    if (device.kind == DeviceKind::cpu) return found;
    add([](Knobs& knobs) {
      std::tie(knobs.tiling.block_n, knobs.num_warps) = std::pair(2 * knobs.tiling.block_n, 8);
    });
    for (const int unroll : {1, 2}) add([&](Knobs& knobs) { knobs.tiling.unroll = unroll; });
    for (const int stages : {leader.num_stages * 2 / 3, leader.num_stages * 2})
      add([&](Knobs& knobs) { knobs.num_stages = std::clamp(stages, 2, 4 * most_stages); });
    return found;
  }

 private:
  int resident_blocks(const DeviceProperties& device, const Knobs& knobs) const {
    int resident = most_resident(knobs);
    while (resident > 1 && stages_that_fit(device, knobs, resident) < knobs.num_stages) --resident;
    return resident;
  }

  void add_splits(const DeviceProperties& device, std::int64_t m, Knobs knobs,
                  std::vector<Knobs>& all) const {
    MatmulTiling& tiling = knobs.tiling;
    const std::int64_t tiles = ceil_div(m, tiling.block_m) * ceil_div(n, tiling.block_n);
    for (const int split : {1, 2, 3, 4, 6}) {
      tiling.split_k = split;
      // Short tiles are split even over several waves, which evens those out.
      const int waves = tiling.block_m <= 32 ? 4 : 1;
      if (split > 1 && (ceil_div(k, tiling.block_k) < std::int64_t{2} * split ||
                        tiles > waves * hopper::programs_at_once(device, tiling, most_resident(knobs))))
        continue;
      knobs.num_stages = std::min(stages_that_fit(device, knobs), most_stages);
      if (knobs.num_stages >= 3) all.push_back(knobs);
    }
  }

  /// The weights are the tensor cores' left operand, so a tile's rows may be any multiple of 8.
  std::vector<Knobs> hopper_configs(const DeviceProperties& device, std::int64_t m) const {
    std::vector<Knobs> all;
    for (const int block_m : {8, 16, 24, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256}) {
      if (block_m >= std::max<std::int64_t>(2 * m, 9) || block_m < std::min<std::int64_t>(m / 3, 64))
        continue;
      const int group = m > block_m ? 8 : 1;
      if (block_m <= 64) add_splits(device, m, {{block_m, 64, 256, group}, 4}, all);
      if (block_m <= 128) add_splits(device, m, {{block_m, 64, 128, group}, 4}, all);
      if (block_m >= 48) add_splits(device, m, {{block_m, 128, block_m > 192 ? 64 : 128, group}, 8}, all);
    }
    std::ranges::sort(all, {}, [&](const Knobs& c) {
      return std::tuple(estimate(device, m, c), c.tiling.block_m, c.tiling.block_n, c.tiling.split_k);
    });
    return all;
  }

  std::vector<Knobs> plain_configs(const DeviceProperties& device, std::int64_t m) const {
    std::vector<Knobs> all;
    const int tallest = power_of_two_above(m, 16, 128);
    for (int block_m = tallest; block_m >= std::max(tallest / 2, 16); block_m /= 2) {
      for (const int block_n : {64, 128}) {
        const Knobs knobs{{block_m, block_n, block_m > 32 ? 64 : 128, m > block_m ? 8 : 1},
                          block_n / 16,
                          device.kind == DeviceKind::hip ? 2 : 4};
        all.push_back(with_usual_stages(device, knobs));
      }
    }
    return all;
  }
};

DequantShape shape_of(const Sizes& sizes) {
  return {sizes.size("N"), sizes.size("K"), coding_of(sizes), fetches_early(sizes)};
}

}  // namespace

OperationDescription with_dequant_space(OperationDescription description) {
  description.allows = [](const Sizes& sizes, const Knobs& knobs, const DeviceProperties& device) {
    const std::optional<MatmulKnobs> chained = shape_of(sizes).for_chain(device, sizes.batch());
    return !chained || *chained == as_struct<MatmulKnobs>(knobs);
  };
  return planned(shape_of, with_matmul_flags(std::move(description)));
}

}  // namespace tilewright::kernels
