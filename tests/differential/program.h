// A random program with its memory, ready to run on any device.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "tests/differential/plan.h"

namespace tilewright::testing::differential {

using Memory = std::vector<std::byte>;

class Program {
 public:
  explicit Program(std::uint64_t seed);

  /// For compiling: it refers to no memory that outlives this call.
  Call call() const;
  /// All arrays, and the guard bytes between them, after a run.
  Memory run(const Stream& stream) const;
  /// Empty if the two agree in every bit but the sign of a zero, which depends on the order of a sum.
  std::string difference(const Memory& actual, const Memory& expected) const;
  /// The launch options and the arguments.
  std::string describe() const;

 private:
  Call bind(const Tensor& memory) const;
  void fill(std::size_t index);

  std::uint64_t seed_;
  Plan plan_;
  /// The arrays share one allocation, so that a run on a GPU waits for only one copy each way.
  Memory initial_;
  std::vector<std::size_t> offsets_;
  std::function<Call(const std::vector<ViewArgument>&)> bind_;
};

}  // namespace tilewright::testing::differential
