// The first launch reads the logits once, and leaves a few numbers for each chunk and each group of a row.
// The second finishes each row. Its k greatest logits all lie in the k groups with the greatest maxima, so
// only those groups are read again.
#pragma once

#include "tilewright/operands.h"

namespace tilewright::kernels {

constexpr int logit_group = 128;

/// Values of k share a variant: 0, or a power of two from 8.
int rounded_top(const Sizes& sizes);
Calls bind_token_logprobs(const Operands& in, const Knobs& knobs);

}  // namespace tilewright::kernels
