#pragma once

#include "dsl/operation/traits.h"
#include "kernels/attention/shape.h"

namespace tilewright::kernels {

/// These keep every place in the line of tokens within 32 bits.
constexpr std::int64_t max_attention_batch = 1 << 20;
constexpr std::int64_t max_attention_tokens = (1 << 30) - 1;

AttentionOperands check_decode_attention(const TensorView& q, const PagedKv& cache, const TensorView& out,
                                         const TensorView& scratch, const DecodeAttentionOptions& options);
Traits traits_of(const AttentionOperands& operands);

}  // namespace tilewright::kernels
