// The router's knobs, search space and cost model.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/common/planner.h"

namespace tilewright::kernels {

/// Without atomics, the parts of K are the blocks of one cluster.
constexpr int most_ordered_parts = 8;

struct RouterTiling {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int split_k = 1;

  bool operator==(const RouterTiling&) const = default;
};

struct RouterKnobs {
  RouterTiling tiling;
  int num_warps = 4;
  int num_stages = 3;

  std::array<Knob, 6> list() {
    return {Knob{"BLOCK_SIZE_M", &tiling.block_m, 1024, true},
            Knob{"BLOCK_SIZE_N", &tiling.block_n, 1024, true},
            Knob{"BLOCK_SIZE_K", &tiling.block_k, 1024, true},
            Knob{"split_k", &tiling.split_k, 256},
            warps_knob(num_warps),
            stages_knob(num_stages)};
  }
  bool operator==(const RouterKnobs&) const = default;
};

struct RouterShape {
  using Knobs = RouterKnobs;

  std::int64_t n = 0;
  std::int64_t k = 0;
  bool is_atomic = false;

  Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs) const;
  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const;
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;
};

}  // namespace tilewright::kernels
