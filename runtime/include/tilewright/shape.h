#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace tilewright {

/// Up to `max_rank` extents or strides, held without allocating.
class Shape {
 public:
  static constexpr int max_rank = 5;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> values);
  explicit Shape(std::span<const std::int64_t> values);

  int rank() const { return rank_; }
  /// A negative axis counts from the last.
  std::int64_t operator[](int axis) const { return values_.at(axis < 0 ? axis + rank_ : axis); }
  std::int64_t& operator[](int axis) { return values_.at(axis < 0 ? axis + rank_ : axis); }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + rank_; }
  void push_back(std::int64_t value);
  /// The product of the extents.
  std::int64_t size() const;
  /// "16x32"; "scalar" at rank 0.
  std::string to_string() const;

  bool operator==(const Shape&) const = default;

 private:
  std::array<std::int64_t, max_rank> values_{};
  int rank_ = 0;
};

}  // namespace tilewright
