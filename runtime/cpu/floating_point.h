#pragma once

#include <cfenv>

namespace tilewright::detail::cpu {

/// For this thread, while it lives. A host may flush subnormals to zero, as PyTorch can and -ffast-math does.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&hosts_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&hosts_); }

 private:
  std::fenv_t hosts_{};
};

}  // namespace tilewright::detail::cpu
