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

}  // namespace

LogicalResult expand_math(ModuleOp module) {
  SmallVector<Operation*> functions;
  module.walk([&](Operation* op) {
    if (isa<math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::ErfOp, math::TanhOp>(op)) {
      functions.push_back(op);
    }
  });
  if (functions.empty()) return success();
  RewritePatternSet patterns(module.getContext());
  patterns.add(expand_exp2);
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef) { return true; });
  return applyOpPatternsGreedily(
      functions, std::move(patterns),
      GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
}

}  // namespace tilewright::compiler
