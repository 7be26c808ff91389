#pragma once

#include "tilewright/lora.h"
#include "tilewright/operands.h"

namespace tilewright::kernels {

constexpr int max_lora_slices = 3;

struct LoraTiling {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;  ///< Expand takes the whole rank in one step, and ignores this.
  /// Shrink: the programs that share a tile's sum (SPLIT_K). Expand: the tiles of one row that a program
  /// takes in turn (COLUMN_STEPS).
  int spread = 0;

  bool operator==(const LoraTiling&) const = default;
};

Call bind_lora_shrink(const Operands& in, const LoraTiling& tiling, const LaunchOptions& options);
Call bind_lora_expand(const Operands& in, const LoraTiling& tiling, const LaunchOptions& options);

}  // namespace tilewright::kernels
