// Rotary embedding before attention. See docs/kernels.md.
#pragma once

#include <optional>

#include "tilewright/config.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// The queries or the keys, all of one type: f16, bf16 or f32.
struct RopeHeads {
  std::optional<TensorView> nope;  ///< [T, H, D]: the part that is only copied, if there is one.
  TensorView pe;                   ///< [T, H, R], or [T, 1, R] if all heads share it. R is even.
  TensorView out;                  ///< [T, H, D + R]
};

struct RopeConcatOptions {
  bool interleaved = false;  ///< Pair i is elements 2i and 2i + 1, not NeoX's i and i + R / 2.
  std::optional<Config> config = {};
};

/// For q and for k: `out` is `nope`, then `pe` rotated by row `positions[t]` (i32 or i64) of `cos_sin[P, R]`,
/// which holds R / 2 cosines and then R / 2 sines. A position outside the table makes that part zeros.
void rope_concat(const Stream& stream, const TensorView& positions, const TensorView& cos_sin,
                 const RopeHeads& q, const RopeHeads& k, const RopeConcatOptions& options = {});

}  // namespace tilewright
