// Weights of 4 and 8 bits, with activations of 16. See docs/quantized.md.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "tilewright/config.h"
#include "tilewright/device.h"
#include "tilewright/tensor.h"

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
  int group_size = 0;  ///< Needed only if the shapes leave it in doubt, which an error then says.
};

/// Packs one layer for the stream's device. `method` is the checkpoint's `quant_method`, or "gptq_v2".
/// `tensors` lie on the host, under the last part of their names in the checkpoint, such as "qweight".
PackedWeights pack_weights(const Stream& stream, std::string_view method,
                           const std::map<std::string, TensorView>& tensors, const PackOptions& options = {});

struct DequantMatmulOptions {
  std::optional<TensorView> scratch = {};  ///< Needed only if the weights have an `order`.
  std::optional<Config> config = {};
};

/// out[M, N] = x[M, K] times the dequantised weights[N, K] transposed, summed in f32, plus their bias.
void dequant_matmul(const Stream& stream, const TensorView& x, const PackedWeights& weights,
                    const TensorView& out, const DequantMatmulOptions& options = {});
std::int64_t dequant_matmul_scratch_bytes(const PackedWeights& weights, std::int64_t rows);

}  // namespace tilewright
