// A layer's knobs, search space and cost model.
#pragma once

#include "kernels/gemm/shape.h"
#include "kernels/moe/products.h"

namespace tilewright::kernels {

struct MoeKnobs {
  MatmulKnobs up;
  MatmulKnobs down;  ///< Its grouping and AMD keys are those of `up`.

  /// Tiles of one row need no sorting. See unsorted.cpp.
  bool sorts() const { return up.tiling.block_m > 1; }

  /// The first product's knobs are named as a matmul's, but that it has no clusters.
  std::array<Knob, 18> list() {
    const std::array<Knob, 14> first = up.list();
    return {first[0],
            first[1],
            first[2],
            first[3],
            first[4],
            first[5],
            first[6],
            first[7],
            Knob{"down_block_m", &down.tiling.block_m, max_tile_extent},
            Knob{"down_block_n", &down.tiling.block_n, max_tile_extent},
            Knob{"down_block_k", &down.tiling.block_k, max_tile_extent},
            Knob{"down_warps", &down.num_warps, 16, false, true},
            Knob{"down_stages", &down.num_stages, 32},
            Knob{"down_unroll", &down.tiling.unroll, 16},
            Knob{"down_split_k", &down.tiling.split_k, max_split},
            first[10],
            first[11],
            first[12]};
  }
  /// Gives the second product what it has no knobs of its own for.
  void share() {
    down.tiling.group_m = up.tiling.group_m;
    down.amd = up.amd;
  }

  bool operator==(const MoeKnobs&) const = default;
};

struct MoeShape {
  using Knobs = MoeKnobs;

  std::int64_t experts = 0;
  std::int64_t n = 0;
  std::int64_t hidden = 0;
  int top_k = 0;
  DType weights = bf16;
  MoeScaling scaling = {};

  std::optional<Config> portable_entry(const Knobs& knobs) const;
  Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs) const;
  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const;

  // In space.cpp.
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;
  /// A scale group, or else a cache line.
  int usual_step() const;
  /// The most that a stage holds of one row of weights.
  int step_bytes(const MatmulTiling& tiling) const;
  /// Of one of the products. The first is two dots, of half the width each.
  DotLoop loop(const MatmulTiling& tiling, int num_warps, bool is_up) const;
};

/// The second product follows the first in whatever is named only for that, as in upstream's entries.
Config spelled_out_for_moe(const Config& given);

}  // namespace tilewright::kernels
