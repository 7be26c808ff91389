#pragma once

#include "compiler/tile/dialect.h"

namespace tilewright::compiler::gpu {

/// Whether the view lies in one of the kernel's arguments that has this attribute.
bool is_in_argument_marked(Value view, StringRef attribute);
/// Whether the launch promises that no kernel that may still be running writes this view.
bool has_constant_contents(Value view);
bool has_streamed_contents(Value view);

/// Which loads and stores of a kernel may touch the same memory.
class MemoryUse {
 public:
  explicit MemoryUse(func::FuncOp kernel);

  /// Views with different numbers do not overlap.
  int region_of(Value view) const { return regions_.at(view); }
  /// Whether an atomic orders the kernel's other accesses.
  bool is_ordered() const { return ordered_; }
  /// An atomic counts as a load and as a store.
  int loads_from(Value view) const { return loads_.lookup(region_of(view)); }
  int stores_to(Value view) const { return stores_.lookup(region_of(view)); }

 private:
  DenseMap<Value, int> regions_;
  bool ordered_ = false;
  DenseMap<int, int> loads_;
  DenseMap<int, int> stores_;
};

}  // namespace tilewright::compiler::gpu
