#include "tilewright/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tilewright/error.h"

namespace tilewright {
namespace {

void check_rank(std::size_t rank) {
  if (rank > Shape::max_rank) {
    throw InputError(fmt::format("a shape has at most {} axes, but this one has {}; merge some of them",
                                 Shape::max_rank, rank));
  }
}

}  // namespace

Shape::Shape(std::initializer_list<std::int64_t> values) : Shape(std::span(values.begin(), values.size())) {}

Shape::Shape(std::span<const std::int64_t> values) : rank_(static_cast<int>(values.size())) {
  check_rank(values.size());
  std::copy(values.begin(), values.end(), values_.begin());
}

void Shape::push_back(std::int64_t value) {
  check_rank(rank_ + 1);
  values_[rank_++] = value;
}

std::int64_t Shape::size() const {
  if (std::find(begin(), end(), 0) != end()) return 0;
  std::int64_t product = 1;
  for (const std::int64_t extent : *this) {
    if (__builtin_mul_overflow(product, extent, &product)) {
      throw InputError(fmt::format("the shape {} has 2^63 or more elements", to_string()));
    }
  }
  return product;
}

std::string Shape::to_string() const {
  return rank_ == 0 ? "scalar" : fmt::format("{}", fmt::join(begin(), end(), "x"));
}

}  // namespace tilewright
