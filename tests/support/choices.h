#pragma once

#include <cstdint>
#include <initializer_list>

#include "tilewright/reference.h"

namespace tilewright::testing {

/// Seeded decisions that are the same with every standard library.
class Choices {
 public:
  explicit Choices(std::uint64_t seed) : random_(seed) {}

  int below(std::int64_t count) { return static_cast<int>(random_.next() % count); }
  /// Both ends included.
  int between(std::int64_t low, std::int64_t high) { return static_cast<int>(low) + below(high - low + 1); }
  bool percent(int chance) { return below(100) < chance; }
  template <typename T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

 private:
  Random random_;
};

}  // namespace tilewright::testing
