// The grouped GEMM's knobs, search space and default choice. The batch size is the rows of one
// problem.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/common/planner.h"
#include "kernels/gemm/grouped_gemm/kernel.h"

namespace tilewright::kernels {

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

struct GroupedGemmShape {
  using Knobs = GroupedGemmKnobs;

  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t groups = 0;  ///< The problems of one launch, rounded up to a power of two.

  static Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs);
  static std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs);

  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  static std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader);

 private:
  Knobs with_tile(const DeviceProperties& device, std::int64_t m, int block_m, int block_n) const;
};

}  // namespace tilewright::kernels
