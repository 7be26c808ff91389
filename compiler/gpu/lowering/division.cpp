// A correctly rounded division takes a dozen instructions and a branch, and calls a routine for a dividend of
// 0. Where many elements share a divisor, its reciprocal and one correction give the same bits (Brisebarre,
// Muller and Raina, "Accelerating correctly rounded floating-point division when the divisor is known in
// advance").
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr std::size_t least_sharers = 4;

constexpr int64_t bits_of_power(int exponent) { return int64_t{127 + exponent} << 23; }

/// Whether no step can overflow or underflow. A divisor must be positive for a zero to keep its sign.
Value is_in_range(Code& code, const Values& dividends, ArrayRef<Value> divisors) {
  Value least = code.i32(-1), greatest = code.real(code.getF32Type(), 0);
  for (const Value dividend : dividends) {
    // Twice the magnitude, less one: that makes a zero the greatest.
    least = code.binary<arith::MinUIOp>(least,
                                        code.sub(code.shl(code.bitcast(dividend, code.getI32Type()), 1), 1));
    greatest = code.binary<arith::MaxNumFOp>(greatest, math::AbsFOp::create(code, dividend).getResult());
  }
  Value fits = code.bit_and(code.below(code.i32(2 * bits_of_power(-90)), least),
                            code.below(code.bitcast(greatest, code.getI32Type()), bits_of_power(90)));
  for (const Value divisor : divisors) {
    const Value above = code.sub(code.bitcast(divisor, code.getI32Type()), bits_of_power(-30));
    fits = code.bit_and(fits, code.below(above, bits_of_power(30) - bits_of_power(-30)));
  }
  return fits;
}

}  // namespace

void Lowering::lower(arith::DivFOp division) {
  const Values dividends = threads_.held(division.getLhs()), divisors = threads_.held(division.getRhs());
  const llvm::SetVector<Value> distinct(divisors.begin(), divisors.end());
  const bool is_shared =
      distinct.size() * least_sharers <= DenseSet<Value>(dividends.begin(), dividends.end()).size();
  if (!is_shared || division.getFastmath() != arith::FastMathFlags::none) return lower_elementwise(division);
  const auto by_reciprocals = [&] {
    DenseMap<Value, Value> reciprocals;
    for (const Value divisor : distinct)
      reciprocals[divisor] = code_.binary<arith::DivFOp>(code_.real(divisor.getType(), 1), divisor);
    const auto negated = [&](Value value) -> Value { return arith::NegFOp::create(code_, value); };
    Values quotients;
    for (const auto [dividend, divisor] : llvm::zip(dividends, divisors)) {
      const Value guess = code_.binary<arith::MulFOp>(dividend, reciprocals[divisor]);
      const Value excess = code_.multiply_add(guess, divisor, negated(dividend));
      quotients.push_back(code_.multiply_add(negated(excess), reciprocals[divisor], guess));
    }
    return quotients;
  };
  const auto one_by_one = [&] {
    lower_elementwise(division);
    return threads_.held(division);
  };
  threads_.bind(division, code_.branch(is_in_range(code_, dividends, distinct.getArrayRef()),
                                       ValueRange(dividends).getTypes(), by_reciprocals, one_by_one));
}

}  // namespace tilewright::compiler::gpu
