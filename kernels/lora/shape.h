// The knobs, search space and default choice of shrink and expand.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/common/planner.h"
#include "kernels/lora/kernel.h"
#include "kernels/lora/segments.h"

namespace tilewright::kernels {

enum class LoraStep : std::uint8_t { shrink, expand };

template <LoraStep Step>
struct LoraKnobs {
  /// An entry of SGLang's has neither `block_m` nor `spread`. No tile is made taller than the chunk size.
  LoraTiling tiling = {.block_m = max_lora_chunk_size};
  int num_warps = 4;
  int num_stages = 3;

  static constexpr int max_spread = Step == LoraStep::shrink ? 8 : 64;

  std::array<Knob, 6> list() {
    return {Knob{"BLOCK_M", &tiling.block_m, max_lora_chunk_size},
            Knob{"BLOCK_N", &tiling.block_n, 1024, true},
            Knob{"BLOCK_K", &tiling.block_k, 1024, true},
            warps_knob(num_warps),
            stages_knob(num_stages),
            Knob{Step == LoraStep::shrink ? "SPLIT_K" : "COLUMN_STEPS", &tiling.spread, max_spread}};
  }
  LoraKnobs within(int chunk_size) const {
    LoraKnobs knobs = *this;
    knobs.tiling.block_m = std::min(tiling.block_m, chunk_size);
    return knobs;
  }
  /// Such an entry's key is a chunk size, and any other's a token count.
  bool is_sglang_entry() const { return tiling.spread == 0; }

  bool operator==(const LoraKnobs&) const = default;
};

template <LoraStep Step>
struct LoraShape {
  using Knobs = LoraKnobs<Step>;

  std::int64_t k = 0;  ///< As in SGLang's files: the columns of shrink's input, or of expand's output.
  int max_rank = 0;
  int slices = 0;

  std::optional<Config> portable_entry(const Knobs& knobs) const;
  Knobs with_usual_stages(const DeviceProperties& device, Knobs knobs) const;
  std::optional<Knobs> fitted(const DeviceProperties& device, const Knobs& knobs) const;
  /// Gives an entry of SGLang's a spread, and no more stages than fit.
  Knobs completed(const DeviceProperties& device, std::int64_t m, int chunk_size, Knobs knobs) const;

  Knobs model_choice(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> candidates(const DeviceProperties& device, std::int64_t m) const;
  std::vector<Knobs> neighbours(const DeviceProperties& device, std::int64_t m, const Knobs& leader) const;

 private:
  int spread_for(std::int64_t programs, std::int64_t m, const LoraTiling& tiling) const;
  int stages_that_fit(const DeviceProperties& device, const Knobs& knobs) const;
  bool is_sensible(const DeviceProperties& device, const Knobs& knobs) const;
};

}  // namespace tilewright::kernels
