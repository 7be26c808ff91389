// One warp's share of a matrix instruction: 16 rows, which mma.sync and wgmma lay out alike.
#pragma once

#include <bit>
#include <span>

#include "tests/simulator/ptx/decoder.h"

namespace tilewright::simulator::ptx {

constexpr int product_rows = 16;
constexpr int max_product_depth = 32;

/// The type of a factor's elements, all of which a float holds exactly.
class Element {
 public:
  explicit Element(Decoder& decoder);

  int bytes() const { return bytes_; }
  bool is_float() const { return is_float_; }
  /// Of the element in the low bits.
  float value(std::uint32_t bits) const {
    return table_ != nullptr ? table_[bits & mask_] : std::bit_cast<float>(bits & mask_);
  }

 private:
  int bytes_;
  bool is_float_;
  const float* table_ = nullptr;
  std::uint32_t mask_;
};

struct Product {
  /// Takes the shape and the types of the sums and of both factors.
  Product(Decoder& decoder, int rows);

  /// By row, each `depth` long.
  using Left = std::array<float, product_rows * max_product_depth>;
  Left left_from_registers(Warp& warp, std::span<const Register> registers) const;
  /// `right` has `depth` rows of `columns`. With no `addends`, the sums start from zero.
  void multiply(Warp& warp, const Left& left, const float* right, std::span<const Register> addends,
                std::span<const Register> sums, float scale = 1) const;

  int columns = 0;
  int depth = 0;
  Type sum_type;
  Element left_type;
  Element right_type;
  bool saturates;
};

}  // namespace tilewright::simulator::ptx
