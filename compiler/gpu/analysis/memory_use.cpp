#include "compiler/gpu/analysis/memory_use.h"

namespace tilewright::compiler::gpu {
namespace {

Value root_of(tile::ViewOp view) {
  Value root = view.getBase();
  while (auto advance = root.getDefiningOp<tile::AdvanceOp>()) root = advance.getBase();
  return root;
}

}  // namespace

bool is_in_argument_marked(Value view, StringRef attribute) {
  const auto argument = dyn_cast<BlockArgument>(root_of(view.getDefiningOp<tile::ViewOp>()));
  auto kernel = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  return kernel && kernel.getArgAttr(argument.getArgNumber(), attribute) != nullptr;
}

bool has_constant_contents(Value view) { return is_in_argument_marked(view, tile::constant_attribute); }

bool has_streamed_contents(Value view) { return is_in_argument_marked(view, tile::streamed_attribute); }

MemoryUse::MemoryUse(func::FuncOp kernel) {
  const bool may_overlap = kernel->hasAttr(tile::may_overlap_attribute);
  DenseMap<Value, int> roots;
  kernel.walk([&](tile::ViewOp view) {
    regions_[view] = may_overlap ? 0 : roots.try_emplace(root_of(view), roots.size()).first->second;
  });
  kernel.walk([&](Operation* op) {
    const std::optional<tile::Elements> elements = tile::elements_of(op);
    if (elements && !isa<tile::StoreOp>(op)) ++loads_[region_of(elements->view)];
    if (elements && !isa<tile::LoadOp>(op)) ++stores_[region_of(elements->view)];
    ordered_ = ordered_ || tile::orders_memory(op);
  });
}

}  // namespace tilewright::compiler::gpu
