#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/common/planner.h"

namespace tilewright::kernels {

constexpr int max_attention_parts = 512;
/// Even the most heads leave room in the scratch for one part of so many.
constexpr int max_decode_queries = 16;
/// What a program of the merge loads at once.
constexpr std::uint64_t merged_elements = 4096;

/// Each part may leave two results for every head in the scratch, so this bounds its size.
constexpr std::int64_t most_attention_parts(std::int64_t heads) {
  return std::clamp<std::int64_t>(16384 / std::max<std::int64_t>(heads, 1), 1, max_attention_parts);
}

/// The columns of the table of requests that were cut, which has a row for each request or for each part,
/// whichever are fewer. In a row with nothing to merge the two parts are equal.
enum CutColumn : std::uint8_t { cut_request, cut_first_part, cut_last_part, cut_columns };

struct AttentionKnobs {
  int block_h = 16;     ///< Query heads in a tile. They share a KV head.
  int block_n = 64;     ///< Tokens in a step.
  int parts = 1;        ///< Into how many the batch's tokens are cut. Each takes a program for each tile.
  int least_steps = 1;  ///< No part is shorter, so a small batch leaves some unused.
  int merge_parts = 4;  ///< How many results the merge takes at once.
  int num_warps = 4;
  int num_stages = 2;

  std::array<Knob, 7> list() {
    return {Knob{"BLOCK_H", &block_h, 128, true},
            Knob{"BLOCK_N", &block_n, 256, true},
            Knob{"PARTS", &parts, max_attention_parts, true},
            Knob{"LEAST_STEPS", &least_steps, 1024},
            Knob{"MERGE_PARTS", &merge_parts, 256},
            warps_knob(num_warps),
            stages_knob(num_stages)};
  }
  bool operator==(const AttentionKnobs&) const = default;
};

Calls bind_decode_attention(const Operands& operands, const Knobs& knobs);

}  // namespace tilewright::kernels
