// Attention for one new token of each request, over a paged cache. See docs/attention.md.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/config.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// Request b attends to the slots `kv_indices[kv_indptr[b]]` up to, but not including,
/// `kv_indices[kv_indptr[b + 1]]`, skipping any that lie outside the pool. Only the device reads them.
struct PagedKv {
  TensorView k;  ///< [slots, KV heads, key size]
  TensorView v;  ///< [slots, KV heads, value size]. If it is the first columns of `k`, they are fetched once.
  TensorView kv_indptr;   ///< i32 [batch + 1]
  TensorView kv_indices;  ///< i32 or i64, of any length
};

struct DecodeAttentionOptions {
  std::optional<float> scale = {};  ///< Of the scores. By default 1 / sqrt(key size).
  float logit_cap = 0;              ///< If above 0, a scaled score s becomes cap * tanh(s / cap).
  std::optional<Config> config = {};
};

/// Enough for any batch, on any device.
std::int64_t decode_attention_scratch_bytes(std::int64_t heads, std::int64_t value_size);

/// out[batch, heads, value size] from q[batch, heads, key size], all f16 or all bf16, in two launches.
/// `scratch` is a contiguous i8 vector, whose contents do not matter. A request of length 0 gives zeros.
void decode_attention(const Stream& stream, const TensorView& q, const PagedKv& cache, const TensorView& out,
                      const TensorView& scratch, const DecodeAttentionOptions& options = {});

}  // namespace tilewright
