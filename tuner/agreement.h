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

/// What one launch left in a tensor, which others are held against.
///
/// Two floats agree if they are neighbours in their type, or within `tolerance` of the element's size plus
/// its scale. The scale allows for sums that nearly cancel: it is the size that is usual in the element's row
/// and column, leaving masks out. Integers must be equal.
class Expectation {
 public:
  /// `unwritten` marks the elements that the launch left alone, and may be empty. With `before`, which must
  /// outlive this, what the launch added must agree too: a large earlier content would otherwise hide it.
  Expectation(Elements wanted, std::vector<bool> unwritten, const Elements* before, double tolerance)
      : wanted_(std::move(wanted)),
        unwritten_(std::move(unwritten)),
        before_(before),
        tolerance_(tolerance) {}

  const Elements& wanted() const { return wanted_; }
  bool is_unwritten(std::int64_t index) const { return !unwritten_.empty() && unwritten_[index]; }
  std::optional<std::int64_t> first_difference(const Elements& actual);

 private:
  bool agrees(std::int64_t index, double got);

  Elements wanted_;
  std::vector<bool> unwritten_;
  const Elements* before_;
  double tolerance_;
  // Made when first needed.
  std::vector<float> scales_;
  std::vector<float> scales_of_changes_;
};

}  // namespace tilewright::tuner
