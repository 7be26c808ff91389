// An operation's test inputs, what its reference is asked, and what it answers. An array counts as a matrix:
// its last axis gives the columns, and all the others together the rows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tilewright/device.h"

namespace tilewright {

/// Magnitudes are uniform between the two limits. `smallest` is above 0, since zeros hide mistakes.
struct RandomValues {
  double smallest = 0;
  double largest = 0;
  bool is_signed = true;

  bool operator==(const RandomValues&) const = default;
};

/// SplitMix64: several times as fast as the standard engines, and the same sequence everywhere.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

 private:
  std::uint64_t state_;
};

/// Every one of these rows with every one of these columns.
struct Sample {
  std::span<const std::int64_t> rows;
  std::span<const std::int64_t> columns;
  DeviceKind device = DeviceKind::cpu;  ///< Whose result is judged.
};

/// What an output should hold before it is rounded to its type.
struct Reference {
  struct Element {
    double value = 0;
    double tolerance = 0;  ///< How far the kernel's arithmetic may stray from `value`.
  };
  std::vector<Element> elements;   ///< Row by row.
  double frobenius_tolerance = 0;  ///< The same for all elements together, relative to their norm.
};

}  // namespace tilewright
