#pragma once

#include "tilewright/tensor.h"

namespace tilewright::detail {

/// The bytes that a tensor reaches.
struct Footprint {
  std::int64_t begin;
  std::int64_t size;

  bool meets(const Footprint& other) const {
    return begin < other.begin + other.size && other.begin < begin + size;
  }
};

/// Axes whose stride is a multiple of `period` bytes are left out: they move nothing, modulo the period.
Footprint footprint(const TensorView& tensor, std::int64_t period = 0);
/// False only if no byte belongs to both. Separate column ranges of one matrix are told apart.
bool may_overlap(const TensorView& first, const TensorView& second);
/// Whether two of its elements have one address. With over two axes, whether they fail to nest.
bool may_overlap_itself(const TensorView& tensor);

}  // namespace tilewright::detail
