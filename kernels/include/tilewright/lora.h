// Many LoRA adapters in one batch. See docs/lora.md.
//
// T is the tokens, R the greatest rank, r an adapter's own, and S the slices: 1 to 3 projections that share
// an input, such as q, k and v. Operands are all f16 or all bf16, with any strides. Configs are chosen as in
// kernels.h.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "tilewright/config.h"
#include "tilewright/device.h"
#include "tilewright/tensor.h"

namespace tilewright {

constexpr int max_lora_rank = 256;

/// SGLang's batch info, in device memory. Segment s is the rows that `permutation` lists from `seg_indptr[s]`
/// up to `seg_indptr[s + 1]`, and they use the adapter in slot `weight_indices[s]`. No row is listed twice.
struct LoraBatchView {
  TensorView permutation;     ///< i32 [T]
  TensorView seg_indptr;      ///< i32 [most segments + 1]
  TensorView weight_indices;  ///< i32 [most segments]
  TensorView segment_count;   ///< i32 [1]; or [0], if every segment is in use.
  TensorView lora_ranks;      ///< i32 [slots]
  TensorView scalings;        ///< f32 [slots]
  int chunk_size = 16;        ///< No segment is longer. SGLang's `max_len`.
  /// If the host knows them: the rows and the rank that operands must have room for. Launches check that.
  std::int64_t tokens = 0;
  int max_rank = 0;
};

struct LoraOptions {
  std::optional<Config> config = {};
  /// A row's bits then do not depend on the rest of the batch. One config serves every batch, which is
  /// slower.
  bool batch_invariant = false;
};

/// For each row: out[T, S * R] = x[T, K] times its adapter's matrix in weights[slots, S * R, K], transposed.
/// Only the first S * r columns are written.
void lora_shrink(const Stream& stream, const TensorView& x, const TensorView& weights,
                 const LoraBatchView& batch, int slices, const TensorView& out,
                 const LoraOptions& options = {});

/// For each row and each slice i: multiplies columns i * r to (i + 1) * r of x[T, S * R] by that slice's rows
/// of weights[slots, N, R], transposed, scales the product and adds it to out[T, N]. `slice_offsets` are the
/// S + 1 edges of the slices, from 0 to N.
void lora_expand(const Stream& stream, const TensorView& x, const TensorView& weights,
                 const LoraBatchView& batch, std::span<const std::int64_t> slice_offsets,
                 const TensorView& out, const LoraOptions& options = {});
inline void lora_expand(const Stream& stream, const TensorView& x, const TensorView& weights,
                        const LoraBatchView& batch, std::initializer_list<std::int64_t> slice_offsets,
                        const TensorView& out, const LoraOptions& options = {}) {
  lora_expand(stream, x, weights, batch, std::span(slice_offsets), out, options);
}

/// For a request that uses only the base model.
constexpr int no_lora_slot = -1;

struct LoraRequest {
  int slot = no_lora_slot;
  std::int64_t tokens = 1;
};

struct LoraSlot {
  int rank = 0;
  float scaling = 1;  ///< Alpha over rank.
};

/// Batch info that the caller has made, on the host.
struct LoraSegments {
  std::vector<std::int32_t> permutation;
  std::vector<std::int32_t> seg_indptr;
  std::vector<std::int32_t> weight_indices;
};

struct LoraBatchLimits {
  std::int64_t max_tokens = 0;
  int slots = 0;
  int max_rank = 0;
  int chunk_size = 0;    ///< 1 to 128. Left at 0, it is chosen for `max_tokens`.
  int max_segments = 0;  ///< Left at 0, it is the most that a list of requests can need.
};

/// Owns batch info at addresses that never change, so that one captured graph serves every batch.
class LoraBatch {
 public:
  /// Starts with no tokens.
  LoraBatch(const Stream& stream, const LoraBatchLimits& limits);
  LoraBatch(LoraBatch&&) = default;
  LoraBatch& operator=(LoraBatch&&) = default;
  ~LoraBatch() = default;

  /// The requests' tokens are the rows of x, in order. An update comes after the work already on `stream`,
  /// and waits for it. One that is refused changes nothing.
  void update(const Stream& stream, std::span<const LoraRequest> requests, std::span<const LoraSlot> slots);
  void update(const Stream& stream, const LoraSegments& segments, std::span<const LoraSlot> slots);

  /// With the chunk size and the segments filled in.
  const LoraBatchLimits& limits() const { return limits_; }
  LoraBatchView view() const;

 private:
  LoraBatchLimits limits_;
  Tensor storage_;
  std::int64_t tokens_ = 0;
};

}  // namespace tilewright
