#include "compiler/gpu/analysis/integer_facts.h"
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/passes/passes.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int64_t widest_access_bytes = 16;

/// A descriptor holds only what the host knows at launch, and has no room for an empty axis or a wide extent.
bool is_describable(Value number) {
  if (const std::optional<int64_t> constant = getConstantIntValue(number)) return *constant > 0;
  const auto argument = dyn_cast<BlockArgument>(number);
  auto kernel = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  return kernel && kernel.getArgAttr(argument.getArgNumber(), tile::positive_attribute) != nullptr;
}

bool is_describable(tile::ViewOp view) {
  const auto narrow = [](Value extent) { return extent.getType().isInteger(32) && is_describable(extent); };
  return isa<BlockArgument>(view.getBase()) && llvm::all_of(view.getExtents(), narrow) &&
         llvm::all_of(view.getStrides(), [](Value stride) { return is_describable(stride); });
}

AccessAttr classify(const IntegerFacts& facts, Value view_value, ValueRange coordinates,
                    RankedTensorType tile, bool may_be_bulk) {
  auto view = view_value.getDefiningOp<tile::ViewOp>();
  const int leading = static_cast<int>(coordinates.size() - tile.getRank());
  int minor = static_cast<int>(tile.getRank()) - 1;
  bool contiguous = false;
  for (int axis = 0; axis < tile.getRank(); ++axis) {
    const bool unit = isOneInteger(view.getStrides()[leading + axis]);
    if (tile.getDimSize(axis) > 1 && (unit || !contiguous)) {
      minor = axis;
      contiguous = unit;
    }
  }
  if (!contiguous || tile::is_tile(coordinates[leading + minor])) {
    return AccessAttr::get(tile.getContext(), minor, 1, 1, false);
  }

  const int element = tile::element_bytes(tile);
  int64_t vector =
      std::max<int64_t>(1, std::min(facts.of(view.getBase()).multiple, widest_access_bytes) / element);
  vector = std::gcd(vector, tile.getDimSize(minor));
  for (const auto [axis, stride] : llvm::enumerate(view.getStrides())) {
    vector = std::min(vector,
                      facts.of(std::cmp_equal(axis, leading + minor) ? coordinates[axis] : stride).multiple);
  }
  const int64_t whole = std::min(vector, facts.of(view.getExtents()[leading + minor]).multiple);
  const bool bulk = may_be_bulk && vector * element == widest_access_bytes && tile.getRank() == 2 &&
                    is_describable(view) && llvm::none_of(coordinates, tile::is_tile);
  return AccessAttr::get(tile.getContext(), minor, static_cast<int>(vector), static_cast<int>(whole), bulk);
}

/// A bulk store lands some time after it is issued, so nothing else in the program may touch its elements.
bool may_land_late(tile::StoreOp store, const MemoryUse& memory) {
  for (auto loop = store->getParentOfType<scf::ForOp>(); loop; loop = loop->getParentOfType<scf::ForOp>()) {
    if (!loop->hasAttr(tile::independent_attribute)) return false;
  }
  return memory.loads_from(store.getView()) == 0 && memory.stores_to(store.getView()) == 1;
}

}  // namespace

LogicalResult classify_accesses(func::FuncOp kernel) {
  const IntegerFacts facts(kernel);
  const MemoryUse memory(kernel);
  kernel.walk([&](tile::LoadOp load) {
    if (!tile::is_tile(load)) return;
    load->setAttr(access_attribute,
                  classify(facts, load.getView(), load.getCoordinates(), tile::tile_type(load), true));
  });
  kernel.walk([&](tile::StoreOp store) {
    if (!tile::is_tile(store.getValue())) return;
    const auto access = [&](bool may_be_bulk) {
      return classify(facts, store.getView(), store.getCoordinates(), tile::tile_type(store.getValue()),
                      may_be_bulk);
    };
    // The engine clips a store only at the far edges, and there only between 16-byte runs.
    const AccessAttr plain = access(false);
    const bool clips =
        plain.getWhole() == plain.getVector() &&
        llvm::all_of(store.getCoordinates(), [&](Value v) { return facts.of(v).non_negative; });
    store->setAttr(access_attribute, access(clips && may_land_late(store, memory)));
  });
  return success();
}

}  // namespace tilewright::compiler::gpu
