// The knobs, files, search space and cost model that the dense matmuls share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/common/planner.h"
#include "kernels/gemm/tiling.h"

namespace tilewright::kernels {

/// As in `LaunchOptions`.
struct AmdKnobs {
  int waves_per_eu = 0;
  int matrix_instr_nonkdim = 0;
  int kpack = 0;

  bool operator==(const AmdKnobs&) const = default;
};

constexpr int max_split = 8;
constexpr int max_tile_extent = 1024;
/// The most stages that upstream's own tuners try, and so that a file of theirs is known to work with.
constexpr int max_upstream_stages = 5;

/// Whether upstream's kernels take it as the side of a tile.
bool is_upstream_extent(int extent);

struct MatmulKnobs {
  MatmulTiling tiling;
  int num_warps = 4;  // These two are also what Triton takes an entry without them to mean.
  int num_stages = 3;
  AmdKnobs amd = {};

  /// Upstream's knobs come first, in its order.
  std::array<Knob, 14> list() {
    return {Knob{"BLOCK_SIZE_M", &tiling.block_m, max_tile_extent, true},
            Knob{"BLOCK_SIZE_N", &tiling.block_n, max_tile_extent, true},
            Knob{"BLOCK_SIZE_K", &tiling.block_k, max_tile_extent, true},
            Knob{"GROUP_SIZE_M", &tiling.group_m, 1024, true},
            warps_knob(num_warps),
            stages_knob(num_stages),
            Knob{"unroll", &tiling.unroll, 16},
            Knob{"split_k", &tiling.split_k, max_split},
            Knob{"cluster_m", &tiling.cluster_m, 8},
            Knob{"cluster_n", &tiling.cluster_n, 8},
            Knob{"waves_per_eu", &amd.waves_per_eu},
            Knob{"matrix_instr_nonkdim", &amd.matrix_instr_nonkdim},
            Knob{"kpack", &amd.kpack},
            Knob{"last_wave_split", &tiling.last_wave_split, max_split}};
  }
  /// As one of a chain of dependent launches.
  LaunchOptions chained() const {
    return {.num_warps = num_warps,
            .num_stages = num_stages,
            .dependent_launch = true,
            .waves_per_eu = amd.waves_per_eu,
            .matrix_instr_nonkdim = amd.matrix_instr_nonkdim,
            .kpack = amd.kpack};
  }
  /// As SGLang and vLLM have it, unless it has a tile, a split or a depth that their kernels lack.
  std::optional<Config> upstream_entry() const;

  bool operator==(const MatmulKnobs&) const = default;
};

struct MatmulShape {
  using Knobs = MatmulKnobs;

  std::int64_t n = 0;
  std::int64_t k = 0;
  DType input = bf16;
  DType output = bf16;
  int scale_n = 0;  ///< The scale block; both are 0 if no scale changes along K.
  int scale_k = 0;
  bool may_split = true;             ///< Whether the cost model may split K.
  bool has_weights_by_rows = false;  ///< They are contiguous along N.
  bool has_channel_scales = false;
  bool fetches_early = false;  ///< Its weights are constants of a dependent launch.

  bool is_scaled() const { return scale_k != 0; }
  /// Whether SGLang and vLLM could run this shape, and so read its file.
  bool is_known_upstream() const { return is_upstream_extent(scale_k); }
  /// The runs of a tile's columns that each have one scale.
  int scale_runs(const MatmulTiling& tiling) const;
  /// Only on Hopper is staging the output known to be worth a stage, and so counted.
  DotLoop loop(const DeviceProperties& device, const Knobs& knobs) const;
  std::optional<Config> portable_entry(const Knobs& knobs) const;
  Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs) const;
  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const;

  // In cost_model.cpp.
  /// Whether each element is summed in the one order that no batch size changes.
  bool keeps_order_of_sums(const DeviceProperties& device, const Knobs& knobs) const;
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  /// 0 on a device for which it has no estimate that is good enough to choose among tuned winners.
  double estimate(const DeviceProperties& device, std::int64_t m, const Knobs& knobs) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;
};

/// Gives the description the flags --N and --K, and its way of reading a config.
OperationDescription with_matmul_flags(OperationDescription description);
/// The same, and the dense matmuls' knobs, cost model and search space.
OperationDescription as_matmul(MatmulShape (*shape_of)(const Sizes&), OperationDescription description);

/// Spells upstream's `SPLIT_K` as our `split_k`, whose parts are the blocks of a cluster and so may be fewer.
/// How the model shares a program among blocks suits only its own tile. So a config that has any of `causes`
/// gets a 1 for each of `sharing` that it lacks.
Config with_own_sharing(const Config& given, std::initializer_list<std::string_view> causes,
                        std::initializer_list<std::string_view> sharing);

}  // namespace tilewright::kernels
