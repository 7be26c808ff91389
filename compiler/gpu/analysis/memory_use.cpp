#include "compiler/gpu/analysis/memory_use.h"

namespace tilewright::compiler::gpu {

MemoryUse::MemoryUse(func::FuncOp kernel) {
  const bool may_overlap = kernel->hasAttr(tile::may_overlap_attribute);
  DenseMap<Value, int> roots;
  kernel.walk([&](tile::ViewOp view) {
    Value root = view.getBase();
    while (auto advance = root.getDefiningOp<tile::AdvanceOp>()) root = advance.getBase();
    regions_[view] = may_overlap ? 0 : roots.try_emplace(root, roots.size()).first->second;
  });
  kernel.walk([&](Operation* op) {
    const std::optional<tile::Elements> elements = tile::elements_of(op);
    if (elements && !isa<tile::StoreOp>(op)) ++loads_[region_of(elements->view)];
    if (elements && !isa<tile::LoadOp>(op)) ++stores_[region_of(elements->view)];
    ordered_ = ordered_ || tile::orders_memory(op);
  });
}

int MemoryUse::region_of(Value view) const { return regions_.at(view); }

}  // namespace tilewright::compiler::gpu
