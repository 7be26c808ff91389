// How much shared memory a loop of dots takes, for choosing a config where there is no compiler to ask. The
// compiler has the last word.
#pragma once

#include <cstdint>

#include "tilewright/device.h"

namespace tilewright {

/// Whether the parts of a split loop run side by side. Such a GPU has TMA and dependent launch too.
bool has_clusters(const DeviceProperties& device);

/// Each step multiplies one tile of `rows` by `dots` tiles of `columns`, all of which are fetched ahead.
struct DotLoop {
  int rows = 0;
  int columns = 0;
  int step_bytes = 0;  ///< Of one row or column.
  int num_warps = 4;
  int dots = 1;
  int split = 1;            ///< The parts of a `split` loop.
  int scales = 0;           ///< The f32 that a step loads from views, beside the operands.
  int stage_bytes = 0;      ///< Whatever else a step loads.
  int held_bytes = 0;       ///< What lies there through the whole loop.
  bool holds_left = false;  ///< The left operand is loaded once, before the loop.
  int output_bytes = 0;     ///< Of the tile that is stored. It is staged only if there is room.
  int column_bytes = 0;     ///< Of one column, if it is fetched in fewer than `step_bytes` and then widened.
  bool mixes_sums = false;  ///< What follows a `split` loop needs other warps' sums, as a row's maximum does.

  std::int64_t shared_bytes(const DeviceProperties& device, int num_stages) const;
  /// With `resident` blocks on a multiprocessor. On AMD one is enough, since the others lie in registers.
  int stages_that_fit(const DeviceProperties& device, int resident = 1) const;
};

}  // namespace tilewright
