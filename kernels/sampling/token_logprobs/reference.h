#pragma once

#include <cstdint>
#include <vector>

#include "tilewright/reference.h"

namespace tilewright::kernels {

/// The log-softmax of one row of finite logits, at a positive temperature.
class LogprobsReference {
 public:
  static constexpr double frobenius_tolerance = 1e-5;

  LogprobsReference(std::vector<double> logits, double temperature);

  Reference::Element logprob(std::int64_t token) const;
  /// The `k` likeliest tokens in order.
  std::vector<std::int64_t> top(std::int64_t k) const;

 private:
  std::vector<double> logits_;
  double temperature_;
  double peak_;
  double log_total_ = 0;
};

}  // namespace tilewright::kernels
