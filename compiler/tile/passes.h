// Transformations that need no target.
#pragma once

#include "compiler/tile/dialect.h"

namespace tilewright::compiler::tile {

/// Folds, removes what is repeated or unused, hoists out of loops, and fuses sums and scales into dots.
LogicalResult simplify(func::FuncOp kernel);

/// Writes out the bodies of the loops that carry `tile.unroll`.
LogicalResult unroll_loops(func::FuncOp kernel);

/// Erases all of `region` but the operations that `is_root` accepts and what they depend on. Loops and
/// branches may be left with unused results, which `fold_and_merge` removes.
void keep_only(Region& region, function_ref<bool(Operation*)> is_root);

/// Canonicalisation and the merging of equal operations.
LogicalResult fold_and_merge(func::FuncOp kernel);

/// The values that `value` is computed from. For a loop or a branch, those that flow into this one result.
SmallVector<Value> inputs_of(Value value);
/// The operands that decide whether, and how often, a loop's or a branch's body runs.
SmallVector<Value> control_operands(Operation* op);

}  // namespace tilewright::compiler::tile
