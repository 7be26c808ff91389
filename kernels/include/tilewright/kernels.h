// The kernel library. See docs/kernels.md.
//
// Each function checks its operands, picks a config and puts one launch on the stream, unless it says
// otherwise. Operands may have any strides and alignment, and any extents from 0 to 2^31 - 1. Where a shape
// is written [M, ...], M may be several leading dimensions, or none, so long as one stride steps through them
// all.
//
// With no `config` the knobs come from the config file for the shape and device, or else from a cost model.
// A `config` may be partial: the cost model supplies the rest, and no file is read.
#pragma once

#include <optional>

#include "tilewright/config.h"
#include "tilewright/device.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// The FP8 with four exponent bits that suits the device: e4m3fnuz on gfx942, else e4m3fn. The other gives
/// the same results, more slowly.
DType fp8_format(const DeviceProperties& device);

/// Converts e4m3fn `weights` and their f32 `scales` to e4m3fnuz, keeping every product of the two: the
/// bytes stay, but for minus zero and NaN, and the scales double. Each output has its input's shape, and may
/// be the very same memory. Puts two launches on the stream.
void convert_to_fnuz(const Stream& stream, const TensorView& weights, const TensorView& scales,
                     const TensorView& out_weights, const TensorView& out_scales);

struct BlockFp8MatmulOptions {
  int block_n = 128;  ///< The rows of `b` that share a scale.
  int block_k = 128;  ///< The columns of `a` or `b` that share a scale.
  std::optional<Config> config = {};
  /// A row's bits do not depend on M, or on the other rows. Small batches of a long K are slower.
  bool batch_invariant = false;
  /// As `LaunchOptions::dependent_launch`.
  bool dependent_launch = false;
  /// Promises that no earlier work that may still be running writes `b`, so a dependent launch fetches it
  /// at once.
  bool constant_weights = false;
};

/// out[M, N] = a[M, K] times b[N, K] transposed, each element multiplied by its block's scale.
/// `a` and `b` are FP8, both `fnuz` or neither; a_scale[M, ceil(K / block_k)] and
/// b_scale[ceil(N / block_n), ceil(K / block_k)] are f32; `out` is f16, bf16 or f32.
void block_fp8_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                      const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                      const BlockFp8MatmulOptions& options = {});

/// Room for `group_quant`'s results. What it holds after a call is unspecified.
struct QuantScratch {
  TensorView q;
  TensorView scales;
};

/// `group_quant` of x[M, K] by `block_k`, then `block_fp8_matmul`, with the same bits as the two give. Small
/// batches take one launch, and others two.
void block_fp8_linear(const Stream& stream, const TensorView& x, const TensorView& b,
                      const TensorView& b_scale, const TensorView& out, const QuantScratch& scratch,
                      const BlockFp8MatmulOptions& options = {});

using BlockInt8MatmulOptions = BlockFp8MatmulOptions;

/// `block_fp8_matmul` for an `a` and a `b` of i8.
void block_int8_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                       const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                       const BlockInt8MatmulOptions& options = {});

struct Int8ScaledMatmulOptions {
  std::optional<TensorView> bias = {};  ///< [N], of the output's type.
  std::optional<Config> config = {};
};

/// out[m, n] = (a[M, K] times b[N, K] transposed, summed in i32) * a_scale[m] * b_scale[n] + bias[n].
/// `a` and `b` are i8, and K is at most 131,071. The scales are f32 vectors or columns. `out` is f16, bf16 or
/// f32.
void int8_scaled_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                        const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                        const Int8ScaledMatmulOptions& options = {});

using Fp8ScaledMatmulOptions = Int8ScaledMatmulOptions;

/// The same for an `a` and a `b` of FP8, both `fnuz` or neither, summed in f32. Either scale may have just
/// one element, for the whole tensor.
void fp8_scaled_matmul(const Stream& stream, const TensorView& a, const TensorView& b,
                       const TensorView& a_scale, const TensorView& b_scale, const TensorView& out,
                       const Fp8ScaledMatmulOptions& options = {});

struct RouterGemmOptions {
  /// Adds the parts of K to `out`, which must be f32 and zeroed, in an order that differs between runs.
  bool atomic = false;
  std::optional<Config> config = {};
  bool dependent_launch = false;  ///< As for `block_fp8_matmul`.
  bool constant_weights = false;
};

/// out[M, N] = x[M, K] times weight[N, K] transposed, summed in f32: a matmul for a small output and a long
/// K. `x` and `weight` are both f16 or both bf16; `out` is f32, f16 or bf16.
void router_gemm(const Stream& stream, const TensorView& x, const TensorView& weight, const TensorView& out,
                 const RouterGemmOptions& options = {});

struct MatmulOptions {
  std::optional<Config> config = {};
  // As in `BlockFp8MatmulOptions`.
  bool dependent_launch = false;
  bool constant_weights = false;
};

/// out[M, N] = a[M, K] times b[K, N], summed in f32. `a` and `b` are both f16 or both bf16; `out` is f16,
/// bf16 or f32. For a weight stored as [N, K], pass `weight.t()`.
void matmul(const Stream& stream, const TensorView& a, const TensorView& b, const TensorView& out,
            const MatmulOptions& options = {});

struct GroupQuantOptions {
  int group_size = 128;  ///< Must divide K.
  std::optional<Config> config = {};
  bool power_of_two = false;  ///< Rounds each scale up to one, as is always done for e8m0 scales.
};

/// Quantises each run of `group_size` columns of x[M, K] (f16, bf16 or f32) into q[M, K] (FP8 or
/// i8), and writes scales[M, K / group_size] (f32), so that x is about q times its scale.
void group_quant(const Stream& stream, const TensorView& x, const TensorView& q, const TensorView& scales,
                 const GroupQuantOptions& options = {});

struct TokenQuantOptions {
  std::optional<Config> config = {};
};

/// Quantises each row of x[M, K] (f16, bf16 or f32) into q[M, K] (i8 or FP8), and writes scales[M, 1] (f32).
void token_quant(const Stream& stream, const TensorView& x, const TensorView& q, const TensorView& scales,
                 const TokenQuantOptions& options = {});

struct TensorQuantOptions {
  std::optional<TensorView> static_scale = {};  ///< One f32, in place of the scale that a first launch finds.
  std::optional<Config> config = {};
};
constexpr std::int64_t tensor_quant_scratch_bytes = 1024;

/// Quantises all of x[M, K] (f16, bf16 or f32) into q[M, K] (FP8), and writes scale[1] (f32).
void tensor_quant(const Stream& stream, const TensorView& x, const TensorView& q, const TensorView& scale,
                  const TensorView& scratch, const TensorQuantOptions& options = {});

}  // namespace tilewright
