// A layer's knobs, files, search space and cost model.
#pragma once

#include "kernels/gemm/shape.h"
#include "kernels/moe/kernel.h"

namespace tilewright::kernels {

struct MoeKnobs {
  MatmulKnobs up;
  MatmulKnobs down;  ///< Its grouping and AMD keys are those of `up`.

  /// Tiles of one row need no sorting. See unsorted.h.
  bool sorts() const { return up.tiling.block_m > 1; }

  /// An entry of upstream's gives both products the same tile.
  static MoeKnobs from_entry(const Config& entry);
  Config to_config() const;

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

  std::string file_name(const DeviceProperties& device) const;
  std::optional<Config> portable_entry(const Knobs& knobs) const;
  /// Unless `overrides` gives the stages, they are cut to what fits with its tiles.
  Knobs overridden(const DeviceProperties& device, Knobs knobs, const Config& overrides) const;
  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const;

  // In space.cpp.
  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;
  /// A scale group, or else a cache line.
  int usual_step() const;
  /// The most that a stage holds of one row.
  int step_bytes(const MatmulTiling& tiling) const;
  /// The deepest ring for one of the products, if `resident` blocks share a multiprocessor.
  int stages_that_fit(const DeviceProperties& device, const MatmulTiling& tiling, bool is_up,
                      int resident) const;

  auto operator<=>(const MoeShape&) const = default;
};

}  // namespace tilewright::kernels
