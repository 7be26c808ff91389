#pragma once

#include "tuner/workload.h"

namespace tilewright::kernels {

/// The rows of `q` and of the result are [request, head], and those of `k` and `v` are [slot, KV head].
struct AttentionInputs {
  const tuner::HostMatrix *q, *k, *v, *kv_indptr, *kv_indices;
  std::int64_t heads;
  std::int64_t kv_heads;
  double scale;
  double logit_cap;
};

tuner::Reference decode_attention_reference(const AttentionInputs& inputs, const tuner::Sample& sample);

}  // namespace tilewright::kernels
