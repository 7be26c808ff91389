#pragma once

#include "tilewright/call.h"

namespace tilewright::kernels {

/// The queries or the keys, as [T, H, ..]. The output is in two views, so that no barrier parts their stores.
struct RopeSide {
  TensorView nope, pe, nope_out, pe_out;
};

/// A program takes `rows` heads, of one token or of several. The operands are taken to have been checked.
Call bind_rope_concat(int rows, int num_warps, bool interleaved, const TensorView& positions,
                      const TensorView& cos_sin, const RopeSide& q, const RopeSide& k);

}  // namespace tilewright::kernels
