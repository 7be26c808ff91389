// Transformations that need no target.
#pragma once

#include "compiler/tile/dialect.h"

namespace tilewright::compiler::tile {

/// Folds, removes what is repeated or unused, hoists out of loops, and fuses sums and scales into dots.
LogicalResult simplify(func::FuncOp kernel);

/// Those of `simplify` that are about loads and stores.
void add_access_patterns(RewritePatternSet& patterns);

/// Writes out the bodies of the loops that carry `tile.unroll`.
LogicalResult unroll_loops(func::FuncOp kernel);

/// The copies of a body's operations and values: before the new loop, in it, and after it.
struct SkewedLoop {
  IRMapping before, step, after;
};
/// Replaces the loop's results by those of one that does the `late` operations in the next step, after
/// `place`. Nothing else in a step may use their results. The caller erases the old loop.
SkewedLoop skew(scf::ForOp loop, const llvm::SetVector<Operation*>& late, Operation* place);

/// Erases all of `region` but the operations that `is_root` accepts and what they depend on. Loops and
/// branches may be left with unused results, which `fold_and_merge` removes.
void keep_only(Region& region, function_ref<bool(Operation*)> is_root);

/// Canonicalisation and the merging of equal operations.
LogicalResult fold_and_merge(func::FuncOp kernel);

/// The values that `value` is computed from. For a loop or a branch, those that flow into this one result.
SmallVector<Value> inputs_of(Value value);
/// Whether `is_source` accepts one of the values, or anything that they are computed from.
bool depends_on(ValueRange values, function_ref<bool(Value)> is_source);
/// Emits the number of the loop's steps.
Value count_steps(ImplicitLocOpBuilder& builder, scf::ForOp loop);
/// The operands that decide whether, and how often, a loop's or a branch's body runs.
SmallVector<Value> control_operands(Operation* op);

}  // namespace tilewright::compiler::tile
