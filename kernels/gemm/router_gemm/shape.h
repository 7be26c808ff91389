// The router's knobs, files, search space and cost model.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/common/own_files.h"
#include "kernels/gemm/router_gemm/kernel.h"

namespace tilewright::kernels {

/// Without atomics, the parts of K are the blocks of one cluster.
constexpr int most_ordered_parts = 8;

struct RouterKnobs : ListedKnobs<RouterKnobs> {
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

struct RouterShape : OwnFileShape<RouterKnobs> {
  std::int64_t n = 0;
  std::int64_t k = 0;
  DType input = bf16;
  DType output = f32;
  bool is_atomic = false;

  std::string file_name(const DeviceProperties& device) const;
  /// Unless `overrides` gives the stages, they are those that suit its tile.
  Knobs overridden(const DeviceProperties& device, Knobs knobs, const Config& overrides) const;
  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const;
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;

  auto operator<=>(const RouterShape&) const = default;
};

}  // namespace tilewright::kernels
