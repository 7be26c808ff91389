// The grouped GEMM's knobs, search space and default choice. The batch size is the rows of one problem.
#include "kernels/common/fitting.h"
#include "kernels/common/integers.h"
#include "kernels/common/planner.h"
#include "kernels/gemm/grouped_gemm/kernel.h"

namespace tilewright::kernels {
namespace {

struct GroupedGemmKnobs {
  GroupedGemmTiling tiling;
  int num_warps = 4;
  int num_stages = 3;

  static constexpr int max_split = 8;

  std::array<Knob, 6> list() {
    return {Knob{"BLOCK_SIZE_M", &tiling.block_m, 1024, true},
            Knob{"BLOCK_SIZE_N", &tiling.block_n, 1024, true},
            Knob{"BLOCK_SIZE_K", &tiling.block_k, 1024, true},
            Knob{"SPLIT_K", &tiling.split_k, max_split},
            warps_knob(num_warps),
            stages_knob(num_stages)};
  }
  bool operator==(const GroupedGemmKnobs&) const = default;
};

int side_for(std::int64_t extent, int greatest) { return power_of_two_above(extent, 16, greatest); }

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

struct GroupedGemmShape {
  using Knobs = GroupedGemmKnobs;

  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t groups = 0;  ///< The problems of one launch, rounded up to a power of two.

  static Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs) {
    if (device.kind != DeviceKind::cpu)
      knobs.num_stages = std::clamp(stages_that_fit(device, knobs), 1, knobs.num_stages);
    return knobs;
  }

  static std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) {
    return with_stages_at_most(device, knobs, stages_that_fit(device, knobs));
  }

  /// K is split until every processor has a few narrow tiles, or one wide one.
  Knobs with_tile(const DeviceProperties& device, std::int64_t m, int block_m, int block_n) const {
    const bool is_tall = block_m >= 64;
    const int block_k = side_for(k, is_tall ? 64 : 128);
    const std::int64_t tiles = groups * ceil_div(m, block_m) * ceil_div(n, block_n);
    const std::int64_t each_processor = block_n >= 64 ? 1 : (is_tall ? 2 : 3);
    const std::int64_t wanted = each_processor * device.processors / std::max<std::int64_t>(tiles, 1);
    const int parts = power_of_two_below(std::min(wanted, k / block_k / 4), Knobs::max_split);
    const int short_warps = block_m * block_n >= 512 ? 2 : 1;
    const int tall_warps = block_m * block_n > 8192 ? 8 : 4;
    const int stages = block_m * block_n > 128 * 128 ? 3 : 4;  // That leaves room to stage the result.
    return with_usual_stages(
        device,
        {{block_m, block_n, block_k, parts}, is_tall ? tall_warps : short_warps, k <= block_k ? 2 : stages});
  }

  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const {
    const bool is_compute_bound = std::min({m, n, k}) >= 256 && device.shared_bytes > 128 * 1024;
    const int block_m = side_for(m, is_compute_bound ? 128 : 64);
    const int widest = block_m >= 64 ? 128 : (k > n ? 32 : 64);
    return with_tile(device, m, block_m, side_for(n, is_compute_bound ? 256 : widest));
  }

  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const {
    std::vector<Knobs> all;
    const int tallest = side_for(m, 128), widest = side_for(n, m >= 128 ? 256 : 128);
    const int narrowest = std::max(device.kind == DeviceKind::cpu ? 32 : 16, widest / 4);
    for (int block_m = tallest; block_m >= std::max(16, tallest / 4); block_m /= 2) {
      for (int block_n = widest; block_n >= narrowest; block_n /= 2)
        all.push_back(with_tile(device, m, block_m, block_n));
    }
    return all;
  }

  static std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t /*m*/,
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
};

GroupedGemmShape shape_of(const Sizes& sizes) { return {sizes.size("N"), sizes.size("K"), sizes.size("G")}; }

}  // namespace

OperationDescription with_grouped_gemm_space(OperationDescription description) {
  return planned(shape_of, std::move(description));
}

}  // namespace tilewright::kernels
