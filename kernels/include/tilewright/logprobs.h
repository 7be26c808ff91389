// Log-probabilities after the last layer. See docs/kernels.md.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/config.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// Row m asks for the tokens `ids[indptr[m]]` up to, but without, `ids[indptr[m + 1]]`.
struct TokenRequests {
  TensorView indptr;  ///< i32 [M + 1]. It may be empty if `ids` is.
  TensorView ids;     ///< i32 [n]. One outside the vocabulary gets minus infinity.
};

struct TokenLogprobs {
  TensorView requested;     ///< f32 [n]
  TensorView top_logprobs;  ///< f32 [M, k], for k from 0 to 64: the greatest first.
  TensorView top_ids;       ///< i32 [M, k]. Of equal logits the lowest id comes first.
  TensorView had_nan;       ///< i32 [M]: 1 if the row has a NaN, else 0.
};

struct TokenLogprobsOptions {
  std::optional<Config> config = {};
};

/// Enough for any call that is no larger, with any config.
std::int64_t token_logprobs_scratch_bytes(std::int64_t rows, std::int64_t vocabulary);

/// Parts of the log-softmax of each row of `logits[M, V]` divided by its one of `temperatures[M]`, in two
/// launches. A NaN logit counts as -1e5, and a temperature under 1e-6 as 1. `scratch` is a vector of i8,
/// aligned to 16 bytes.
void token_logprobs(const Stream& stream, const TensorView& logits, const TensorView& temperatures,
                    const TokenRequests& requests, const TokenLogprobs& out, const TensorView& scratch,
                    const TokenLogprobsOptions& options = {});

}  // namespace tilewright
