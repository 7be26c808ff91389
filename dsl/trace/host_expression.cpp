#include "dsl/trace/host_expression.h"

#include <algorithm>
#include <limits>
#include <map>

namespace tilewright::detail {
namespace {

using Int = std::int64_t;

/// Past this many nodes the expression is left to the device.
constexpr int max_size = 256;

Int saturate(__int128 value) {
  constexpr Int limit = std::numeric_limits<Int>::max();
  return static_cast<Int>(std::clamp<__int128>(value, -limit, limit));
}

Int divide(Int a, Int b) { return b == 0 ? 0 : b == -1 ? saturate(-__int128{a}) : a / b; }

}  // namespace

HostExpression::Pointer HostExpression::constant(std::int64_t value) {
  auto expression = std::make_shared<HostExpression>();
  expression->constant_ = value;
  return expression;
}

HostExpression::Pointer HostExpression::argument(int slot) {
  auto expression = std::make_shared<HostExpression>();
  expression->slot_ = slot;
  return expression;
}

HostExpression::Pointer HostExpression::binary(std::string_view operation, bool is_32_bit, Pointer left,
                                               Pointer right) {
  static const std::map<std::string_view, Function> functions = {
      {"arith.addi", [](Int a, Int b) { return saturate(__int128{a} + b); }},
      {"arith.subi", [](Int a, Int b) { return saturate(__int128{a} - b); }},
      {"arith.muli", [](Int a, Int b) { return saturate(__int128{a} * b); }},
      {"arith.divsi", divide},
      {"arith.divui", divide},
      {"arith.minsi", [](Int a, Int b) { return std::min(a, b); }},
      {"arith.maxsi", [](Int a, Int b) { return std::max(a, b); }},
  };
  const auto function = functions.find(operation);
  if (!left || !right || function == functions.end() || left->size_ + right->size_ >= max_size)
    return nullptr;
  // Many factors and extents are constants of the variant, and a launch need not work their part out again.
  const auto is_constant = [](const Pointer& operand) {
    return operand->function_ == nullptr && operand->slot_ < 0;
  };
  if (operation == "arith.muli" && is_constant(left) && left->constant_ == 1) return right;
  auto expression = std::make_shared<HostExpression>();
  expression->size_ = left->size_ + right->size_ + 1;
  expression->is_32_bit_product_ = is_32_bit && operation == "arith.muli";
  expression->function_ = function->second;
  expression->left_ = std::move(left);
  expression->right_ = std::move(right);
  if (is_constant(expression->left_) && is_constant(expression->right_)) {
    expression->constant_ = expression->evaluate({});
    expression->function_ = nullptr;
  }
  return expression;
}

std::int64_t HostExpression::evaluate(std::span<const std::uint64_t> slots) const {
  const auto value_of = [&](const HostExpression& node) {
    if (node.function_ != nullptr) return node.evaluate(slots);
    return node.slot_ >= 0 ? static_cast<Int>(slots[node.slot_]) : node.constant_;
  };
  if (function_ == nullptr) return value_of(*this);
  const Int a = value_of(*left_), b = value_of(*right_);
  const auto has_wrapped = [](const HostExpression& operand, Int value) {
    return value > INT32_MAX && (value == overflow || operand.is_32_bit_product_);
  };
  return has_wrapped(*left_, a) || has_wrapped(*right_, b) ? overflow : function_(a, b);
}

}  // namespace tilewright::detail
