#include "compiler/gpu/analysis/memory_use.h"

namespace tilewright::compiler::gpu {

MemoryUse::MemoryUse(func::FuncOp kernel) : may_overlap_(kernel->hasAttr(tile::may_overlap_attribute)) {
  // A pointer that is not an argument could point anywhere.
  kernel.walk([&](tile::ViewOp view) {
    const auto base = dyn_cast<BlockArgument>(view.getBase());
    may_overlap_ = may_overlap_ || !base || base.getOwner() != &kernel.front();
  });
  kernel.walk([&](tile::LoadOp load) { ++loads_[region_of(load.getView())]; });
  kernel.walk([&](tile::StoreOp store) { ++stores_[region_of(store.getView())]; });
}

int MemoryUse::region_of(Value view) const {
  if (may_overlap_) return 0;
  return static_cast<int>(cast<BlockArgument>(view.getDefiningOp<tile::ViewOp>().getBase()).getArgNumber());
}

}  // namespace tilewright::compiler::gpu
