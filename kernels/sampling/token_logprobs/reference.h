#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "tilewright/reference.h"

namespace tilewright::kernels {

/// The log-softmax of one row of finite logits, at a positive temperature.
class LogprobsReference {
 public:
  static constexpr double frobenius_tolerance = 1e-5;

  LogprobsReference(std::vector<double> logits, double temperature)
      : logits_(std::move(logits)), temperature_(temperature), peak_(std::ranges::max(logits_)) {
    double total = 0;
    for (const double logit : logits_) total += std::exp((logit - peak_) / temperature_);
    log_total_ = std::log(total);
  }

  /// The relative error of the f32 sum is an absolute one in its logarithm.
  Reference::Element logprob(std::int64_t token) const {
    const double value = (logits_.at(token) - peak_) / temperature_ - log_total_;
    return {value, 2e-5 + std::abs(value) * 0x1p-21};
  }

  /// The `k` likeliest tokens in order.
  std::vector<std::int64_t> top(std::int64_t k) const {
    std::vector<std::int64_t> tokens(logits_.size());
    std::iota(tokens.begin(), tokens.end(), 0);
    std::ranges::partial_sort(tokens, tokens.begin() + k, {},
                              [&](std::int64_t token) { return std::pair(-logits_[token], token); });
    tokens.resize(k);
    return tokens;
  }

 private:
  std::vector<double> logits_;
  double temperature_;
  double peak_;
  double log_total_ = 0;
};

}  // namespace tilewright::kernels
