#include "compiler/gpu/analysis/integer_facts.h"

#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

using Fact = IntegerFacts::Fact;

constexpr int64_t max_multiple = 1 << 20;
/// All that could be known. Values start here and fall, which lets a fact hold round a loop.
constexpr Fact everything{max_multiple, true};

Fact either(const Fact& a, const Fact& b) {
  return {std::min(a.multiple, b.multiple), a.non_negative && b.non_negative};
}

Fact of_constant(int64_t value) { return {std::gcd(value % max_multiple, max_multiple), value >= 0}; }

bool is_followed(Value value) { return value.getType().isInteger(32) || value.getType().isInteger(64); }

}  // namespace

IntegerFacts::IntegerFacts(func::FuncOp kernel) {
  for (const BlockArgument argument : kernel.getArguments()) {
    const auto multiple =
        kernel.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), tile::multiple_of_attribute);
    facts_[argument] = {multiple ? of_constant(multiple.getInt()).multiple : 1,
                        kernel.getArgAttr(argument.getArgNumber(), tile::positive_attribute) != nullptr};
  }
  SmallVector<Value> values;
  kernel.walk<WalkOrder::PreOrder>([&](Operation* op) {
    llvm::append_range(values, llvm::make_filter_range(op->getResults(), is_followed));
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      llvm::append_range(values, llvm::make_filter_range(loop.getBody()->getArguments(), is_followed));
    }
  });
  for (const Value value : values) facts_[value] = everything;
  for (bool changed = true; changed;) {
    changed = false;
    for (const Value value : values) {
      const Fact fact = either(of(value), derive(value));
      changed = std::exchange(facts_[value], fact) != fact || changed;
    }
  }
}

Fact IntegerFacts::of(Value value) const { return facts_.lookup(value); }

Fact IntegerFacts::derive(Value value) const {
  if (const std::optional<int64_t> constant = getConstantIntValue(value)) return of_constant(*constant);
  if (auto loop = scf::getForInductionVarOwner(value)) {
    return either(of(loop.getLowerBound()), {of(loop.getStep()).multiple, true});
  }
  const SmallVector<Value> inputs = tile::inputs_of(value);
  Operation* op = value.getDefiningOp();
  // The last two inputs of these are the values that may be chosen.
  if (op == nullptr || isa<scf::ForOp, scf::IfOp, arith::SelectOp, arith::MinSIOp, arith::AddIOp>(op)) {
    return either(of(inputs.end()[-2]), of(inputs.back()));
  }
  if (isa<tile::ProgramIdOp, tile::NumProgramsOp>(op)) return {1, true};
  if (isa<tile::CastOp>(op)) return of(inputs[0]);
  if (inputs.size() != 2) return {};

  const Fact a = of(inputs[0]);
  const Fact b = of(inputs[1]);
  const Fact both = either(a, b);
  if (isa<arith::MulIOp>(op)) return {std::min(a.multiple * b.multiple, max_multiple), both.non_negative};
  if (isa<arith::MaxSIOp>(op)) return {both.multiple, a.non_negative || b.non_negative};
  if (isa<arith::RemSIOp, arith::RemUIOp>(op)) return {both.multiple, a.non_negative};
  if (isa<arith::SubIOp>(op)) {
    auto remainder = inputs[1].getDefiningOp<arith::RemUIOp>();
    return {both.multiple, a.non_negative && remainder && remainder.getLhs() == inputs[0]};
  }
  if (isa<arith::DivSIOp, arith::DivUIOp>(op)) {
    const int64_t divisor = getConstantIntValue(inputs[1]).value_or(0);
    const bool exact = divisor > 0 && a.multiple % divisor == 0;
    return {exact ? a.multiple / divisor : 1, isa<arith::DivUIOp>(op) ? a.non_negative : both.non_negative};
  }
  return {};
}

}  // namespace tilewright::compiler::gpu
