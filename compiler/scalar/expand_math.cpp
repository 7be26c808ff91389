// Replaces the maths functions that a target has no instruction for by polynomials, so that a kernel links
// with neither libm nor libdevice.
//
//   y = math.sin(x)       q = floor(x * 2 / pi + 0.5)
//                         r = x - q * pi / 2
//                         y = the series for sin(r) or cos(r), and a sign, chosen by q
#include "compiler/scalar/expand_math.h"

#include <mlir/Dialect/Math/Transforms/Passes.h>

#include <numbers>

#include "compiler/scalar/code.h"

namespace tilewright::compiler {
namespace {

/// 2^x = e^(fraction * ln 2) * 2^whole, which is exact for whole numbers. The power is applied in two
/// halves, so that it reaches the subnormals and infinity.
LogicalResult expand_exp2(math::Exp2Op op, PatternRewriter& rewriter) {
  Code code(op.getLoc(), rewriter);
  const Value x = op.getOperand();
  const Value bounded = code.binary<arith::MinNumFOp>(code.binary<arith::MaxNumFOp>(x, -200), 200);
  const Value whole = math::FloorOp::create(code, bounded);
  const Value ln2 = code.real(x.getType(), std::numbers::ln2);
  Value result =
      math::ExpOp::create(code, code.binary<arith::MulFOp>(code.binary<arith::SubFOp>(bounded, whole), ln2));
  const Value exponent = arith::FPToSIOp::create(code, Code::like(x, code.getI32Type()), whole);
  const Value half = code.binary<arith::ShRSIOp>(exponent, 1);
  for (const Value part : {half, code.sub(exponent, half)}) {
    result = code.binary<arith::MulFOp>(result,
                                        code.bitcast(code.shl(code.add(part, 127), 23), code.getF32Type()));
  }
  rewriter.replaceOp(op,
                     code.select(arith::CmpFOp::create(code, arith::CmpFPredicate::UNO, x, x), x, result));
  return success();
}

/// x = (1 + f) * 2^whole, with f within a third of 0. The polynomial is a minimax fit of ln(1 + f) / f, to a
/// relative error of 4e-8.
template <typename Op>
LogicalResult expand_log(Op op, PatternRewriter& rewriter) {
  using enum arith::CmpFPredicate;
  constexpr int two_thirds = 0x3f2aaaab, exponent_bits = -0x800000, greatest_finite = 0x7f7fffff;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Code code(op.getLoc(), rewriter);
  const Value x = op.getOperand();
  const auto number = [&](double value) { return code.real(x.getType(), value); };
  const Value is_subnormal = arith::CmpFOp::create(code, OLT, x, number(0x1p-126));
  const Value normal = code.select(is_subnormal, code.binary<arith::MulFOp>(x, number(0x1p23)), x);
  const Value bits = code.bitcast(normal, code.getI32Type());
  const Value exponent = code.bit_and(code.sub(bits, two_thirds), exponent_bits);
  const Value f = code.sum(code.bitcast(code.sub(bits, exponent), code.getF32Type()), number(-1));
  const Value whole = code.multiply_add(arith::SIToFPOp::create(code, x.getType(), exponent), number(0x1p-23),
                                        code.select(is_subnormal, number(-23), number(0)));
  Value series = number(0.138202399);
  for (const double term :
       {-0.151221737, 0.140423089, -0.164723277, 0.200079203, -0.250042379, 0.333332658, -0.5})
    series = code.multiply_add(series, f, number(term));
  const Value rest = code.multiply_add(code.binary<arith::MulFOp>(series, f), f, f);
  const Value result = std::is_same_v<Op, math::Log2Op>
                           ? code.multiply_add(rest, number(std::numbers::log2e), whole)
                           : code.multiply_add(whole, number(std::numbers::ln2), rest);
  // Infinity stays, and a negative number or a NaN gives NaN.
  const Value odd = code.multiply_add(x, number(infinity), number(infinity));
  rewriter.replaceOp(op, code.select(arith::CmpFOp::create(code, OEQ, x, number(0)), number(-infinity),
                                     code.select(code.below(bits, greatest_finite + 1), result, odd)));
  return success();
}

/// Takes whole quarter turns away, with pi / 2 in three parts so that large angles keep their accuracy.
/// Within an eighth of a turn the Taylor series are then exact to f32.
template <typename Op>
LogicalResult expand_sine(Op op, PatternRewriter& rewriter) {
  Code code(op.getLoc(), rewriter);
  const Value x = op.getOperand();
  const auto number = [&](double value) { return code.real(x.getType(), value); };
  const auto floor = [&](Value value) -> Value { return math::FloorOp::create(code, value); };
  const Value quarters = floor(code.multiply_add(x, number(2 / std::numbers::pi), number(0.5)));
  Value angle = x;
  // Written out, since the width of a long double depends on the host.
  for (const double part : {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee58p-50})
    angle = code.multiply_add(quarters, number(-part), angle);
  // Past 2^24 the quarters are too coarse to leave a small angle. The result must still be at most 1.
  const Value finite = arith::CmpFOp::create(code, arith::CmpFPredicate::ORD, angle, angle);
  angle =
      code.select(finite, code.binary<arith::MinNumFOp>(code.binary<arith::MaxNumFOp>(angle, -1), 1), angle);
  const Value square = code.binary<arith::MulFOp>(angle, angle);
  const auto series = [&](int highest_power) {
    Value sum = number(1);
    for (int power = highest_power; power > 1; power -= 2) {
      sum = code.multiply_add(code.binary<arith::MulFOp>(square, number(-1.0 / (power * (power - 1)))), sum,
                              number(1));
    }
    return sum;
  };
  const Value within_turn =
      code.multiply_add(floor(code.binary<arith::MulFOp>(quarters, number(0.25))), number(-4), quarters);
  const Value whole = arith::FPToSIOp::create(code, Code::like(x, code.getI32Type()),
                                              code.binary<arith::MaxNumFOp>(within_turn, 0));
  const Value quadrant = code.add(whole, std::is_same_v<Op, math::CosOp> ? 1 : 0);
  const Value sine = code.binary<arith::MulFOp>(angle, series(9));
  const Value magnitude = code.select(code.equal(code.bit_and(quadrant, 1), 0), sine, series(10));
  rewriter.replaceOp(op, code.select(code.equal(code.bit_and(quadrant, 2), 0), magnitude,
                                     arith::NegFOp::create(code, magnitude).getResult()));
  return success();
}

}  // namespace

LogicalResult expand_math(ModuleOp module) {
  SmallVector<Operation*> functions;
  module.walk([&](Operation* op) {
    if (isa<math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::ErfOp, math::TanhOp, math::SinOp,
            math::CosOp>(op)) {
      functions.push_back(op);
    }
  });
  if (functions.empty()) return success();
  RewritePatternSet patterns(module.getContext());
  patterns.add(expand_exp2).add(expand_sine<math::SinOp>).add(expand_sine<math::CosOp>);
  patterns.add(expand_log<math::LogOp>).add(expand_log<math::Log2Op>);
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return name == "math.exp" || name == "math.erf" || name == "math.tanh";
  });
  return applyOpPatternsGreedily(
      functions, std::move(patterns),
      GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
}

}  // namespace tilewright::compiler
