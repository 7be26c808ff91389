#include "kernels/sampling/token_logprobs/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilewright::kernels {

LogprobsReference::LogprobsReference(std::vector<double> logits, double temperature)
    : logits_(std::move(logits)), temperature_(temperature), peak_(std::ranges::max(logits_)) {
  double total = 0;
  for (const double logit : logits_) total += std::exp((logit - peak_) / temperature_);
  log_total_ = std::log(total);
}

/// The relative error of the f32 sum is an absolute one in its logarithm.
Reference::Element LogprobsReference::logprob(std::int64_t token) const {
  const double value = (logits_.at(token) - peak_) / temperature_ - log_total_;
  return {value, 2e-5 + std::abs(value) * 0x1p-21};
}

std::vector<std::int64_t> LogprobsReference::top(std::int64_t k) const {
  std::vector<std::int64_t> tokens(logits_.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::partial_sort(tokens, tokens.begin() + k, {},
                            [&](std::int64_t token) { return std::pair(-logits_[token], token); });
  tokens.resize(k);
  return tokens;
}

}  // namespace tilewright::kernels
