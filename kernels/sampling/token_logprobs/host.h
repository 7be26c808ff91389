#pragma once

#include <array>

#include "dsl/operation/traits.h"
#include "kernels/sampling/token_logprobs/shape.h"
#include "tilewright/call.h"
#include "tilewright/logprobs.h"

namespace tilewright::kernels {

/// Operands whose types and shapes agree.
struct LogprobsOperands {
  TensorView logits, temperatures;
  TokenRequests requests;
  TokenLogprobs out;
  TensorView scratch;
  LogprobsShape shape;

  static LogprobsOperands check(const TensorView& logits, const TensorView& temperatures,
                                const TokenRequests& requests, const TokenLogprobs& out,
                                const TensorView& scratch);
  Traits traits() const { return {{Trait{"top-k", out.top_ids.shape()[1]}}}; }
  std::array<Call, 2> bind(const LogprobsKnobs& knobs) const;
};

}  // namespace tilewright::kernels
