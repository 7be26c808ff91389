// The first launch reads the logits once, and leaves a few numbers for each chunk and each group of a row.
// The second finishes each row. Its k greatest logits all lie in the k groups with the greatest maxima, so
// only those groups are read again.
#pragma once

#include <cstdint>

#include "tilewright/call.h"
#include "tilewright/logprobs.h"

namespace tilewright::kernels {

constexpr int logit_group = 128;

/// f32 matrices with a row for each of the logits'.
struct LogitSummaries {
  TensorView peaks;   ///< For each chunk: its greatest logit,
  TensorView sums;    ///< its sum of exponentials relative to that,
  TensorView nans;    ///< and 1 if it has a NaN.
  TensorView maxima;  ///< For each group: its greatest logit.
};

/// `chunk` is a multiple of the group. The operands are taken to have been checked.
Call bind_summarise_logits(int chunk, int num_warps, bool with_maxima, const TensorView& logits,
                           const TensorView& temperatures, const LogitSummaries& summaries);

/// `top` is k rounded up to a power of two, or 0.
Call bind_finish_logprobs(int top, int num_warps, const TensorView& logits, const TensorView& temperatures,
                          const LogitSummaries& summaries, const TokenRequests& requests,
                          const TokenLogprobs& out);

}  // namespace tilewright::kernels
