// The steps of a forward pass that lie between its matmuls and attention. See docs/layers.md.
#pragma once

#include <optional>

#include "tilewright/config.h"
#include "tilewright/moe.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// As `group_quant` writes them. The scales' width gives the size of a group.
struct QuantisedRows {
  TensorView q;       ///< [M, N], FP8 or i8
  TensorView scales;  ///< f32 [M, groups]
};

struct RmsNormOptions {
  std::optional<TensorView> residual = {};
  float eps = 1e-6F;
  float weight_offset = 0;       ///< Is added to the weight. Gemma's is 1.
  bool constant_tables = false;  ///< Promises that no work that may still be running writes the weight.
  std::optional<Config> config = {};
};

/// sum[M, N] = x + residual, and out = sum / sqrt(its mean square + eps) * weight[N].
void add_rms_norm(const Stream& stream, const TensorView& x, const TensorView& weight, const TensorView& out,
                  const TensorView& sum, const RmsNormOptions& options = {});
void add_rms_norm_quant(const Stream& stream, const TensorView& x, const TensorView& weight,
                        const QuantisedRows& out, const TensorView& sum, const RmsNormOptions& options = {});

struct GatedActivationOptions {
  MoeActivation activation = MoeActivation::silu;
  std::optional<Config> config = {};
};

/// out[M, N] = activation(gate) * up, as in `fused_moe`.
void gated_activation(const Stream& stream, const TensorView& gate, const TensorView& up,
                      const TensorView& out, const GatedActivationOptions& options = {});
void gated_activation_quant(const Stream& stream, const TensorView& gate, const TensorView& up,
                            const QuantisedRows& out, const GatedActivationOptions& options = {});

struct NewTokens {
  TensorView q, k, v;    ///< [M, heads, size], and twice [M, KV heads, size]
  TensorView positions;  ///< [M]: rows of `cos_sin`. One outside it gives NaN.
  TensorView slots;      ///< [M]: rows of the cache. One outside it, such as -1, is not written.
};

struct RopeCacheOptions {
  std::optional<TensorView> q_weight = {};  ///< [size]: of an RMSNorm of each head, before it is rotated.
  std::optional<TensorView> k_weight = {};
  float eps = 1e-6F;
  float k_scale = 1;                  ///< By which an FP8 cache's keys are divided.
  std::optional<float> v_scale = {};  ///< By default the same.
  bool constant_tables = false;       ///< Likewise of the weights, `cos_sin`, the positions and the slots.
  std::optional<Config> config = {};
};

/// Rotates q into `out` and k into its cache, and copies v into its own. `cos_sin[P, R]` is as for
/// `rope_concat`, and turns the first R elements of a head, in NeoX's pairs.
void rope_cache(const Stream& stream, const NewTokens& tokens, const TensorView& cos_sin,
                const TensorView& k_cache, const TensorView& v_cache, const TensorView& out,
                const RopeCacheOptions& options = {});

struct RouteExpertsOptions {
  bool sigmoid = false;                 ///< In place of a softmax.
  std::optional<TensorView> bias = {};  ///< f32 [E]: is added to the scores only for choosing.
  int groups = 1;                       ///< The experts form so many, of which the best
  int top_groups = 1;                   ///< so many are chosen from.
  bool renormalize = true;              ///< A token's weights add up to 1,
  float scale = 1;                      ///< and are then multiplied by this.
  std::optional<Config> config = {};
};

/// From logits[M, E], each token's best experts[M, k] (i32) and their weights[M, k] (f32).
void route_experts(const Stream& stream, const TensorView& logits, const TensorView& experts,
                   const TensorView& weights, const RouteExpertsOptions& options = {});

struct BatchedMatmulOptions {
  std::optional<Config> config = {};
};

/// out[M, heads, N]: each head of x[M, heads, K] times its own of w[heads, N, K].
void batched_matmul(const Stream& stream, const TensorView& x, const TensorView& w, const TensorView& out,
                    const BatchedMatmulOptions& options = {});

/// Each is [M], and judges the whole distribution, after the temperature. Equal tokens stay or go together.
struct SampleTokensOptions {
  std::optional<TensorView> top_k = {};  ///< i32: a token needs fewer likelier ones. Under 1 keeps all.
  std::optional<TensorView> top_p = {};  ///< f32: those must have less of the probability.
  std::optional<TensorView> min_p = {};  ///< f32: it needs this share of the likeliest one's.
  std::optional<Config> config = {};
};

/// Draws tokens[M] from logits[M, V]. A row's depends only on its own operands, so give new seeds (i64) at
/// each step. A temperature of 0 or a top_k of 1 takes the first of the likeliest. NaN counts as minus
/// infinity.
void sample_tokens(const Stream& stream, const TensorView& logits, const TensorView& temperatures,
                   const TensorView& seeds, const TensorView& tokens,
                   const SampleTokensOptions& options = {});

}  // namespace tilewright
