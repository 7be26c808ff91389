// Attention for prefill and decode, over a paged cache. See docs/attention.md.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/config.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// Request b has the pages `kv_indices[kv_indptr[b]]` up to, but not including,
/// `kv_indices[kv_indptr[b + 1]]`, and skips any that lie outside the pool. Only the device reads them.
struct PagedKv {
  TensorView k;  ///< [slots, KV heads, key size], of q's type or FP8
  TensorView
      v;  ///< [slots, KV heads, value size]. If it is the first columns of `k`, decode fetches them once.
  TensorView kv_indptr;   ///< i32 [batch + 1]
  TensorView kv_indices;  ///< i32 or i64, of any length
  /// i32 [batch]: how many tokens of those pages are in use. Needed unless a page is one slot.
  std::optional<TensorView> kv_lengths = {};
  int page_size = 1;
  float k_scale = 1;                  ///< By which FP8 keys are multiplied.
  std::optional<float> v_scale = {};  ///< By default the same.
};

/// Request b has the rows from `kv_indptr[b]` up to `kv_indptr[b + 1]`.
struct PackedKv {
  TensorView k, v, kv_indptr;
};

struct DecodeAttentionOptions {
  std::optional<float> scale = {};       ///< Of the scores. By default 1 / sqrt(key size).
  float logit_cap = 0;                   ///< If above 0, a scaled score s becomes cap * tanh(s / cap).
  int window = 0;                        ///< If above 0, a query sees so many tokens, with its own.
  std::optional<TensorView> sinks = {};  ///< [heads]: one more score for each, whose value is zero.
  std::optional<TensorView> lse = {};    ///< f32 [queries, heads]: gets the log-sum-exp of the scores.
  int queries = 1;                       ///< Of each request: its last tokens. At most 16.
  bool batch_invariant = false;          ///< A request's bits then do not depend on the others.
  std::optional<Config> config = {};
  /// Promises that no work that may still be running writes `kv_indptr`, `kv_indices` or `kv_lengths`.
  bool constant_tables = false;
};

/// The same, but for `lse`.
struct DecodeAttentionQuantOptions {
  std::optional<float> scale = {};
  float logit_cap = 0;
  int window = 0;
  std::optional<TensorView> sinks = {};
  int queries = 1;
  bool batch_invariant = false;
  std::optional<Config> config = {};
  bool constant_tables = false;
};

/// As for decode.
struct PrefillAttentionOptions {
  std::optional<float> scale = {};
  float logit_cap = 0;
  int window = 0;
  std::optional<TensorView> sinks = {};
  std::optional<TensorView> lse = {};
  bool causal = true;
  bool batch_invariant = false;
  std::optional<Config> config = {};
};

/// Enough for any batch, on any device.
std::int64_t decode_attention_scratch_bytes(std::int64_t heads, std::int64_t value_size);

/// out[queries, heads, value size] from q[queries, heads, key size], both f16 or both bf16, in two launches.
/// `scratch` is a contiguous i8 vector, whose contents do not matter. A request of length 0 gives zeros.
void decode_attention(const Stream& stream, const TensorView& q, const PagedKv& cache, const TensorView& out,
                      const TensorView& scratch, const DecodeAttentionOptions& options = {});

/// The same, with each head of the result in FP8, and its scale in f32 scales[queries, heads].
void decode_attention_quant(const Stream& stream, const TensorView& q, const PagedKv& cache,
                            const TensorView& out, const TensorView& scales, const TensorView& scratch,
                            const DecodeAttentionQuantOptions& options = {});

/// As `decode_attention`, where request b has the rows of q from `qo_indptr[b]` up to `qo_indptr[b + 1]`
/// (i32). They are its last tokens, so their keys and values must be in the cache already.
void prefill_attention(const Stream& stream, const TensorView& q, const TensorView& qo_indptr,
                       const PagedKv& cache, const TensorView& out,
                       const PrefillAttentionOptions& options = {});
void prefill_attention(const Stream& stream, const TensorView& q, const TensorView& qo_indptr,
                       const PackedKv& packed, const TensorView& out,
                       const PrefillAttentionOptions& options = {});

struct AttentionResult {
  TensorView out, lse;
};

struct MergeAttentionOptions {
  std::optional<Config> config = {};
};

/// Attention over two sets of keys together, from that over each. Only one of them may have had the sinks.
void merge_attention(const Stream& stream, const AttentionResult& a, const AttentionResult& b,
                     const AttentionResult& merged, const MergeAttentionOptions& options = {});

}  // namespace tilewright
