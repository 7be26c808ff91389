// The quantiser's knobs, files, search space and cost model.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/call.h"
#include "tilewright/config.h"

namespace tilewright::kernels {

struct GroupQuantKnobs {
  int block_m = 0;
  int num_warps = 4;
  int num_stages = 1;

  static GroupQuantKnobs from_entry(const Config& entry);
  Config to_config() const;
  LaunchOptions launch_options() const { return {.num_warps = num_warps, .num_stages = num_stages}; }
};

struct GroupQuantShape {
  using Knobs = GroupQuantKnobs;

  std::int64_t k = 0;
  int group_size = 0;
  DType input = bf16;
  DType output = e4m3fn;

  std::string file_name(const DeviceProperties& device) const;
  /// No other program reads these files, so they can hold any config.
  static std::optional<Config> portable_entry(const Knobs& knobs) { return knobs.to_config(); }
  static Knobs overridden(const DeviceProperties& device, Knobs knobs, const Config& overrides);

  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  static std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader);

  auto operator<=>(const GroupQuantShape&) const = default;
};

}  // namespace tilewright::kernels
