#pragma once

#include <cstdint>
#include <span>

#include "tilewright/call.h"
#include "tilewright/lora.h"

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

/// The operands are taken to have been checked.
Call bind_lora_shrink(const LoraTiling& tiling, const LaunchOptions& options, const TensorView& x,
                      const TensorView& weights, const LoraBatchView& batch, int slices,
                      const TensorView& out);
Call bind_lora_expand(const LoraTiling& tiling, const LaunchOptions& options, const TensorView& x,
                      const TensorView& weights, const LoraBatchView& batch,
                      std::span<const std::int64_t> slice_offsets, const TensorView& out);

}  // namespace tilewright::kernels
