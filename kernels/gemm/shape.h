// The knobs, files, search space and cost model that the dense matmuls share.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dsl/operation/amd_knobs.h"
#include "kernels/gemm/tiling.h"
#include "tilewright/call.h"
#include "tilewright/config.h"

namespace tilewright::kernels {

struct MatmulKnobs {
  MatmulTiling tiling;
  int num_warps = 4;  // These two are also what Triton takes an entry without them to mean.
  int num_stages = 3;
  AmdKnobs amd = {};

  static MatmulKnobs from_entry(const Config& entry);
  Config to_config() const;
  LaunchOptions launch_options() const {
    return amd.added_to(LaunchOptions{.num_warps = num_warps, .num_stages = num_stages});
  }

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
  bool may_split = true;  ///< Whether the cost model may split K.

  bool is_scaled() const { return scale_k != 0; }
  /// Whether SGLang and vLLM could run this shape, and so read its file.
  bool is_known_upstream() const;
  std::string file_name(const DeviceProperties& device) const;
  std::optional<Config> portable_entry(const Knobs& knobs) const;
  /// Unless the stages are given, they are cut to what fits with the tile.
  Knobs overridden(const DeviceProperties& device, Knobs knobs, const Config& given) const;
  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const;

  // For AMD GPUs these three are in matmul_amd.cpp.
  // In matmul_cost_model.cpp.
  /// Whether each element is summed in the one order that no batch size changes.
  bool keeps_order_of_sums(const DeviceProperties& device, const Knobs& knobs) const;
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  // In matmul_space.cpp.
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;

  auto operator<=>(const MatmulShape&) const = default;
};

/// Upstream's `SPLIT_K` as our `split_k`, whose parts are the blocks of a cluster and so may be fewer.
Config with_own_split(const Config& entry);

/// The most stages that upstream's own tuners try, and so that a file of theirs is known to work with.
constexpr int max_upstream_stages = 5;

}  // namespace tilewright::kernels
