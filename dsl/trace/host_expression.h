#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace tilewright::detail {

/// Integer arithmetic on a kernel's arguments, which the host repeats at launch to size the grid.
class HostExpression {
 public:
  using Pointer = std::shared_ptr<const HostExpression>;

  static Pointer constant(std::int64_t value);
  static Pointer argument(int slot);
  /// Null if an operand is null, or if the host does not know the `arith` operation named.
  static Pointer binary(std::string_view operation, bool is_32_bit, Pointer left, Pointer right);

  /// What is computed from a number that has wrapped on the device.
  static constexpr std::int64_t overflow = INT64_MAX;
  /// The result itself may be too large for its type, so that it can be reported.
  std::int64_t evaluate(std::span<const std::uint64_t> slots) const;

 private:
  using Function = std::int64_t (*)(std::int64_t, std::int64_t);
  std::int64_t constant_ = 0;
  int slot_ = -1;
  int size_ = 1;
  bool is_32_bit_product_ = false;
  Function function_ = nullptr;
  Pointer left_, right_;
};

}  // namespace tilewright::detail
