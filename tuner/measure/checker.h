// Judges one output of a kernel against its reference.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tilewright/reference.h"
#include "tuner/measure/guarded_tensor.h"

namespace tilewright::tuner {

struct Verdict {
  std::string fault;  ///< The first thing found wrong. Empty if there is none.
  double frobenius_error = 0;
  std::int64_t elements_compared = 0;

  bool passed() const { return fault.empty(); }
};

/// Which rows are read back and searched for poison that was left, or padding that was overwritten.
enum class Coverage : std::uint8_t { sampled_rows, all_rows };

/// Up to `count` ascending indices: both ends, and one at random from each of equal stretches between them.
std::vector<std::int64_t> sample_indices(std::int64_t extent, std::int64_t count);

class OutputChecker {
 public:
  /// Computes the reference, on all cores, for about `elements` elements.
  OutputChecker(const Operand& output, std::int64_t elements,
                const std::function<Reference(const Sample&)>& compute_reference);

  /// `tensor` was poisoned before the kernel ran.
  Verdict check(const Stream& stream, const GuardedTensor& tensor, Coverage coverage) const;

 private:
  /// The right value, and the least and greatest that rounding to the output's type can give.
  struct Expected {
    double value = 0;
    double least = 0;
    double greatest = 0;
  };

  void set_expected(const Reference& reference, const Sample& sample, std::size_t first);
  void set_frobenius_limit(double tolerance);
  std::string find_poison(std::span<const std::byte> lines, std::int64_t first_line) const;
  Verdict compare(const std::vector<double>& actual) const;

  bool poison_is_a_value_ = false;  ///< An i8 has no NaN, so an output may rightly hold its -128.
  Operand output_;
  std::vector<std::int64_t> rows_;
  std::vector<std::int64_t> columns_;
  std::vector<Expected> expected_;  ///< Row by row.
  double norm_ = 0;
  double frobenius_limit_ = 0;
};

}  // namespace tilewright::tuner
