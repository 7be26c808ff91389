// A mixture-of-experts layer. See docs/moe.md.
//
// T is the tokens, H their width, E the experts, N an expert's intermediate width, and k the experts of a
// token. Operands may have any strides. Configs are chosen as in kernels.h.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/config.h"
#include "tilewright/device.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// Weights have the activations' type and no scales, or are FP8 or i8 with f32 scales. Scales of two axes,
/// [E, rows], are one for each channel. Those of three, [E, ceil(rows / block_n), ceil(columns / block_k)],
/// are one for each block.
struct MoeWeights {
  TensorView w1;  ///< [E, 2 N, H]: the gate's rows, then those that it multiplies.
  TensorView w2;  ///< [E, H, N]
  std::optional<TensorView> w1_scale = {};
  std::optional<TensorView> w2_scale = {};
  int block_n = 128;
  int block_k = 128;
  std::optional<TensorView> w1_bias = {};  ///< [E, 2 N], of the activations' type. Give both or neither.
  std::optional<TensorView> w2_bias = {};  ///< [E, H]
};

struct MoeRouting {
  TensorView experts;  ///< i32 or i64 [T, k]. One outside 0 to E - 1, such as -1, adds nothing.
  TensorView weights;  ///< f32 [T, k]
};

/// The last is gpt-oss's.
enum class MoeActivation : std::uint8_t { silu, gelu, clamped_swiglu };

struct FusedMoeOptions {
  MoeActivation activation = MoeActivation::silu;
  float routed_scaling = 1;  ///< Multiplies the result.
  std::optional<Config> config = {};
};

/// Enough for any call with these weights, and up to so many tokens.
std::int64_t fused_moe_scratch_bytes(const MoeWeights& weights, std::int64_t tokens, int top_k);

/// out[T, H] = the weighted sum, over each token's experts, of (activation(x gate^T) * (x up^T)) w2^T.
/// `x` and `out` are both f16 or both bf16, and may be the same memory. `scratch` is a contiguous vector of
/// i8, aligned to 16 bytes, whose content does not matter. Puts two to six launches on the stream.
void fused_moe(const Stream& stream, const TensorView& x, const MoeWeights& weights,
               const MoeRouting& routing, const TensorView& out, const TensorView& scratch,
               const FusedMoeOptions& options = {});

}  // namespace tilewright
