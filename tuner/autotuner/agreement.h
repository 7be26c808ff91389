// Whether two launches computed the same, give or take rounding, where there is no reference to say more.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "tilewright/tensor.h"

namespace tilewright::tuner {

/// A tensor's elements in row-major order, with no gaps.
struct Elements {
  DType dtype = f32;
  Shape shape;
  std::vector<std::byte> bytes;

  double operator[](std::int64_t index) const {
    return load_element(dtype, &bytes[index * size_in_bytes(dtype)]);
  }
};

/// How a tensor's elements come about, where that makes right configs differ by more.
struct Arithmetic {
  bool is_atomic = false;  ///< So a sum is rounded to the tensor's type after each term.
  bool quantises = false;  ///< The kernel converts floats to integers.
};

/// What one launch left in a tensor, which others are held against.
///
/// Two floats agree if they are neighbours in their type, or within `tolerance` of the element's size plus
/// its scale. The scale allows for sums that nearly cancel: it is the size that is usual in the element's row
/// and column, leaving masks out. A large base would hide a mistake in what is added to it, so the same must
/// hold, give or take a few ulps, for the change to the earlier content and for the variation about a common
/// offset. Integers must be equal, but for rare single steps in quantised i8.
class Expectation {
 public:
  /// `unwritten` marks the elements that the launch left alone, and may be empty. `before` is the earlier
  /// content of a tensor that is updated in place, and must outlive this.
  Expectation(Elements wanted, std::vector<bool> unwritten, const Elements* before, double tolerance,
              Arithmetic arithmetic = {});

  const Elements& wanted() const { return wanted_; }
  bool is_unwritten(std::int64_t index) const { return !unwritten_.empty() && unwritten_[index]; }
  std::optional<std::int64_t> first_difference(const Elements& actual);

 private:
  /// `doubtful` may be rounding in a few elements, but not in many.
  enum class Verdict : std::uint8_t { agrees, doubtful, differs };

  Verdict judge_integer(std::int64_t index, double got) const;
  /// `shift` is the error that all elements share.
  Verdict judge_float(std::int64_t index, double got, double shift);
  bool lacks_much_of_change(const Elements& actual) const;
  double scale_at(std::int64_t index);
  /// What a sum of that size can be off by in f32.
  double noise_at(std::int64_t index);

  Elements wanted_;
  std::vector<bool> unwritten_;
  const Elements* before_;
  double tolerance_;
  Arithmetic arithmetic_;
  std::optional<double> offset_;
  // Made when first needed.
  std::vector<float> scales_;
  std::vector<float> scales_of_changes_;
  std::vector<float> scales_of_variations_;
};

}  // namespace tilewright::tuner
