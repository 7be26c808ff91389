#include "compiler/gpu/analysis/integer_facts.h"

#include "compiler/gpu/ir/dialect.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

using Fact = IntegerFacts::Fact;
using Runs = IntegerFacts::Runs;

/// Stands for "any number": no tile is longer.
constexpr int64_t most = 1 << 20;

int64_t power_of_two_in(int64_t value) { return std::gcd(value % most, most); }

/// A tile of which only the elements' values are known, not their order.
Fact unordered(int64_t multiple, bool non_negative, Value value) {
  return {multiple, non_negative, SmallVector<Runs, 2>(tile::shape_of(value).size(), {1, multiple, 1})};
}

/// What holds of both.
Fact either(const Fact& a, const Fact& b) {
  Fact fact{std::min(a.multiple, b.multiple), a.non_negative && b.non_negative, {}};
  for (int axis = 0; axis < std::ssize(a.axes); ++axis) {
    const int64_t counting = std::min(a.axes[axis].counting, b.axes[axis].counting);
    fact.axes.push_back({counting, std::min(a.first_of_run(axis, counting), b.first_of_run(axis, counting)),
                         std::min(a.axes[axis].equal, b.axes[axis].equal)});
  }
  return fact;
}

/// The longest runs of `counter` that count up without crossing a multiple of `bound`.
int64_t runs_between_multiples(const Fact& counter, const Fact& bound, int axis) {
  const int64_t length = std::min({counter.axes[axis].counting, bound.axes[axis].equal, bound.multiple});
  return std::min(length, counter.first_of_run(axis, length));
}

bool is_followed(Value value) {
  return isa<tile::PointerType>(value.getType()) || getElementTypeOrSelf(value).isSignlessInteger();
}

}  // namespace

int64_t Fact::first_of_run(int axis, int64_t length) const {
  const Runs& runs = axes[axis];
  return std::max(multiple, length >= runs.counting ? runs.first : std::min(runs.first, length));
}

IntegerFacts::IntegerFacts(func::FuncOp kernel) {
  for (const BlockArgument argument : kernel.getArguments()) {
    const auto multiple =
        kernel.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), tile::multiple_of_attribute);
    facts_[argument] = {multiple ? power_of_two_in(multiple.getInt()) : 1,
                        kernel.getArgAttr(argument.getArgNumber(), tile::positive_attribute) != nullptr,
                        {}};
  }
  // A carried value is first taken to be like its initial value. Facts then only weaken, until all hold.
  bool changed = true;
  const auto update = [&](Value value) {
    if (!is_followed(value)) return;
    const auto known = facts_.find(value);
    const Fact fact = known == facts_.end() ? derive(value) : either(known->second, derive(value));
    changed = changed || known == facts_.end() || known->second != fact;
    facts_[value] = fact;
  };
  while (std::exchange(changed, false)) {
    kernel.getBody().walk([&](Operation* op) {
      if (op == &op->getBlock()->front() && op->getParentOp() != kernel)
        llvm::for_each(op->getBlock()->getArguments(), update);
      llvm::for_each(op->getResults(), update);
    });
  }
}

Fact IntegerFacts::of(Value value) const {
  const auto known = facts_.find(value);
  return known == facts_.end() ? unordered(1, false, value) : known->second;
}

Fact IntegerFacts::derive(Value value) const {
  if (const std::optional<int64_t> number = getConstantIntValue(value))
    return {power_of_two_in(*number), *number >= 0, {}};
  if (auto loop = scf::getForInductionVarOwner(value); loop && value == loop.getInductionVar()) {
    return either(of(loop.getLowerBound()), {of(loop.getStep()).multiple, true, {}});
  }
  Operation* op = value.getDefiningOp();
  if (op == nullptr || op->getNumRegions() > 0) {
    const SmallVector<Value> inputs = tile::inputs_of(value);
    const Fact first = of(inputs.end()[-2]);
    return facts_.contains(inputs.back()) ? either(first, of(inputs.back())) : first;
  }
  if (isa<tile::ProgramIdOp, tile::NumProgramsOp, BlockRankOp>(op)) return {1, true, {}};
  if (isa<tile::PointerOp>(op)) return of(op->getOperand(0));
  if (isa<tile::AdvanceOp>(op)) return either(of(op->getOperand(0)), of(op->getOperand(1)));
  if (!tile::is_elementwise(op)) return derive_shaped(op, value);

  // Narrower integers may wrap, so only their equal runs are followed.
  const auto is_wide = [](Value v) {
    return getElementTypeOrSelf(v).isInteger(32) || getElementTypeOrSelf(v).isInteger(64);
  };
  const bool wide = llvm::all_of(op->getOperands(), is_wide);
  if (auto promise = dyn_cast<tile::AssumeMultipleOp>(op)) {
    Fact fact = of(promise.getSource());
    fact.multiple = std::max(fact.multiple, power_of_two_in(static_cast<int64_t>(promise.getFactor())));
    return fact;
  }
  if (wide && isa<tile::CastOp>(op) && is_wide(value)) {
    Fact fact = of(op->getOperand(0));
    if (getElementTypeOrSelf(value).isInteger(32)) fact.non_negative = false;
    return fact;
  }
  Fact fact = wide && op->getNumOperands() == 2 ? derive_binary(op) : unordered(1, false, value);
  if (isa<arith::SelectOp>(op) && is_wide(value)) {
    const Fact both = either(of(op->getOperand(1)), of(op->getOperand(2)));
    if (!tile::is_tile(op->getOperand(0))) return both;
    fact = unordered(both.multiple, both.non_negative, value);
  }
  for (int axis = 0; axis < std::ssize(fact.axes); ++axis) {
    int64_t equal = most;
    for (const Value operand : op->getOperands()) {
      if (tile::is_tile(operand)) equal = std::min(equal, of(operand).axes[axis].equal);
    }
    fact.axes[axis].equal = std::max(fact.axes[axis].equal, equal);
  }
  return fact;
}

Fact IntegerFacts::derive_shaped(Operation* op, Value result) const {
  if (isa<tile::IotaOp>(op)) return {1, true, {{most, most, 1}}};
  if (!isa<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp, tile::SliceOp, tile::ItemOp>(
          op)) {
    return unordered(1, false, result);
  }
  Fact source = of(op->getOperand(0));
  if (auto transpose = dyn_cast<tile::TransposeOp>(op)) {
    std::swap(source.axes[transpose.getAxes()[0]], source.axes[transpose.getAxes()[1]]);
    return source;
  }
  const ArrayRef<int64_t> from = tile::shape_of(op->getOperand(0));
  const ArrayRef<int64_t> to = tile::shape_of(result);
  Fact fact = unordered(source.multiple, source.non_negative, result);
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    if (isa<tile::SplatOp>(op) || (isa<tile::BroadcastOp>(op) && from[axis] == 1)) {
      fact.axes[axis].equal = most;
    } else if (isa<tile::BroadcastOp>(op)) {
      fact.axes[axis] = source.axes[axis];
    } else if (const auto kept = kept_axis(to, axis, from); kept && isa<tile::ReshapeOp>(op)) {
      fact.axes[axis] = source.axes[*kept];
    }
  }
  return fact;
}

Fact IntegerFacts::derive_binary(Operation* op) const {
  const Fact a = of(op->getOperand(0));
  const Fact b = of(op->getOperand(1));
  const int64_t common = std::min(a.multiple, b.multiple);
  const bool both_non_negative = a.non_negative && b.non_negative;
  const Value result = op->getResult(0);

  Fact fact = unordered(1, false, result);
  if (isa<arith::AddIOp, arith::MinSIOp>(op)) fact = unordered(common, both_non_negative, result);
  if (isa<arith::MaxSIOp>(op)) fact = unordered(common, a.non_negative || b.non_negative, result);
  if (isa<arith::MulIOp>(op))
    fact = unordered(std::min(a.multiple * b.multiple, most), both_non_negative, result);
  if (isa<arith::RemSIOp, arith::RemUIOp>(op)) fact = unordered(common, a.non_negative, result);
  if (isa<arith::SubIOp>(op)) {
    auto remainder = op->getOperand(1).getDefiningOp<arith::RemUIOp>();
    fact = unordered(common, a.non_negative && remainder && remainder.getLhs() == op->getOperand(0), result);
  }
  if (isa<arith::DivSIOp, arith::DivUIOp>(op)) {
    Value divisor = op->getOperand(1);
    if (auto splat = divisor.getDefiningOp<tile::SplatOp>()) divisor = splat.getSource();
    const int64_t number = getConstantIntValue(divisor).value_or(0);
    const bool exact = number > 0 && a.multiple % number == 0;
    fact = unordered(exact ? a.multiple / number : 1,
                     isa<arith::DivUIOp>(op) ? a.non_negative : both_non_negative, result);
  }

  auto comparison = dyn_cast<arith::CmpIOp>(op);
  for (int axis = 0; axis < std::ssize(fact.axes); ++axis) {
    Runs& runs = fact.axes[axis];
    if (isa<arith::AddIOp, arith::SubIOp>(op)) {
      runs.counting = std::min(a.axes[axis].counting, b.axes[axis].equal);
      if (isa<arith::AddIOp>(op))
        runs.counting = std::max(runs.counting, std::min(b.axes[axis].counting, a.axes[axis].equal));
      runs.first = std::min(a.first_of_run(axis, runs.counting), b.first_of_run(axis, runs.counting));
    } else if (isa<arith::RemSIOp>(op) && a.non_negative) {
      runs.counting = runs_between_multiples(a, b, axis);
      runs.first = std::min(a.first_of_run(axis, runs.counting), b.multiple);
    } else if (isa<arith::DivSIOp>(op) && a.non_negative) {
      runs.equal = runs_between_multiples(a, b, axis);
    } else if (comparison) {
      using enum arith::CmpIPredicate;
      const arith::CmpIPredicate predicate = comparison.getPredicate();
      if (predicate == slt || predicate == sge) runs.equal = runs_between_multiples(a, b, axis);
      if (predicate == sgt || predicate == sle) runs.equal = runs_between_multiples(b, a, axis);
    }
  }
  return fact;
}

}  // namespace tilewright::compiler::gpu
