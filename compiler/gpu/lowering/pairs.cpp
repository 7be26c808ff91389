// Conversions and arithmetic that give two 16-bit floats at once, as dequantising weights needs.
#include "compiler/gpu/analysis/value_range.h"
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {

SmallVector<int> Lowering::in_pairs(Value value) {
  const Digits digits = tile::is_tile(value) ? layout_of(value).registers() : Digits();
  const auto run =
      llvm::find_if(digits, [](const Digit& digit) { return digit.stride == 1 && digit.size % 2 == 0; });
  if (run == digits.end() || run == digits.begin()) return llvm::to_vector(llvm::seq<int>(count_of(digits)));
  SmallVector<int> order;
  for (const auto& pair : Registers(tile::tile_type(value)).runs(run->axis, 2)) order.append(pair);
  return order;
}

/// An f32 has over twice the digits of a half, so rounding to it first changes no sum or product of two.
std::optional<Values> Lowering::compute_in_pairs(const Values& values, Type half) {
  Operation* first = values.front().getDefiningOp();
  const auto is_of_halves = [&](Value value) {
    Operation* op = value.getDefiningOp();
    return op != nullptr && op->getName() == first->getName() &&
           llvm::all_of(op->getOperands(),
                        [&](Value operand) { return widened_.lookup(operand).second == half; });
  };
  if (values.size() % 2 != 0 || !isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp>(first) ||
      !llvm::all_of(values, is_of_halves))
    return std::nullopt;
  const PairOperation operation = isa<arith::MulFOp>(first)   ? PairOperation::multiply
                                  : isa<arith::AddFOp>(first) ? PairOperation::add
                                                              : PairOperation::subtract;
  Values results;
  for (std::size_t i = 0; i < values.size(); i += 2) {
    const auto pair = [&](int side) {
      const auto narrow = [&](Value value) {
        return widened_.at(value.getDefiningOp()->getOperand(side)).first;
      };
      return pack(code_, {narrow(values[i]), narrow(values[i + 1])}).front();
    };
    const Value left = pair(0), word = target_->pair_arithmetic(operation, half, left, pair(1));
    if (!word) return std::nullopt;
    results.append(unpack(code_, word, half));
  }
  return results;
}

/// From 2^digits on, a half counts in ones. So adding an integer to its bits adds it to its value, and one
/// subtraction then leaves the integer.
std::optional<Values> Lowering::small_integers_in_pairs(tile::CastOp cast, const Values& values) {
  const Type from = getElementTypeOrSelf(cast.getSource()), half = getElementTypeOrSelf(cast.getType());
  if (!from.isInteger() || from.isInteger(1) || !half.isFloat(16) || values.size() % 2 != 0)
    return std::nullopt;
  const int digits = half.isF16() ? 10 : 7, bias = half.isF16() ? 15 : 127;
  const std::optional<ValueBounds> bounds = bounds_of(cast.getSource());
  const int64_t lift = bounds ? std::max<int64_t>(-bounds->least, 0) : 0;
  if (!bounds || std::max<int64_t>(bounds->greatest, 0) + lift >= 1 << digits) return std::nullopt;
  const Value zeros = code_.i32(((int64_t{bias + digits} << digits) + lift) * 0x10001);
  const auto both = [&](Value low, Value high) {
    return code_.add(code_.shl(code_.resize(high, 32), 16), code_.resize(low, 32));
  };
  Values results;
  for (std::size_t i = 0; i < values.size(); i += 2) {
    // A zero point is taken from the constant, once for all the pairs that share it.
    auto low = values[i].getDefiningOp<arith::SubIOp>(), high = values[i + 1].getDefiningOp<arith::SubIOp>();
    const Value lifted = low && high && from.isInteger(32)
                             ? code_.add(both(low.getLhs(), high.getLhs()),
                                         code_.sub(zeros, both(low.getRhs(), high.getRhs())))
                             : code_.add(both(values[i], values[i + 1]), zeros);
    const Value word = target_->pair_arithmetic(PairOperation::subtract, half, lifted, zeros);
    if (!word) return std::nullopt;
    results.append(unpack(code_, word, half));
  }
  return results;
}

}  // namespace tilewright::compiler::gpu
