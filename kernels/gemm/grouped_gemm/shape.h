// The grouped GEMM's knobs, files, search space and default choice. The batch size is the rows of one
// problem.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/gemm/grouped_gemm/kernel.h"
#include "tilewright/config.h"

namespace tilewright::kernels {

struct GroupedGemmKnobs {
  GroupedGemmTiling tiling;
  int num_warps = 4;
  int num_stages = 3;

  static GroupedGemmKnobs from_entry(const Config& entry);
  Config to_config() const;
  LaunchOptions launch_options() const { return {.num_warps = num_warps, .num_stages = num_stages}; }

  bool operator==(const GroupedGemmKnobs&) const = default;
};

struct GroupedGemmShape {
  using Knobs = GroupedGemmKnobs;

  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t groups = 0;  ///< The problems of one launch, rounded up to a power of two.

  std::string file_name(const DeviceProperties& device) const;
  /// No other program reads these files, so they can hold any config.
  static std::optional<Config> portable_entry(const Knobs& knobs) { return knobs.to_config(); }
  /// Unless `overrides` gives the stages, they are cut to what fits with its tile.
  static Knobs overridden(const DeviceProperties& device, Knobs knobs, const Config& overrides);
  static std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs);

  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  static std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader);

  auto operator<=>(const GroupedGemmShape&) const = default;

 private:
  Knobs with_tile(const DeviceProperties& device, std::int64_t m, int block_m, int block_n) const;
};

}  // namespace tilewright::kernels
