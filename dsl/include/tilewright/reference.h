// What an operation's reference is asked, and what it answers. An array counts as a matrix: its last axis
// gives the columns, and all the others together the rows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tilewright {

/// Every one of these rows with every one of these columns.
struct Sample {
  std::span<const std::int64_t> rows;
  std::span<const std::int64_t> columns;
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
