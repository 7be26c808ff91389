// Weights of 4 and 8 bits, with activations of 16. See docs/quantized.md.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "tilewright/moe.h"

namespace tilewright {

enum class WeightFormat : std::uint8_t { int4, int8, mxfp4, nvfp4, fp8 };
std::string_view name_of(WeightFormat format);

/// A linear layer as `dequant_matmul` reads it. The layout may change in any release, so do not store it.
struct PackedWeights {
  WeightFormat format;
  int group_size;  ///< 0 if there are no `group_scales`.
  Tensor codes;
  Tensor channel_scales;
  std::optional<Tensor> group_scales = {};
  std::optional<Tensor> zeros = {};
  std::optional<Tensor> order = {};  ///< The column of x that each column of `codes` multiplies.
  std::optional<Tensor> bias = {};
  int columns = 0;  ///< K.
};

struct PackOptions {
  DType dtype = bf16;  ///< Of the activations: bf16 or f16.
  // These are needed only if the shapes leave them in doubt, which an error then says.
  int group_size = 0;
  int block_n = 0;  ///< The channels that share a scale.
};

/// They lie on the host, under the last part of their names in the checkpoint, such as "qweight".
using CheckpointTensors = std::map<std::string, TensorView>;

/// Packs one layer for the stream's device. `method` is the checkpoint's `quant_method`, or "gptq_v2".
PackedWeights pack_weights(const Stream& stream, std::string_view method, const CheckpointTensors& tensors,
                           const PackOptions& options = {});

struct DequantMatmulOptions {
  std::optional<TensorView> scratch = {};  ///< Needed only if the weights have an `order`.
  std::optional<Config> config = {};
  // As in `BlockFp8MatmulOptions`.
  bool dependent_launch = false;
  bool constant_weights = false;
};

/// out[M, N] = x[M, K] times the dequantised weights[N, K] transposed, summed in f32, plus their bias.
void dequant_matmul(const Stream& stream, const TensorView& x, const PackedWeights& weights,
                    const TensorView& out, const DequantMatmulOptions& options = {});
std::int64_t dequant_matmul_scratch_bytes(const PackedWeights& weights, std::int64_t rows);

struct PackedExperts {
  PackedWeights w1, w2;
};

/// The same for tensors that are stacked, with an axis of experts in front. `w1` has the gate's rows and then
/// the others, but in gpt-oss's method, "mxfp4", where they alternate.
PackedExperts pack_experts(const Stream& stream, std::string_view method, const CheckpointTensors& w1,
                           const CheckpointTensors& w2, const PackOptions& options = {});

/// `fused_moe` with such weights.
void dequant_moe(const Stream& stream, const TensorView& x, const PackedExperts& weights,
                 const MoeRouting& routing, const TensorView& out, const TensorView& scratch,
                 const FusedMoeOptions& options = {});
std::int64_t dequant_moe_scratch_bytes(const PackedExperts& weights, std::int64_t tokens, int top_k);

}  // namespace tilewright
